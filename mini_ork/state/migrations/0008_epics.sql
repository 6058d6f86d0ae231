CREATE TABLE epics (
    id          INTEGER PRIMARY KEY,
    title       TEXT NOT NULL,
    recipe      TEXT NOT NULL,
    recipe_dir  TEXT NOT NULL,
    project_dir TEXT NOT NULL,
    priority    INTEGER NOT NULL,
    created_at  REAL NOT NULL,
    status      TEXT NOT NULL DEFAULT 'queued',
    reason      TEXT NOT NULL DEFAULT '',
    waits       INTEGER NOT NULL DEFAULT 0,  -- Parents that are not done.
    run_id      TEXT,                        -- Recorded before the run is started, so no kill leads to a second.
    started_at  REAL,                        -- The last start or resume by a scheduler.
    deaths      INTEGER NOT NULL DEFAULT 0,
    stopped     INTEGER NOT NULL DEFAULT 0,  -- A person stopped its run, which no scheduler undoes.
    stale       INTEGER NOT NULL DEFAULT 0,  -- Its run has changed since `status` was set.
    removed_as  TEXT,                        -- The last status of a run that was discarded or pruned.
    had_base    INTEGER NOT NULL DEFAULT 0,  -- Whether that run worked on a commit.
    choices     TEXT NOT NULL,               -- JSON: options of `mini-ork run`.
    kickoff     TEXT NOT NULL
);
CREATE INDEX epics_in_turn ON epics (status, waits, priority DESC, id);
CREATE INDEX epics_begun ON epics (status, priority DESC, id) WHERE run_id IS NOT NULL;
CREATE UNIQUE INDEX epics_by_run ON epics (run_id) WHERE run_id IS NOT NULL;
CREATE INDEX epics_stale ON epics (id) WHERE stale;

CREATE TABLE epic_parents (
    child  INTEGER NOT NULL,
    parent INTEGER NOT NULL,  -- Always older than the child, so there are no cycles.
    PRIMARY KEY (child, parent)
) WITHOUT ROWID;
CREATE INDEX epic_children ON epic_parents (parent);

-- Whoever moves a run marks its epic, so a scheduler's turn reads only what changed.
CREATE TRIGGER epic_run_moved AFTER UPDATE OF status ON task_runs BEGIN
    UPDATE epics SET stale = 1 WHERE run_id = NEW.id;
END;
CREATE TRIGGER epic_run_removed AFTER DELETE ON task_runs BEGIN
    UPDATE epics SET stale = 1, removed_as = OLD.status, had_base = OLD.base_commit IS NOT NULL WHERE run_id = OLD.id;
END;
CREATE TRIGGER epic_run_answered AFTER UPDATE OF answered_at ON inbox BEGIN
    UPDATE epics SET stale = 1 WHERE run_id = (SELECT root_id FROM task_runs WHERE id = NEW.run_id);
END;
