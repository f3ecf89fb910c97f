"""Takes a merged document apart again, as a job of its own."""

from msgspec import structs

from ingest import jsontext
from ingest.engine.realtime import write_documents
from ingest.errors import UsageError
from ingest.jobs.job import Request, current_user, now
from ingest.model import DELETED, Batch, Context, batch_of
from ingest.steps import Setting, entities, mastering
from ingest.steps.mastering.matching import merged_from
from ingest.steps.mastering.merging import audit
from ingest.stores import Scope
from ingest.stores.hub import Hub


def unmerge(hub: Hub, database: str, uri: str, keep_audit: bool) -> list[str]:
    """Gives the members that are restored. They are blocked from matching each other again."""
    with hub.locked():
        store = hub.read(database)
        merged = next(store.documents(Scope(uris=[uri])), None)
        inside = entities.as_json(merged.value) if merged else {}
        title = entities.members(entities.members(inside.get("instance")).get("info")).get("title")
        had = merged.context.collections if merged else []
        title = title if any(name.startswith(f"sm-{title}-") for name in had) else None
        archived, mastered, auditing = (
            mastering.collection(title, state) for state in ("archived", "mastered", "auditing")
        )
        if not (uris := [merge["document-uri"] for merge in merged_from(inside)]) or archived in had:
            raise UsageError(
                f"{uri} is not a merged document of {database}",
                f"`ingest list --directory {mastering.MERGED}` shows them",
            )

        def refiled(wanted: list[str], add: str, remove: str) -> list[Batch]:
            found = list(store.batches(Scope(uris=wanted)))
            for batch in found:
                collections = [name for name in batch.context.collections if name not in (add, remove)]
                batch.context = structs.replace(batch.context, collections=[*collections, add])
            return found

        block = f"{mastering.BLOCKS}{mastering.md5(uris, '##')}.json"
        batches = [*refiled(uris, mastered, archived), batch_of("json", block, jsontext.dump({"uris": uris}))]
        if keep_audit:
            record = audit("rollback", uri, uris, Setting("", "", now(), current_user()), [])
            batches += [
                *refiled([uri], archived, mastered),
                batch_of("xml", record.uri, str(record.value), Context([auditing])),
            ]
        else:
            audits = store.documents(Scope(prefixes=[mastering.BASE + "auditing/"]))
            doomed = [uri, *(found.uri for found in audits if found.value.findtext("{*}new-uri") == uri)]
            batches.append(Batch("text", doomed, [b""] * len(doomed), range(len(doomed)), Context([DELETED])))
        write_documents(Request(database=database), batches, hub)
    return uris
