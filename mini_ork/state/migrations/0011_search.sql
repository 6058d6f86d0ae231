-- Finding runs by their verdict and by the words of their request.

CREATE INDEX task_runs_by_verdict ON task_runs (verdict, created_at);
CREATE INDEX task_runs_by_outcome ON task_runs (status, verdict, created_at);
CREATE INDEX task_runs_undelivered ON task_runs (verdict, created_at) WHERE delivered_at IS NULL;

-- The title and kickoff of each run that is nobody's child, in the order of recording.
CREATE TABLE run_texts (
    id     INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL UNIQUE,
    text   TEXT NOT NULL  -- As search.py's `searchable` gives it. No trigger calls that, since the sqlite3 shell lacks it.
);
CREATE VIRTUAL TABLE run_words USING fts5 (
    text, content = run_texts, content_rowid = id, tokenize = 'trigram case_sensitive 1', columnsize = 0
);

INSERT INTO run_texts (run_id, text)
SELECT id, searchable(CAST(title || ' ' || kickoff AS BLOB)) FROM task_runs WHERE parent_id IS NULL ORDER BY created_at, rowid;
INSERT INTO run_words (run_words) VALUES ('rebuild');

CREATE TRIGGER run_texts_added AFTER INSERT ON run_texts BEGIN
    INSERT INTO run_words (rowid, text) VALUES (NEW.id, NEW.text);
END;
CREATE TRIGGER run_texts_removed AFTER DELETE ON run_texts BEGIN
    INSERT INTO run_words (run_words, rowid, text) VALUES ('delete', OLD.id, OLD.text);
END;
