-- Proposed changes to recipes, and the benchmarks that measure them. Both outlive their runs.

CREATE TABLE candidates (
    id         INTEGER PRIMARY KEY,
    recipe     TEXT NOT NULL,
    recipe_dir TEXT NOT NULL,
    digest     TEXT NOT NULL,  -- Of the recipe that it was made from.
    kind       TEXT NOT NULL,  -- prompt, lane or edit
    subject    TEXT NOT NULL,  -- What it is about, so that a settled matter is not proposed again.
    summary    TEXT NOT NULL,
    evidence   TEXT NOT NULL,  -- JSON
    created_at REAL NOT NULL,
    status     TEXT NOT NULL,  -- open, promoted or rejected
    note       TEXT NOT NULL
);
CREATE INDEX candidates_by_subject ON candidates (recipe, subject);

CREATE TABLE candidate_files (
    candidate_id INTEGER NOT NULL,
    path         TEXT NOT NULL,  -- Relative to the recipe.
    old          BLOB,           -- NULL for a new file.
    new          BLOB,           -- NULL for a deleted one.
    executable   INTEGER NOT NULL,
    PRIMARY KEY (candidate_id, path)
);

CREATE TABLE benchmarks (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    recipe       TEXT NOT NULL,
    candidate_id INTEGER,
    base_commit  TEXT,
    planned      INTEGER NOT NULL,  -- Trials
    budget_usd   REAL,              -- NULL is no cap.
    created_at   REAL NOT NULL,
    status       TEXT NOT NULL      -- running, finished, capped or interrupted
);

CREATE TABLE benchmark_trials (
    benchmark_id INTEGER NOT NULL,
    pair         INTEGER NOT NULL,  -- One kickoff in one repeat.
    side         TEXT NOT NULL,     -- recipe or candidate
    kickoff      TEXT NOT NULL,
    run_id       TEXT NOT NULL,
    result       TEXT NOT NULL,     -- passed, failed, unverified, waiting or unfinished
    cost_usd     REAL,              -- NULL is unknown, never free.
    seconds      REAL NOT NULL,
    detail       TEXT NOT NULL,
    PRIMARY KEY (benchmark_id, pair, side)
);
