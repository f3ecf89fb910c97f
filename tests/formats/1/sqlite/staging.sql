BEGIN TRANSACTION;
CREATE TABLE batches(
    id INTEGER PRIMARY KEY, first INTEGER, last INTEGER, live INTEGER, stage TEXT,
    format TEXT, head TEXT, tail TEXT, collections TEXT, metadata TEXT, permissions TEXT, quality INTEGER,
    properties TEXT, job TEXT, step TEXT, files TEXT, shape TEXT);
INSERT INTO "batches" VALUES(1,1,1,1,'5acdba9de172dac6','json','{"envelope":{"headers":{},"triples":[],"instance":',',"attachments":null}}','["old","default-ingestion"]','{"datahubCreatedOn":"2027-01-04T15:13:13.749736Z","datahubCreatedBy":"example","datahubCreatedInFlow":"default-ingestion","datahubCreatedByStep":"default-ingestion","datahubCreatedByJob":"eb01a889-ce87-49da-a439-11e8fe3063c1"}','[{"role":"data-hub-common","capability":"read"},{"role":"data-hub-common","capability":"update"}]',0,NULL,'eb01a889-ce87-49da-a439-11e8fe3063c1','default-ingestion','{"1":"/srv/example/a.csv"}','encoded');
CREATE TABLE bodies(id INTEGER PRIMARY KEY, batch INTEGER, place INTEGER, line INTEGER, uri TEXT, body);
INSERT INTO "bodies" VALUES(1,1,4294967297,2,'/a.csv/1.json','{"id":"007","name":"é"}');
CREATE TABLE memberships(collection TEXT, batch INTEGER, PRIMARY KEY(collection, batch)) WITHOUT ROWID;
INSERT INTO "memberships" VALUES('default-ingestion',1);
INSERT INTO "memberships" VALUES('old',1);
CREATE TABLE totals(id INTEGER PRIMARY KEY, documents INTEGER);
INSERT INTO "totals" VALUES(1,1);
CREATE TABLE uris(uri TEXT PRIMARY KEY, id INTEGER) WITHOUT ROWID;
INSERT INTO "uris" VALUES('/a.csv/1.json',1);
CREATE VIEW documents AS
    SELECT u.uri, b.format, CASE b.head WHEN '' THEN d.body ELSE b.head || d.body || b.tail END AS content,
           b.collections, b.metadata
    FROM uris u JOIN bodies d ON d.id = u.id JOIN batches b ON b.id = d.batch;
COMMIT;
PRAGMA application_id=1768843123;
PRAGMA journal_mode=WAL;
