"""The matching step. All records are matched at once, and the step proper only gathers the decisions into summaries."""

import gc
from collections.abc import Iterator
from typing import Any

from ingest import jsontext, xmltext
from ingest.errors import BadRecord
from ingest.model import Batch, Context, Format
from ingest.project import modules
from ingest.project.flows import Step, module_file
from ingest.query import cts, model
from ingest.readers.uris import derived_uuid
from ingest.steps import Setting, entities, mastering
from ingest.steps.content import Content
from ingest.steps.custom import CustomStep
from ingest.steps.mastering import options
from ingest.steps.mastering.linking import Features, Linker
from ingest.steps.mastering.rules import CompiledRuleset
from ingest.stores import Readable, Scope

SUMMARIES = "datahubMasteringMatchSummary"


def merged_from(inside: dict[str, Any]) -> list[dict[str, Any]]:
    """The `merges` header of a merged document."""
    found = entities.members(inside.get("headers")).get("merges")
    return entities.as_list(found["merge"] if isinstance(found, dict) and "merge" in found else found)


def blocks(database: Readable) -> dict[str, set[str]]:
    """By URI, the blocks that unmerging has put it in. Two documents of one block are never merged."""
    found: dict[str, set[str]] = {}
    for block in database.documents(Scope(prefixes=[mastering.BLOCKS])):
        for uri in block.value["uris"]:
            found.setdefault(uri, set()).add(block.uri)
    return found


class Matcher:
    def __init__(self, step: Step, setting: Setting) -> None:
        self._model, self._options = entities.model_of(step), options.matching(step)
        try:
            self._rulesets = [CompiledRuleset(ruleset, step, setting) for ruleset in self._options.match_rulesets]
        except (BadRecord, ValueError) as error:
            raise entities.invalid(step, str(error), getattr(error, "fix", None)) from None
        if any(threshold.score <= 0 for threshold in self._options.thresholds):
            raise entities.invalid(step, "a threshold of 0 or less would match everything", "raise its score")
        self._filter = cts.parse(self._options.filter_query) if self._options.filter_query else None
        self._records: dict[Format, dict[str, Features]] = {"json": {}, "xml": {}}
        self._merged: dict[str, list[str]] = {}
        self._errors: dict[str, str] = {}
        self.notes: list[str] = []

    def _scan(self, database: Readable, selected: set[str]) -> None:
        """A merged document takes part through its archived members, so the order of arrival changes nothing."""
        title, archived = self._model and self._model.title, mastering.collection(self._model, "archived")
        matchless: Features = ((),) * len(self._rulesets)
        for batch in database.batches(Scope()):
            if (records := self._records.get(batch.format)) is None:
                continue
            mastered = (
                mastering.collection(None, "mastered") in batch.context.collections
                or archived in batch.context.collections
            )
            for uri, text in zip(batch.uris, batch.contents()):
                own = uri.startswith(mastering.BASE)
                if own and (not uri.startswith(mastering.MERGED) or archived in batch.context.collections):
                    continue
                if uri not in selected and not (title in text if title else mastered):
                    continue
                document = jsontext.decode(text) if batch.format == "json" else xmltext.parse(text.encode())
                inside = entities.as_json(document)
                instance = entities.members(inside.get("instance"))
                found = entities.members(instance.get("info")).get("title")
                if title and found != title and uri not in selected:
                    continue
                if own:
                    self._merged[uri] = [merge["document-uri"] for merge in merged_from(inside)]
                    continue
                features = matchless
                if (
                    uri in selected
                    or not self._filter
                    or self._filter.test(model.Candidate(uri, batch.format, text, batch.context))
                ):
                    entity = instance.get(str(title or found)) or instance or document
                    try:
                        features = tuple([ruleset.rows(entity, document) for ruleset in self._rulesets])
                    except BadRecord as error:
                        self._errors[uri] = error.cause
                records[uri] = features

    def decide(self, database: Readable, selected: list[str]) -> dict[str, Any]:
        """By selected URI, for those that matched: what is to be done. A group's actions go with its first URI."""
        gc.disable()
        try:
            self._scan(database, wanted := set(selected))
            decisions: dict[str, Any] = {uri: {"error": cause} for uri, cause in self._errors.items()}
            for format, records in self._records.items():
                if records:
                    self._decide(database, format, sorted(records), wanted, decisions)
        finally:
            gc.enable()
        return decisions

    def _decide(
        self, database: Readable, format: Format, uris: list[str], wanted: set[str], decisions: dict[str, Any]
    ) -> None:
        linker = Linker(self._rulesets, self._options.thresholds, self._options.tuning.get("maxScan", 500))
        blocked = blocks(database)
        numbers = {uri: number for number, uri in enumerate(uris)} if blocked or self._merged else {}
        linker.merges.blocks = {numbers[uri]: own for uri, own in blocked.items() if uri in numbers}
        earlier = {
            merged: own
            for merged, members in sorted(self._merged.items())
            if (own := [numbers[u] for u in members if u in numbers])
        }
        for own in earlier.values():
            for number in own:
                linker.merges.join(own[0], number)
        linker.link(list(map(self._records[format].__getitem__, uris)))
        if linker.cut_short:
            self.notes.append(
                f"{linker.cut_short:,} records had more candidates than tuning.maxScan, and met only that many"
            )
        holders: dict[int, list[str]] = {}
        for merged, own in earlier.items():
            holders.setdefault(linker.merges.root(own[0]), []).append(merged)
        names: dict[int, str] = {}

        def assign(members: list[str], target: str, details: dict[str, Any]) -> None:
            if chosen := [uri for uri in members if uri in wanted]:
                decisions.setdefault(chosen[0], {}).setdefault("actions", {})[target] = details

        for root, group in linker.merges.members().items():
            members, held = [uris[number] for number in group], holders.get(root, [])
            if not wanted.isdisjoint(members + held):
                names[root] = held[0] if held else f"{mastering.MERGED}{mastering.md5(members, '##')}.{format}"
                label = next((linker.labels[number] for number in group if number in linker.labels), "")
                assign(members + held, names[root], {"action": "merge", "threshold": label, "uris": members + held[1:]})
                for uri in members + held:
                    decisions.setdefault(uri, {})["taken"] = True
            elif held:
                names[root] = held[0]
        notified = _notifications(database) if linker.notifications else {}
        for label, groups in linker.notifications.items():
            for group in groups.members().values():
                members = [uris[number] for number in group]
                named = sorted({names.get(linker.merges.root(number), uris[number]) for number in group})
                known = next((notified[label, uri] for uri in named + members if (label, uri) in notified), None)
                target = known or f"{mastering.NOTIFICATIONS}{mastering.md5([label, *named], '|')}.xml"
                if len(named) > 1:
                    assign(members, target, {"action": "notify", "threshold": label, "uris": named})
        for pair, (threshold, score) in sorted(linker.custom.items()):
            for own_uri, other in ((uris[pair[0]], uris[pair[1]]), (uris[pair[1]], uris[pair[0]])):
                if own_uri in wanted and "taken" not in (decision := decisions.setdefault(own_uri, {})):
                    actions = decision.setdefault("actions", {}).setdefault(
                        own_uri, {"action": "customActions", "actions": []}
                    )
                    module = {"at": threshold.action_module_path, "function": threshold.action_module_function}
                    actions["actions"].append(
                        module | {"threshold": threshold.threshold_name, "uri": other, "score": score}
                    )


