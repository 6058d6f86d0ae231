-- Ordinary tables and FTS5 only, so that the plain sqlite3 shell reads everything.

CREATE TABLE memories (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,  -- Never used again, so a kept id cannot come to mean another entry.
    namespace TEXT NOT NULL,
    run_id    TEXT,           -- No foreign key: a memory outlives its run.
    node      TEXT,
    model     TEXT,
    at        REAL NOT NULL,
    embedder  TEXT NOT NULL,  -- Who made its vector, and the vector's size.
    data      TEXT NOT NULL,  -- JSON
    text      TEXT NOT NULL
);
CREATE INDEX memories_by_namespace ON memories (namespace);
CREATE INDEX memories_by_embedder ON memories (namespace, embedder);

-- The rowid is the memory's id. `terms` holds its stems, each behind a tag for its namespace.
CREATE VIRTUAL TABLE memory_words USING fts5 (terms, tokenize = "ascii tokenchars '_'", detail = none, columnsize = 0);

-- Vectors lie in blocks, since a row each would cost more to fetch than to compare.
CREATE TABLE memory_vectors (
    namespace TEXT NOT NULL,
    embedder  TEXT NOT NULL,
    block     INTEGER NOT NULL,  -- id / 256
    slots     BLOB NOT NULL,     -- id % 256, a byte for each vector.
    vectors   BLOB NOT NULL,     -- Signed bytes, in the order of the slots.
    PRIMARY KEY (namespace, embedder, block)
);
