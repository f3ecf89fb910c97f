BEGIN TRANSACTION;
CREATE TABLE batches(
    id INTEGER PRIMARY KEY, first INTEGER, last INTEGER, live INTEGER, stage TEXT,
    format TEXT, head TEXT, tail TEXT, collections TEXT, metadata TEXT, permissions TEXT, quality INTEGER,
    properties TEXT, job TEXT, step TEXT, files TEXT, shape TEXT);
INSERT INTO "batches" VALUES(1,1,1,1,'5acdba9de172dac6','json','{"envelope":{"headers":{},"triples":[],"instance":',',"attachments":null}}','["old","default-ingestion"]','{"datahubCreatedOn":"2027-01-04T15:13:13.749736Z","datahubCreatedBy":"example","datahubCreatedInFlow":"default-ingestion","datahubCreatedByStep":"default-ingestion","datahubCreatedByJob":"eb01a889-ce87-49da-a439-11e8fe3063c1"}','[{"role":"data-hub-common","capability":"read"},{"role":"data-hub-common","capability":"update"}]',0,NULL,'eb01a889-ce87-49da-a439-11e8fe3063c1','default-ingestion','{"1":"/srv/example/a.csv"}','encoded');
CREATE TABLE memberships(collection TEXT, batch INTEGER, PRIMARY KEY(collection, batch)) WITHOUT ROWID;
INSERT INTO "memberships" VALUES('default-ingestion',1);
INSERT INTO "memberships" VALUES('old',1);
CREATE TABLE packs(
    id INTEGER PRIMARY KEY, batch INTEGER, live INTEGER, uris TEXT,
    places BLOB, lines BLOB, offsets BLOB, bodies BLOB);
INSERT INTO "packs" VALUES(1,1,1,'["/a.csv/1.json"]',X'0100000001000000',X'0200000000000000',X'5B313030303030303030302C313030303030303032345D',X'7B226964223A22303037222C226E616D65223A22C3A9227D');
CREATE TABLE totals(id INTEGER PRIMARY KEY, documents INTEGER);
INSERT INTO "totals" VALUES(1,1);
CREATE TABLE uris(uri TEXT PRIMARY KEY, id INTEGER) WITHOUT ROWID;
INSERT INTO "uris" VALUES('/a.csv/1.json',1);
CREATE VIEW documents AS
    SELECT u.uri, b.format,
           CASE b.format WHEN 'binary' THEN CASE p.bodies WHEN x'' THEN x'' ELSE substr(p.bodies, substr(p.offsets, 11 * (u.id - p.id) + 2, 10) - substr(p.offsets, 11 * (0) + 2, 10) + 1, substr(p.offsets, 11 * (u.id - p.id + 1) + 2, 10) - substr(p.offsets, 11 * (u.id - p.id) + 2, 10)) END ELSE b.head || CASE p.bodies WHEN x'' THEN x'' ELSE substr(p.bodies, substr(p.offsets, 11 * (u.id - p.id) + 2, 10) - substr(p.offsets, 11 * (0) + 2, 10) + 1, substr(p.offsets, 11 * (u.id - p.id + 1) + 2, 10) - substr(p.offsets, 11 * (u.id - p.id) + 2, 10)) END || b.tail END AS content,
           b.collections, b.metadata
    FROM uris u JOIN packs p ON p.id = (SELECT max(id) FROM packs WHERE id <= u.id) JOIN batches b ON b.id = p.batch;
COMMIT;
PRAGMA application_id=1768843123;
PRAGMA journal_mode=WAL;
