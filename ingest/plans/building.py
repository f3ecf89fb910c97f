"""Builds a plan: each target in order, unless all that it is made from is unchanged."""

import contextlib
import os
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import xxhash
from msgspec import Struct, structs

from ingest import api, exporting, jsontext
from ingest.engine.observer import Observer
from ingest.engine.pool import Pool
from ingest.engine.stage import fingerprint
from ingest.errors import IngestError, UsageError
from ingest.jobs.history import History
from ingest.jobs.job import masked, now
from ingest.plans import files, metrics, parameters, records, targets
from ingest.plans.hooks import Hooks
from ingest.plans.metrics import Gauge
from ingest.plans.records import Built, Outcome, Run
from ingest.plans.targets import Target
from ingest.plans.templates import Environ, names_in, render, secrets_of, text_of
from ingest.project.artifacts import Project
from ingest.readers.options import Reading
from ingest.readers.walk import Walk, expand
from ingest.stores.hub import Hub

T = TypeVar("T")
GOOD = ("SUCCESS", "SKIPPED", "DIRTY")


class Switches(Struct):
    force: bool = False
    dry_run: bool = False
    keep_going: bool = False


def _contents(paths: Sequence[str], hub: Hub) -> str:
    walk, digest = Walk([], hub.path, Reading()), xxhash.xxh3_128()
    walk.roots = [root for path in paths for root in expand(path)]
    for path in walk.files():
        digest.update(os.fsencode(path) + b"\0")
        with contextlib.suppress(OSError):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    while block := file.read(1 << 20):
                        digest.update(block)
    return digest.hexdigest()


