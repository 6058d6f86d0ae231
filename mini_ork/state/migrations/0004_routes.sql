-- Where each round of a node was sent, and why.
CREATE TABLE route_choices (
    run_id TEXT NOT NULL,
    step   TEXT NOT NULL,
    round  INTEGER NOT NULL,
    policy TEXT NOT NULL,
    lane   TEXT NOT NULL,
    among  TEXT NOT NULL,  -- JSON: the providers to try in order, where the policy ranked them.
    reason TEXT NOT NULL,
    need   TEXT NOT NULL,  -- JSON: what the node asked for.
    basis  TEXT NOT NULL,  -- JSON: the settings behind it. It is kept while they stay the same.
    at     REAL NOT NULL,
    PRIMARY KEY (run_id, step, round)
) WITHOUT ROWID;

-- One round of work by one lane, and how it was judged. It outlives its run.
CREATE TABLE lane_trials (
    task_class TEXT NOT NULL,
    node_type  TEXT NOT NULL,
    turn       INTEGER NOT NULL,  -- Counts the runs that taught this task class and node type.
    run_id     TEXT NOT NULL,
    step       TEXT NOT NULL,
    round      INTEGER NOT NULL,
    lane       TEXT NOT NULL,
    need       TEXT NOT NULL,
    success    INTEGER NOT NULL,
    cost_usd   REAL  -- NULL is unknown, never free.
);
CREATE INDEX lane_trials_by_group ON lane_trials (task_class, node_type, turn);
CREATE INDEX lane_trials_by_run ON lane_trials (run_id);
