-- Every node asks for the person's notes, which are few among a run's traces.

CREATE INDEX traces_with_notes ON traces (run_id, kind) WHERE kind IN ('steer', 'rewind', 'answer');
