CREATE TABLE automations (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,  -- Never reused: a name that is added again starts afresh.
    name        TEXT NOT NULL UNIQUE,
    cron        TEXT NOT NULL,
    zone        TEXT NOT NULL,  -- An IANA name.
    recipe      TEXT NOT NULL,  -- As `run` takes it, in the project's folder.
    kickoff     TEXT NOT NULL,
    project_dir TEXT NOT NULL,  -- Relative to the home, if the home lies in it.
    choices     TEXT NOT NULL,  -- JSON: options of `run`.
    search_path TEXT NOT NULL,  -- PATH when it was added.
    due_at      REAL NOT NULL,  -- The next slot.
    created_at  REAL NOT NULL
);

-- The slots that were taken. A row is written before its run starts, and outlives that run's removal.
CREATE TABLE automation_slots (
    id            INTEGER PRIMARY KEY,
    automation_id INTEGER NOT NULL,
    slot          REAL NOT NULL,
    run_id        TEXT NOT NULL,
    state         TEXT NOT NULL,  -- starting, started or refused
    refusal       TEXT,
    UNIQUE (automation_id, slot)
);
CREATE INDEX automation_slots_in_order ON automation_slots (automation_id, id);
CREATE INDEX automation_slots_by_run ON automation_slots (run_id);

-- In the run's own transaction, so that a run that is discarded before the next tick is not started again.
CREATE TRIGGER automation_slot_started AFTER INSERT ON task_runs BEGIN
    UPDATE automation_slots SET state = 'started', refusal = NULL WHERE run_id = NEW.id;
END;