def _notifications(database: Readable) -> dict[tuple[str, str], str]:
    roots = (
        (document.uri, document.value) for document in database.documents(Scope(prefixes=[mastering.NOTIFICATIONS]))
    )
    return {
        (root.findtext("{*}threshold-label"), item.text): uri
        for uri, root in roots
        for item in root.iter("{*}document-uri")
    }


def pending(step: Step, target: Readable) -> tuple[list[str], set[str]]:
    """The step's summaries that are not merged yet, and the URIs that they name."""
    summaries, named = [], set[str]()
    for document in target.documents(Scope(prefixes=[mastering.SUMMARY_FOLDER])):
        made_by = [document.context.metadata.get(key) for key in ("datahubCreatedInFlow", "datahubCreatedByStep")]
        if made_by == [step.flow, step.name] and (summary := entities.members(document.value).get("matchSummary")):
            summaries.append(document.uri)
            for uri in summary["URIsToProcess"]:
                named.update(summary["actionDetails"].get(uri, {}).get("uris") or [uri])
    return summaries, named


def as_batches(selected: list[str], decisions: dict[str, Any]) -> Iterator[Batch]:
    context = Context()
    for start in range(0, len(selected), 1000):
        uris = selected[start : start + 1000]
        bodies = [jsontext.encode_bytes(decisions[uri]) if uri in decisions else b"{}" for uri in uris]
        yield Batch("json", uris, bodies, range(len(uris)), context, shape="encoded")


def make(step: Step, setting: Setting) -> CustomStep:
    Matcher(step, setting)
    for threshold in options.matching(step).thresholds:
        if threshold.action == "custom":
            custom_action(threshold.action_module_path, threshold.action_module_function, setting)
    entity = step.option("targetEntityType", str, "")
    context = {"collections": [SUMMARIES, *[f"{SUMMARIES}-{entity}"] * bool(entity)]}

    def summarize(contents: list[Content], _: object) -> Content:
        single: list[str] = []
        details: dict[str, Any] = {}
        for content in contents:
            decision = content.value if content._body != b"{}" else {}
            if "error" in decision:
                raise BadRecord(decision["error"], "correct the document or the rule")
            details |= decision.get("actions", {})
            single += [content.uri] * ("taken" not in decision)
        summary = {"URIsToProcess": list(dict.fromkeys([*single, *details])), "actionDetails": details}
        name = derived_uuid(f"{step.flow} {step.id} {contents[0].uri}".encode())
        return Content(f"{mastering.SUMMARY_FOLDER}{name}.json", {"matchSummary": summary}, context)

    return CustomStep(step, summarize, True, False, step.source)


def custom_action(path: str | None, function: str | None, setting: Setting) -> Any:
    file = module_file(setting.project, path or "")
    return modules.load(file, setting.project, function or "main", "a custom action", "uri, matches, options")
