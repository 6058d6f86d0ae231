-- One row: the folder that this file lay in when the paths in the other tables were last brought up to date.
CREATE TABLE location (
    folder BLOB NOT NULL
);
