BEGIN TRANSACTION;
CREATE TABLE edits(
    database TEXT, editor TEXT, count INTEGER, PRIMARY KEY(database, editor)) WITHOUT ROWID;
INSERT INTO "edits" VALUES('staging','-',1);
CREATE TABLE jobs(key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, job TEXT);
INSERT INTO "jobs" VALUES(1,'0bdcb262-1773-4336-afd7-fcf0ca6e1fad','{"id":"0bdcb262-1773-4336-afd7-fcf0ca6e1fad","request":{"project":"/srv/example","paths":["/srv/example/a.csv"],"flow":"default-ingestion","collections":["old"],"reading":{}},"user":"example","started":"2027-01-04T15:13:14.410985Z","key":1,"token":"dfff28a87326b5cf","host":"example","quiet":false,"halted":false,"ended":"2027-01-04T15:13:14.458850Z","status":"finished_with_errors","error":null,"complete":true,"fingerprint":"3a4d187f1d668d86a64afb9d2eed8730","databases":["staging"],"counts":{"read":2,"loaded":1,"skipped":0,"rejected":1,"written":1,"replaced":0},"tallies":[{"number":"1","name":"default-ingestion","type":"ingestion","step":{"name":"default-ingestion","stepId":"default-ingestion-ingestion","stepDefinitionName":"default-ingestion","stepDefinitionType":"ingestion","batchSize":100,"options":{"outputFormat":"json","permissions":"data-hub-common,read,data-hub-common,update","targetDatabase":"staging","collections":["default-ingestion"],"provenanceGranularityLevel":"coarse"},"fileLocations":{}},"database":"staging","batchSize":100,"batchOutput":"always","provenance":"coarse","remembers":false,"selects":false,"entered":1,"failed":0,"batches":1,"failedBatches":0,"started":null,"ended":null,"sources":[],"size":0}],"done":8589934591,"ahead":null}');
CREATE TABLE plan_runs(number INTEGER PRIMARY KEY, run TEXT);
CREATE TABLE plan_targets(key TEXT PRIMARY KEY, built TEXT) WITHOUT ROWID;
CREATE TABLE processed(step TEXT, item TEXT, PRIMARY KEY(step, item)) WITHOUT ROWID;
CREATE TABLE rejects(
    job INTEGER, place INTEGER, reason TEXT, fix TEXT, file TEXT, line INTEGER, uri TEXT, step TEXT, raw BLOB,
    trace TEXT, onward INTEGER, neighbours TEXT, PRIMARY KEY(job, place));
INSERT INTO "rejects" VALUES(1,4294967298,'found 1 field, the header has 2','add the missing fields, or set --delimiter or --skip-rows','/srv/example/a.csv',3,NULL,NULL,X'626164',NULL,0,'1:644123246');
CREATE TABLE source_files(
        file TEXT, job INTEGER, number INTEGER, PRIMARY KEY(file, job, number)) WITHOUT ROWID;
INSERT INTO "source_files" VALUES('/srv/example/a.csv',1,1);
CREATE TABLE source_pages(
        job INTEGER, last INTEGER, progress TEXT, sources BLOB, PRIMARY KEY(job, last));
INSERT INTO "source_pages" VALUES(1,1,'[{"digest":"b06329f850a1c5091e345e82ce5e4a19","records":2,"complete":true,"numbered":true,"header":"aWQsbmFtZQo=","anchor":"1:644123246"}]',X'92C4122F7372762F6578616D706C652F612E6373769185A470617468A0A46E616D65A62F612E637376A473697A6513A86D6F646966696564CF18F799B871DA56FBA66E756D62657201');
CREATE TABLE trails(
    number INTEGER PRIMARY KEY AUTOINCREMENT, job INTEGER, through INTEGER, started TEXT, ended TEXT, written TEXT,
    failures BLOB, trail BLOB);
INSERT INTO "trails" VALUES(1,1,8589934591,'2027-01-04T15:13:14.433935Z','2027-01-04T15:13:14.453994Z','2027-01-04T15:13:14.457117Z',X'918BA5706C616365CF0000000100000002A6726561736F6EBF666F756E642031206669656C642C2074686520686561646572206861732032A3666978D93961646420746865206D697373696E67206669656C64732C206F7220736574202D2D64656C696D69746572206F72202D2D736B69702D726F7773A466696C65B22F7372762F6578616D706C652F612E637376A46C696E6503A3757269C0A473746570C0A3726177C0A57472616365C0A66F6E77617264C2AA6E65696768626F757273AB313A363434313233323436',X'929193CF0000000100000001C0AD2F612E6373762F312E6A736F6E9194A13191009100C4027B7D');
CREATE TABLE versions(
    name TEXT, database TEXT, prefix TEXT, digest TEXT, PRIMARY KEY(name, database, prefix)) WITHOUT ROWID
;
INSERT INTO "versions" VALUES('/a.csv','staging','/a.csv/','b06329f850a1c5091e345e82ce5e4a19');
CREATE INDEX jobs_by_id ON jobs(id);
CREATE INDEX trails_by_job ON trails(job);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',1);
INSERT INTO "sqlite_sequence" VALUES('trails',1);
COMMIT;
PRAGMA application_id=1768843123;
PRAGMA journal_mode=WAL;