class Builder:
    def __init__(self, root: str, name: str, hub: Hub, switches: Switches, observer: Observer) -> None:
        self._project, self._hub, self._switches, self._observer = Project(root), hub, switches, observer
        self._plan = files.load(self._project.root, name)
        self._settings = metrics.settings_of(self._project.root)
        self._unchecked: list[Target] = []
        self._hooks = Hooks(self._plan, self._say)

    def _say(self, text: str) -> None:
        self._observer.note(None, text)

    def _history(self, use: Callable[[History], T], otherwise: T) -> T:
        """Open only for a moment, since workers may be forked in between."""
        if not self._hub.exists:
            return otherwise
        with contextlib.closing(History(self._hub)) as history:
            return use(history)

    def prepare(self, values: dict[str, Any]) -> tuple[dict[str, Any], list[Target]]:
        plan = self._plan
        variables: dict[str, Any] = {
            "plan": plan.name,
            "job": plan.name,
            "project": self._settings.name,
            "namespace": self._settings.namespace,
        }
        variables = variables | {"force": self._switches.force, "env": (environ := Environ())} | values
        for key, value in plan.environment.items() if isinstance(plan.environment, dict) else ():
            variables[key] = render(value, variables, plan.file)
        order = targets.in_order(render(plan.targets, variables, plan.file), self._project, self._hub, plan.file)
        for target in order:
            own = plan.targets[target.name]
            used = names_in([own.get(key) for key in ("options", "transform_param", "transform-param")])
            request, text = target.request, repr(target.spec)
            request.secrets = [secret for secret in secrets_of(environ) if secret in text]
            request.plan, request.private = plan.name, bool(used - values.keys() or request.secrets)
        return variables, order

    def build(self, arguments: Sequence[str]) -> Iterator[Run]:
        """A run for each set of parameter values. All are checked before the first begins."""
        instances = parameters.instances(self._plan.parameters, arguments)
        for values, (variables, order) in [(values, self.prepare(values)) for values in instances]:
            run = Run(self._plan.name, {name: text_of(value) for name, value in values.items()}, now())
            self._unchecked = order
            self._build_one(run, variables, order)
            yield run
            if run.status == "FAILED" and not self._switches.keep_going:
                return

    def _fire(self, who: str, status: str, variables: dict[str, Any]) -> None:
        if not self._switches.dry_run:
            self._hooks.fire(who, status, variables)

    def _build_one(self, run: Run, variables: dict[str, Any], order: list[Target]) -> None:
        started, own = time.monotonic(), variables | {"category": "job", "kind": "job", "name": run.plan}
        self._fire("job", "RUNNING", own)
        tokens: dict[str, str] = {}
        for target in order:
            failed = any(outcome.status == "FAILED" for outcome in run.targets)
            if target.after - tokens.keys() or (failed and not self._switches.keep_going):
                run.targets.append(Outcome(target.name, target.kind, "NOT_RUN"))
                continue
            about = variables | {"category": "target", "kind": target.kind, "name": target.name, "target": target.name}
            self._fire("target", "RUNNING", about)
            run.targets.append(self._build_target(target, run, tokens))
            self._fire("target", run.targets[-1].status, about)
        statuses = {outcome.status for outcome in run.targets}
        run.status = next(
            (s for s in ("FAILED", "SUCCESS_WITH_ERRORS", "DIRTY", "SUCCESS") if s in statuses), "SKIPPED"
        )
        run.seconds = time.monotonic() - started
        if not self._switches.dry_run:
            self._hub.create()
            self._history(lambda history: records.add_run(history, run), None)
            self._fire("job", run.status, own)
            if run.status != "SKIPPED":
                self._publish(run, variables | {"status": run.status})

    def _fingerprint(self, target: Target, tokens: dict[str, str]) -> str:
        """Databases count as changed by what was done to them outside this plan; inside it, by the targets before."""
        paths = target.request.paths or [dataset.name for dataset in target.reads if not dataset.database]
        read, written = ({dataset.database or "" for dataset in side} for side in (target.reads, target.writes))
        edits = self._history(History.edits, list[tuple[str, str, int]]())
        others = [
            edit for edit in edits if edit[1] != self._plan.name and edit[0] in (read if edit[1] else read | written)
        ]
        code = [fingerprint(stage, target.request) for stage in target.stages]
        parts = [
            target.spec,
            code,
            _contents(paths, self._hub),
            [tokens[name] for name in sorted(target.after)],
            others,
        ]
        return xxhash.xxh3_128_hexdigest(jsontext.dump(parts))

    def _build_target(self, target: Target, run: Run, tokens: dict[str, str]) -> Outcome:
        started, outcome = time.monotonic(), Outcome(target.name, target.kind, "SKIPPED")
        key = jsontext.encode([run.plan, target.name, run.parameters])
        last = self._history(lambda history: records.built(history, key), Built())
        built = Built(self._fingerprint(target, tokens), os.urandom(8).hex())
        folders = [dataset.name for dataset in target.writes if not dataset.database]
        intact = (
            _contents(folders, self._hub) == last.output
            if folders
            else all(self._hub.has(d.database or "") for d in target.writes)
        )
        if built.fingerprint == last.fingerprint and intact and not self._switches.force:
            tokens[target.name] = last.token
            return outcome
        outcome.status = "DIRTY"
        self._check_code()
        if not self._switches.dry_run:
            # Until it succeeds, what it leaves behind is not what the last build made.
            self._history(lambda history: records.save_built(history, key, Built()), None)
            try:
                self._export(target, outcome) if folders else self._submit(target, outcome)
            except (IngestError, OSError) as error:
                fix = getattr(error, "fix", None)
                outcome.status, outcome.error = (
                    "FAILED",
                    masked(f"{error}; {fix}" if fix else str(error), target.request.secrets),
                )
            built.fingerprint *= outcome.status == "SUCCESS"
            built.output = _contents(folders, self._hub) if folders else ""
            self._history(lambda history: records.save_built(history, key, built), None)
        if outcome.status != "FAILED":
            tokens[target.name] = built.token
        outcome.seconds = time.monotonic() - started
        return outcome

    def _check_code(self) -> None:
        """Every target's, before the first is built. A run with nothing to do is spared that."""
        if stages := [stage for target in self._unchecked for stage in target.stages if stage.steps]:
            with Pool(int(any(stage.runs_modules for stage in stages))) as pool:
                for number, stage in enumerate(stages):
                    pool.check(structs.replace(stage, id=str(number)))
        self._unchecked = []

    def _submit(self, target: Target, outcome: Outcome) -> None:
        summary = api.submit(target.request, self._hub, self._observer)
        outcome.job, outcome.records = summary.job.id, summary.counts.loaded
        outcome.status = {"finished": "SUCCESS", "finished_with_errors": "SUCCESS_WITH_ERRORS"}.get(
            summary.job.status, "FAILED"
        )
        outcome.error = (
            f"{summary.counts.rejected:,} rejected; see `ingest rejects {outcome.job}`"
            if summary.counts.rejected
            else None
        )

    def _export(self, target: Target, outcome: Outcome) -> None:
        """It replaces an earlier export only if that is still just as a plan wrote it."""
        folder, chosen = target.writes[0].name, target.request.selection
        if chosen is None:
            return
        key = jsontext.encode(["export", folder])
        if os.path.isdir(folder) and self._history(lambda h: records.built(h, key), Built()).output == _listing(folder):
            shutil.rmtree(folder)
        query = chosen.as_query()
        with api.database(chosen.database, hub=chosen.hub) as database, database.store.unchanging():
            export = exporting.Export(database.name, lambda: query.batches(database.store), folder, sys.stdout.buffer)
            exporting.run(export, target.spec["format"])
        self._hub.create()
        self._history(lambda history: records.save_built(history, key, Built(output=_listing(folder))), None)
        outcome.status, outcome.records = "SUCCESS_WITH_ERRORS" if export.failed else "SUCCESS", export.exported
        outcome.error = export.messages[0] if export.failed else None

    def _publish(self, run: Run, variables: dict[str, Any]) -> None:
        common = {"namespace": self._settings.namespace, "project": str(self._settings.name)}
        gauges = [
            Gauge(
                "job_runtime", common | {"category": "job", "kind": "job", "name": run.plan}, round(run.seconds * 1000)
            )
        ]
        for outcome in (outcome for outcome in run.targets if outcome.status not in ("SKIPPED", "NOT_RUN")):
            labels = common | {"category": "target", "kind": outcome.kind, "name": outcome.name}
            gauges += [
                Gauge("target_runtime", labels, round(outcome.seconds * 1000)),
                Gauge("target_records", labels, outcome.records),
            ]
        for sink in self._settings.metrics:
            try:
                shown = metrics.on_board(gauges, self._plan.metrics, variables, self._plan.file)
                metrics.publish(shown, sink, self._project.root, variables, self._say)
            except (UsageError, ValueError, re.error) as error:
                self._say(f"metrics were not published: {error}")


def _listing(folder: str) -> str:
    """Of every file, hidden ones too."""
    paths = sorted(os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return xxhash.xxh3_128_hexdigest(
        repr([(path, os.lstat(path).st_size, os.lstat(path).st_mtime_ns) for path in paths]).encode()
    )
