-- The branch that `publish` last delivered to, as REMOTE/BRANCH after a push.
ALTER TABLE task_runs ADD COLUMN delivered_to TEXT;
