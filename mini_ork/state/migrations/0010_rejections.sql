-- Where a rejection leads: round, ask, escalate or end. Empty if it is not known.
ALTER TABLE inbox ADD COLUMN on_rejection TEXT NOT NULL DEFAULT '';
