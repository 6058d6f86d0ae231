-- A failure in a run, and what fixed it if the run was then PROVEN. It outlives the run.
CREATE TABLE gradients (
    run_id    TEXT NOT NULL,
    recipe    TEXT NOT NULL,
    node      TEXT NOT NULL,  -- Whose work failed.
    source    TEXT NOT NULL,  -- Who said so.
    signature TEXT NOT NULL,  -- Equal for the same failure in another run.
    summary   TEXT NOT NULL,
    evidence  TEXT NOT NULL,
    fix       TEXT NOT NULL,  -- A diff, or '' when nothing verified fixed it.
    note      TEXT NOT NULL,  -- A person's.
    by_hand   INTEGER NOT NULL,
    lane      TEXT NOT NULL,
    at        REAL NOT NULL,
    PRIMARY KEY (run_id, node, signature)
);
CREATE INDEX gradients_by_failure ON gradients (recipe, node, signature);

CREATE TABLE lessons (
    id         INTEGER PRIMARY KEY,
    run_id     TEXT NOT NULL,
    recipe     TEXT NOT NULL,
    node       TEXT NOT NULL,  -- Who is shown it.
    kind       TEXT NOT NULL,  -- fix or reflection
    signature  TEXT NOT NULL,
    task       TEXT NOT NULL,
    summary    TEXT NOT NULL,
    text       TEXT NOT NULL,
    project    TEXT NOT NULL,  -- Relative to the home, so that the two can move together.
    status     TEXT NOT NULL,  -- active, retired, withdrawn or forgotten
    memory_id  INTEGER,
    created_at REAL NOT NULL,
    UNIQUE (run_id, node, signature)
);
CREATE INDEX lessons_by_node ON lessons (recipe, node, signature);

-- The nodes whose lessons have been chosen, even if there were none. A resume does not choose again.
CREATE TABLE lesson_recalls (
    run_id TEXT NOT NULL,
    node   TEXT NOT NULL,
    PRIMARY KEY (run_id, node)
) WITHOUT ROWID;

CREATE TABLE lesson_sightings (
    id        INTEGER PRIMARY KEY,
    lesson_id INTEGER NOT NULL,
    run_id    TEXT NOT NULL,
    node      TEXT NOT NULL,
    score     REAL NOT NULL,
    text      TEXT NOT NULL,  -- As it was shown.
    outcome   TEXT,           -- held or failed; NULL when the run says nothing about it.
    at        REAL NOT NULL,
    UNIQUE (run_id, node, lesson_id)
);
CREATE INDEX lesson_sightings_by_lesson ON lesson_sightings (lesson_id);

-- A lesson is found through its memory, so forgetting that forgets the lesson.
CREATE INDEX lessons_by_memory ON lessons (memory_id);
CREATE TRIGGER lessons_follow_memory AFTER DELETE ON memories BEGIN
    UPDATE lessons SET status = 'forgotten', memory_id = NULL WHERE memory_id = OLD.id;
END;
CREATE TRIGGER lessons_erased AFTER UPDATE OF status ON lessons WHEN NEW.status = 'forgotten' BEGIN
    UPDATE lessons SET text = '', summary = '', task = '' WHERE id = NEW.id;
    UPDATE lesson_sightings SET text = '' WHERE lesson_id = NEW.id;
    UPDATE gradients SET evidence = '', note = '', summary = '', fix = iif(fix = '', '', '[forgotten]')
    WHERE run_id = NEW.run_id AND node = NEW.node AND signature = NEW.signature;
END;
