-- What keeps looking quick, however many runs there are.

CREATE INDEX task_runs_by_parent ON task_runs (parent_id, created_at) WHERE parent_id IS NOT NULL;
CREATE INDEX task_runs_by_ending ON task_runs (substr(id, -4));

-- The ledger summed by day, once for each way to group it. A day is the local one of the process that paid.
CREATE TABLE daily_costs (
    grouping      TEXT NOT NULL,  -- day, lane, model, node or recipe
    day           TEXT NOT NULL,
    name          TEXT NOT NULL,
    calls         INTEGER NOT NULL,
    failed        INTEGER NOT NULL,
    unpriced      INTEGER NOT NULL,
    estimated     INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,  -- Cached ones too.
    output_tokens INTEGER NOT NULL,
    cost_usd      REAL NOT NULL,     -- Of the calls whose price is known.
    seconds       REAL NOT NULL,
    last_id       INTEGER NOT NULL,
    PRIMARY KEY (grouping, day, name)
) WITHOUT ROWID;

-- What each call adds to daily_costs.
CREATE VIEW cost_shares AS
SELECT column1 AS grouping, date(at, 'unixepoch', 'localtime') AS day,
    CASE column1
        WHEN 'day' THEN date(at, 'unixepoch', 'localtime')
        WHEN 'lane' THEN lane
        WHEN 'model' THEN model
        WHEN 'node' THEN step
        ELSE coalesce((SELECT recipe FROM task_runs WHERE task_runs.id = costs.root_id), '(none)')
    END AS name,
    1 AS calls, failure IS NOT NULL AS failed, cost_usd IS NULL AS unpriced, estimated,
    input_tokens + cache_read_tokens + cache_write_tokens AS input_tokens, output_tokens,
    coalesce(cost_usd, 0) AS cost_usd, seconds, id
FROM costs CROSS JOIN (VALUES ('day'), ('lane'), ('model'), ('node'), ('recipe'));

INSERT INTO daily_costs
SELECT grouping, day, name, sum(calls), sum(failed), sum(unpriced), sum(estimated), sum(input_tokens),
    sum(output_tokens), sum(cost_usd), sum(seconds), max(id)
FROM cost_shares GROUP BY grouping, day, name;

-- Rows of `costs` are never changed or deleted.
CREATE TRIGGER costs_roll_up AFTER INSERT ON costs BEGIN
    INSERT INTO daily_costs SELECT * FROM cost_shares WHERE id = NEW.id
    ON CONFLICT (grouping, day, name) DO UPDATE SET
        calls = calls + 1, failed = failed + excluded.failed, unpriced = unpriced + excluded.unpriced,
        estimated = estimated + excluded.estimated, input_tokens = input_tokens + excluded.input_tokens,
        output_tokens = output_tokens + excluded.output_tokens, cost_usd = cost_usd + excluded.cost_usd,
        seconds = seconds + excluded.seconds, last_id = excluded.last_id;
END;
