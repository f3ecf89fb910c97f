BEGIN TRANSACTION;
CREATE TABLE batches(
    id INTEGER PRIMARY KEY, first INTEGER, last INTEGER, live INTEGER, stage TEXT,
    format TEXT, head TEXT, tail TEXT, collections TEXT, metadata TEXT, permissions TEXT, quality INTEGER,
    properties TEXT, job TEXT, step TEXT, files TEXT, shape TEXT);
INSERT INTO "batches" VALUES(1,1,1,1,'dfff28a87326b5cf','json','{"envelope":{"headers":{},"triples":[],"instance":',',"attachments":null}}','["old","default-ingestion"]','{"datahubCreatedOn":"2027-01-04T15:13:14.410985Z","datahubCreatedBy":"example","datahubCreatedInFlow":"default-ingestion","datahubCreatedByStep":"default-ingestion","datahubCreatedByJob":"0bdcb262-1773-4336-afd7-fcf0ca6e1fad"}','[{"role":"data-hub-common","capability":"read"},{"role":"data-hub-common","capability":"update"}]',0,NULL,'0bdcb262-1773-4336-afd7-fcf0ca6e1fad','default-ingestion','{"1":"/srv/example/a.csv"}','encoded');
CREATE TABLE memberships(collection TEXT, batch INTEGER, PRIMARY KEY(collection, batch)) WITHOUT ROWID;
INSERT INTO "memberships" VALUES('default-ingestion',1);
INSERT INTO "memberships" VALUES('old',1);
CREATE TABLE packs(
    id INTEGER PRIMARY KEY, batch INTEGER, live INTEGER, uris TEXT,
    places BLOB, lines BLOB, offsets BLOB, bodies BLOB);
INSERT INTO "packs" VALUES(1,1,1,'["/a.csv/1.json"]',X'0100000001000000',X'0200000000000000',X'5B313030303030303030302C313030303030303030305D',NULL);
CREATE TABLE paths(uri TEXT PRIMARY KEY, path TEXT, folded TEXT UNIQUE) WITHOUT ROWID;
INSERT INTO "paths" VALUES('/a.csv/1.json','a.csv/1.json','a.csv/1.json');
CREATE TABLE totals(id INTEGER PRIMARY KEY, documents INTEGER);
INSERT INTO "totals" VALUES(1,1);
CREATE TABLE unlinked(uri TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE unwritten(first INTEGER);
CREATE TABLE uris(uri TEXT PRIMARY KEY, id INTEGER) WITHOUT ROWID;
INSERT INTO "uris" VALUES('/a.csv/1.json',1);
CREATE TRIGGER unlink AFTER DELETE ON uris BEGIN INSERT OR IGNORE INTO unlinked VALUES (old.uri); END;
CREATE VIEW documents AS
    SELECT u.uri, b.format,
           CASE b.format WHEN 'binary' THEN CASE p.bodies WHEN x'' THEN x'' ELSE substr(p.bodies, substr(p.offsets, 11 * (u.id - p.id) + 2, 10) - substr(p.offsets, 11 * (0) + 2, 10) + 1, substr(p.offsets, 11 * (u.id - p.id + 1) + 2, 10) - substr(p.offsets, 11 * (u.id - p.id) + 2, 10)) END ELSE b.head || CASE p.bodies WHEN x'' THEN x'' ELSE substr(p.bodies, substr(p.offsets, 11 * (u.id - p.id) + 2, 10) - substr(p.offsets, 11 * (0) + 2, 10) + 1, substr(p.offsets, 11 * (u.id - p.id + 1) + 2, 10) - substr(p.offsets, 11 * (u.id - p.id) + 2, 10)) END || b.tail END AS content,
           b.collections, b.metadata
    FROM uris u JOIN packs p ON p.id = (SELECT max(id) FROM packs WHERE id <= u.id) JOIN batches b ON b.id = p.batch;
COMMIT;
PRAGMA application_id=1768843123;
PRAGMA journal_mode=WAL;
