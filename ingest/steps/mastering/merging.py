"""The merging step: carries out a match summary. Members are archived with their content as it was."""

import base64
import copy
import zlib
from typing import Any

from msgspec import structs

from ingest import jsontext, xmltext
from ingest.errors import BadRecord
from ingest.markup import attribute, escape
from ingest.model import Batch, Context
from ingest.project.flows import Step
from ingest.readers.uris import derived_uuid
from ingest.steps import Setting, access, entities, envelope, mastering
from ingest.steps.collector import Xml
from ingest.steps.content import Content, contents_of
from ingest.steps.convert import json_to_xml
from ingest.steps.custom import CustomStep
from ingest.steps.mastering import options
from ingest.steps.mastering.matching import blocks, custom_action, merged_from
from ingest.steps.mastering.survivors import Survivors
from ingest.stores import Readable, Scope

_OWN_HEADERS = ("id", "merges", "merge-options")
_SM = f" xmlns={attribute(mastering.NAMESPACE)}"


def audit(
    kind: str, new: str, previous: list[str], setting: Setting, values: list[tuple[str, Any, list[str]]]
) -> Content:
    parts = [
        f"<sm:new-uri>{escape(new)}</sm:new-uri>",
        *(f"<sm:previous-uri>{escape(uri)}</sm:previous-uri>" for uri in previous),
    ]
    parts.append(
        f"<prov:activity><prov:type>{kind}</prov:type><prov:startTime>{setting.started}</prov:startTime></prov:activity>"
    )
    parts.append(f"<prov:agent><prov:label>{escape(setting.user)}</prov:label></prov:agent>")
    for name, value, uris in values:
        origins = "".join(f"<prov:location>{escape(uri)}</prov:location>" for uri in uris)
        text = escape(jsontext.encode(value)).replace("\ufffe", "").replace("\uffff", "")
        parts.append(
            f"<prov:entity><prov:label>{escape(name)}</prov:label><prov:value>{text}</prov:value>{origins}</prov:entity>"
        )
    namespaces = f'xmlns:prov="http://www.w3.org/ns/prov#" xmlns:sm="{mastering.NAMESPACE}"'
    xml = f"<prov:document {namespaces}>{''.join(parts)}</prov:document>"
    name = derived_uuid("\n".join([new, *previous]).encode())
    return Content(f"{mastering.BASE}auditing/{kind}/{name}.xml", Xml(xml))


