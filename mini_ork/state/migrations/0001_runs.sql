-- Times are seconds since the epoch. Paths of files and evidence are relative to the run directory.

CREATE TABLE task_runs (
    id          TEXT PRIMARY KEY,
    recipe      TEXT NOT NULL,
    task_class  TEXT NOT NULL,
    status      TEXT NOT NULL,
    verdict     TEXT,
    title       TEXT NOT NULL,
    kickoff     TEXT NOT NULL,
    recipe_dir  TEXT NOT NULL,
    pin         TEXT NOT NULL,  -- The digest of the recipe's copy in the home.
    project_dir TEXT NOT NULL,
    options     TEXT NOT NULL,  -- JSON
    parent_id   TEXT,
    root_id     TEXT NOT NULL,  -- The run whose budget it shares: itself, unless it is a child.
    head_commit TEXT,
    base_commit TEXT,
    tree        TEXT,           -- The last checkpoint of the workspace.
    salvaged    TEXT,           -- The tree that a rollback undid.
    branch      TEXT,
    commit_id   TEXT,
    cost_usd    REAL DEFAULT 0, -- NULL once a call has no known price.
    result      TEXT,           -- JSON: verdict.json as the engine wrote it.
    created_at  REAL NOT NULL,
    updated_at  REAL NOT NULL,
    delivered_at   REAL,        -- When `publish` merged or pushed it.
    retention_days INTEGER NOT NULL
);
CREATE INDEX task_runs_by_time ON task_runs (created_at);
CREATE INDEX task_runs_by_status ON task_runs (status, created_at);

-- Everything that the state machine was told, in order. A resume replays it.
CREATE TABLE traces (
    id     INTEGER PRIMARY KEY,
    run_id TEXT NOT NULL,
    kind   TEXT NOT NULL,
    step   TEXT,
    round  INTEGER,
    data   TEXT,  -- JSON
    at     REAL NOT NULL
);
CREATE INDEX traces_by_run ON traces (run_id);

CREATE TABLE attempts (
    run_id        TEXT NOT NULL,
    step          TEXT NOT NULL,
    round         INTEGER NOT NULL,
    result        TEXT,  -- NULL while it runs.
    finish_reason TEXT,
    started_at    REAL NOT NULL,
    ended_at      REAL,
    PRIMARY KEY (run_id, step, round)
) WITHOUT ROWID;

CREATE TABLE journal (
    run_id   TEXT NOT NULL,
    step     TEXT NOT NULL,
    round    INTEGER NOT NULL,
    item     TEXT NOT NULL,
    position TEXT NOT NULL,  -- "2" is a step's second call; "2.1" the first call inside that one.
    value    TEXT NOT NULL,  -- JSON
    tree     TEXT,
    PRIMARY KEY (run_id, step, round, item, position)
) WITHOUT ROWID;

CREATE TABLE files (
    run_id TEXT NOT NULL,
    path   TEXT NOT NULL,
    digest TEXT NOT NULL,  -- SHA-256
    size   INTEGER NOT NULL,
    author TEXT NOT NULL,  -- A step, or '' for the engine.
    PRIMARY KEY (run_id, path)
) WITHOUT ROWID;

CREATE TABLE verifier_results (
    id       INTEGER PRIMARY KEY,
    run_id   TEXT NOT NULL,
    step     TEXT NOT NULL,
    round    INTEGER NOT NULL,
    item     TEXT NOT NULL,
    verifier TEXT NOT NULL,
    result   TEXT NOT NULL,
    digest   TEXT NOT NULL,  -- The artifact that it judged.
    outcome  TEXT NOT NULL,  -- JSON
    report   TEXT NOT NULL,  -- JSON
    at       REAL NOT NULL
);
CREATE INDEX verifier_results_by_run ON verifier_results (run_id, verifier);

CREATE TABLE gate_results (
    id        INTEGER PRIMARY KEY,
    run_id    TEXT NOT NULL,
    step      TEXT NOT NULL,
    round     INTEGER NOT NULL,
    gate_type TEXT NOT NULL,
    condition TEXT NOT NULL,
    result    TEXT NOT NULL,
    detail    TEXT NOT NULL,
    at        REAL NOT NULL
);
CREATE INDEX gate_results_by_run ON gate_results (run_id);

CREATE TABLE costs (
    id                 INTEGER PRIMARY KEY,
    run_id             TEXT NOT NULL,
    root_id            TEXT NOT NULL,
    step               TEXT NOT NULL,
    round              INTEGER NOT NULL,
    iteration          INTEGER NOT NULL,
    node_type          TEXT NOT NULL,
    lane               TEXT NOT NULL,
    model              TEXT NOT NULL,
    failure            TEXT,
    input_tokens       INTEGER NOT NULL,
    output_tokens      INTEGER NOT NULL,
    cache_read_tokens  INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    cost_usd           REAL,  -- NULL is unknown, never free.
    estimated          INTEGER NOT NULL,  -- The provider gave no counts, so they follow from the text's length.
    seconds            REAL NOT NULL,
    at                 REAL NOT NULL
);
CREATE INDEX costs_by_root ON costs (root_id);
CREATE INDEX costs_by_time ON costs (at);
CREATE INDEX costs_by_lane ON costs (lane);

CREATE TABLE calls_in_flight (
    id           INTEGER PRIMARY KEY,
    run_id       TEXT NOT NULL,
    root_id      TEXT NOT NULL,
    lane         TEXT NOT NULL,
    reserved_usd REAL NOT NULL,
    if_lost      TEXT NOT NULL  -- JSON: its row for `costs`, should its process die.
);

CREATE TABLE lane_health (
    lane       TEXT PRIMARY KEY,
    failures   INTEGER NOT NULL,  -- In a row.
    last_error TEXT NOT NULL,
    failed_at  REAL NOT NULL
);

CREATE TABLE inbox (
    id          INTEGER PRIMARY KEY,
    run_id      TEXT NOT NULL,
    step        TEXT NOT NULL,
    kind        TEXT NOT NULL,  -- escalation, human, budget or gate
    subject     TEXT NOT NULL,
    digest      TEXT NOT NULL,  -- The answer holds for this artifact alone.
    summary     TEXT NOT NULL,
    evidence    TEXT NOT NULL,
    status      TEXT NOT NULL,  -- open, approved, rejected or superseded
    note        TEXT NOT NULL DEFAULT '',
    created_at  REAL NOT NULL,
    answered_at REAL,
    UNIQUE (run_id, step, subject, digest)
);
CREATE INDEX inbox_by_status ON inbox (status);