class _Merger:
    def __init__(self, step: Step, setting: Setting) -> None:
        self._step, self._setting, self._model = step, setting, entities.model_of(step)
        self._options = options.merging(step)
        try:
            self._survivors = Survivors(self._options, step, setting)
        except BadRecord as error:
            raise entities.invalid(step, error.cause, error.fix) from None
        self._contexts: dict[tuple[str, bytes], Context] = {}
        self._blocks: dict[str, set[str]] | None = None
        self._packed = base64.b16encode(zlib.compress(jsontext.dump(self._options))).decode()

    def _collections(self, event: str, had: list[str], add: list[str], remove: str = "") -> list[str]:
        given = {
            verb: [name for name in found if name.strip()]
            for verb, found in self._options.target_collections.get(event, {}).items()
        }
        own = [mastering.collection(self._model, state) for state in add]
        own += [self._model.iri] if self._model and event == "onMerge" else []
        unwanted = [mastering.collection(self._model, remove), *given.get("remove", [])]
        return given.get("set") or [
            name for name in dict.fromkeys(had + own + given.get("add", [])) if name not in unwanted
        ]

    def _refiled(self, batch: Batch, event: str, add: str, remove: str) -> list[Content]:
        # One object for equal contexts, or each document would travel and be stored as a batch of its own.
        if (context := self._contexts.get(key := (event, jsontext.dump(batch.context)))) is None:
            collections = self._collections(event, batch.context.collections, [add], remove)
            context = self._contexts[key] = structs.replace(batch.context, collections=collections)
        return contents_of(structs.replace(batch, context=context))

    def carry_out(self, content: Content, given: dict[str, Any]) -> list[Content]:
        if (
            not isinstance(summary := entities.members(content.value).get("matchSummary"), dict)
            or not access.current.open
        ):
            raise BadRecord("it is not a match summary", "let the sourceQuery select the matching step's collection")
        database, details = access.current.open(self._step.source), summary["actionDetails"]
        single = [
            uri for uri in summary["URIsToProcess"] if uri not in details and not uri.startswith(mastering.MERGED)
        ]
        outputs = [
            c
            for batch in database.batches(Scope(uris=single))
            for c in self._refiled(batch, "onNoMatch", "mastered", "archived")
        ]
        wanted = [uri for target, action in details.items() for uri in (target, *action.get("uris", ()))]
        found = {
            uri: batch.pick([index])
            for batch in database.batches(Scope(uris=wanted))
            for index, uri in enumerate(batch.uris)
        }
        for target, action in details.items():
            if action["action"] == "merge":
                self._check_blocks(action["uris"], database)
                outputs += self._merge(target, action["uris"], found)
            elif action["action"] == "notify":
                outputs += self._notify(target, action, found.get(target))
            else:
                for path, function in {(item["at"], item["function"]): None for item in action["actions"]}:
                    matches = [item for item in action["actions"] if (item["at"], item["function"]) == (path, function)]
                    custom_action(path, function, self._setting)(target, matches, given)
        outputs = self._without_old_audits(outputs, database)
        content.delete = True
        if self._step.source == self._step.database:
            return [*outputs, content]
        access.current.writes.append((self._step.source, content))
        return outputs

    def _check_blocks(self, uris: list[str], database: Readable) -> None:
        """A summary may be older than an unmerge."""
        if self._blocks is None:
            self._blocks = blocks(database)
        seen: dict[str, str] = {}
        for uri in uris if self._blocks else ():
            for block in self._blocks.get(uri, ()):
                if seen.setdefault(block, uri) != uri:
                    raise BadRecord(f"{seen[block]} and {uri} were unmerged since", "run the matching step again")

    def _without_old_audits(self, outputs: list[Content], database: Readable) -> list[Content]:
        """A rerun leaves the record of the first merge as it is."""
        audits = [content.uri for content in outputs if isinstance(content._value, Xml) and "/auditing/" in content.uri]
        known = set(database.uris(Scope(uris=audits))) if audits else set()
        return [content for content in outputs if content.uri not in known]

    def _merge(self, target: str, uris: list[str], found: dict[str, Batch]) -> list[Content]:
        if gone := [uri for uri in uris if uri not in found]:
            raise BadRecord(f"{gone[0]} was to be merged, and is gone", "run the matching step again")
        outputs = [
            content for uri in uris for content in self._refiled(found[uri], "onArchive", "archived", "mastered")
        ]
        originals = [uri for uri in uris if not uri.startswith(mastering.MERGED)]
        documents = {uri: contents_of(found[uri])[0].value for uri in originals}
        insides = {
            uri: entities.as_json(copy.deepcopy(d) if isinstance(d, xmltext.Element) else d)
            for uri, d in documents.items()
        }
        info = entities.members(entities.members(insides[originals[0]].get("instance")).get("info"))
        title = self._model.title if self._model else info.get("title")
        headers, instances = [], []
        for uri, inside in insides.items():
            own, instance = entities.members(inside.get("headers")), entities.members(inside.get("instance"))
            if not inside:
                raise BadRecord(f"{uri} is not in an envelope", "ingest or map it before matching")
            member = self._survivors.member(uri, documents[uri], own)
            headers.append((member, {key: value for key, value in own.items() if key not in _OWN_HEADERS}))
            instances.append((member, entities.members(instance.get(title or "", instance))))
        values: list[tuple[str, Any, list[str]]] = []
        instance, pooled = (
            self._survivors.merge(instances, ("instance",), values),
            self._survivors.merge(headers, ("headers",), []),
        )
        earlier = merged_from(entities.as_json(contents_of(found[target])[0].value)) if target in found else []
        times = {merge["document-uri"]: merge["last-merge"] for merge in earlier}
        merges = [{"document-uri": uri, "last-merge": times.get(uri, self._setting.started)} for uri in originals]
        value: Any
        if target.endswith(".xml"):
            top = json_to_xml(
                {"id": target, "merges": {"merge": merges}, "merge-options": {"value": self._packed}}, _SM
            )
            triples = {
                envelope.keep_namespace(xmltext.serialize(t)): None
                for d in documents.values()
                for t in entities.children(d, "triples")
            }
            parts = top + json_to_xml(pooled, envelope.NO_NAMESPACE), "".join(triples)
            value = entities.xml_envelope(self._model, title or "root", info, instance, *parts)
        else:
            own = {"id": target, "merges": merges, "merge-options": {"lang": "zxx", "value": self._packed}}
            distinct = {
                jsontext.dump(t): t for inside in insides.values() for t in entities.as_list(inside.get("triples"))
            }
            body = {"info": info, title: instance} if title else instance
            value = {"envelope": {"headers": own | pooled, "triples": list(distinct.values()), "instance": body}}
        context = Context()
        for uri in originals:
            context = context.joined(found[uri].context)
        context.collections = self._collections("onMerge", context.collections, ["merged", "mastered"], "archived")
        record = audit("merge", target, originals, self._setting, values)
        record.context = Context(self._collections("onAuditing", [], ["auditing"]), {}, self._step.permissions)
        merged = Content(target, value, context)
        merged.provenance = record.provenance = {uri: {} for uri in originals}
        return [*outputs, merged, record]

    def _notify(self, target: str, action: dict[str, Any], known: Batch | None) -> list[Content]:
        if known and [item.text for item in contents_of(known)[0].value.iter("{*}document-uri")] == action["uris"]:
            return []
        meta = {"dateTime": self._setting.started, "user": self._setting.user, "status": "unread"}
        inside = json_to_xml(
            {"meta": meta, "threshold-label": action["threshold"], "document-uris": {"document-uri": action["uris"]}}
        )
        context = Context(self._collections("onNotification", [], ["notification"]), {}, self._step.permissions)
        return [Content(target, Xml(f"<notification{_SM}>{inside}</notification>"), context)]


def make(step: Step, setting: Setting) -> CustomStep:
    return CustomStep(step, _Merger(step, setting).carry_out, False, True, step.source)
