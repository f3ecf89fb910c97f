"""The project's flows and the hub's history as one graph."""

import os
from collections.abc import Iterable

from msgspec import Struct

from ingest.errors import UsageError, choices
from ingest.jobs.job import Job
from ingest.lineage.datasets import Dataset, step_inputs, step_outputs
from ingest.project.artifacts import Project
from ingest.project.flows import Flow, names

PLAIN = "import"
"""The flow of imports and copies that name none."""
_MAX_PATHS = 8


class Node(Struct):
    id: str
    kind: str
    name: str
    description: str = ""
    owners: list[str] = []
    flow: str = ""
    type: str = ""
    """A step's type; for a dataset, `file` or `collection`."""
    inputs: list[str] = []
    outputs: list[str] = []


class Graph(Struct):
    nodes: dict[str, Node] = {}
    problems: list[UsageError] = []

    def of(self, kind: str) -> list[Node]:
        return [node for node in self.nodes.values() if node.kind == kind]

    def edges(self) -> list[tuple[str, str]]:
        steps = self.of("step")
        found = [
            *((source, s.id) for s in steps for source in s.inputs),
            *((s.id, made) for s in steps for made in s.outputs),
        ]
        return [edge for edge in found if edge[0] in self.nodes and edge[1] in self.nodes]

    def search(self, text: str) -> list[Node]:
        return [
            n
            for n in self.nodes.values()
            if any(text.casefold() in part.casefold() for part in (n.name, n.description, *n.owners))
        ]

    def walk(self, name: str, upstream: bool) -> list[Node]:
        """The nodes of this name, and then all that they come from or lead to, nearest first."""
        queue = [
            node.id
            for node in self.nodes.values()
            if name in (node.id, node.name, node.name.partition(".")[2], node.flow)
        ]
        if not name or not queue:
            raise UsageError(
                f"there is no flow, step or dataset {name!r}", choices(name, (n.name for n in self.nodes.values()))
            )
        edges = [edge[::-1] if upstream else edge for edge in self.edges()]
        for id in queue:
            queue += dict.fromkeys(end for start, end in edges if start == id and end not in queue)
        return [self.nodes[id] for id in queue]


def step_id(flow: str | None, step: str) -> str:
    return f"step:{flow or PLAIN}/{step}"


def _plain_step(job: Job) -> str:
    return f"{'copy' if job.request.selection else PLAIN}-to-{'-'.join(job.databases)}"


class _Builder:
    def __init__(self, project: Project) -> None:
        self.project, self.graph = project, Graph()

    def link(self, ids: list[str], datasets: Iterable[Dataset]) -> None:
        for dataset in datasets:
            name = str(dataset).removeprefix(os.path.join(self.project.root, ""))
            node = Node(f"dataset:{name}", "dataset", name, type="collection" if dataset.database else "file")
            ids += [self.graph.nodes.setdefault(node.id, node).id] * (node.id not in ids)

    def add_flow(self, name: str) -> None:
        flow = Flow(self.project, name)
        owners = names(flow.get("owners", str | list[str], ""))
        self.graph.nodes[f"flow:{name}"] = Node(
            f"flow:{name}", "flow", name, flow.get("description", str, ""), owners, name
        )
        before: list[Dataset] = []
        for step in flow.steps(None, {}):
            own = names(step.option("owners", str | list[str], "")) or owners
            node = Node(step_id(name, step.name), "step", step.name, step.description, own, name, step.type)
            self.graph.nodes[node.id] = node
            selects = step.type == "ingestion" or step.options.get("sourceQuery")
            self.link(node.inputs, step_inputs(step, self.project.root) if selects else before)
            self.link(node.outputs, step_outputs(step))
            before = step_outputs(step) or before

    def add_job(self, job: Job) -> None:
        request, nodes = job.request, self.graph.nodes
        flow = request.flow or PLAIN
        tally = next((tally for tally in job.tallies if tally.type != "transform"), None)
        if request.kind != "import":
            return
        nodes.setdefault(f"flow:{flow}", Node(f"flow:{flow}", "flow", flow, flow=flow))
        name = tally.name if tally else _plain_step(job)
        if (id := step_id(flow, name)) not in nodes or not tally:
            node = nodes.setdefault(id, Node(id, "step", name, flow=flow, type=tally.type if tally else PLAIN))
            self.link(node.outputs, (Dataset(d, c) for d in job.databases for c in request.collections or [""]))
        sources = [
            Dataset(None, path if len(request.paths) <= _MAX_PATHS else os.path.dirname(path)) for path in request.paths
        ]
        if chosen := request.selection:
            sources = [Dataset(chosen.database, collection) for collection in chosen.collections or [""]]
        # A nightly file would otherwise add a node a night.
        self.link(
            nodes[id].inputs,
            sources
            if len(nodes[id].inputs) < _MAX_PATHS
            else (Dataset(s.database, os.path.dirname(s.name)) for s in sources if not s.database),
        )


def build(project: Project, jobs: Iterable[Job]) -> Graph:
    builder = _Builder(project)
    for artifact in project.all("flow"):
        try:
            builder.add_flow(artifact.name)
        except UsageError as error:
            builder.graph.problems.append(error)
    for job in jobs:
        builder.add_job(job)
    builder.graph.problems += project.broken
    return builder.graph


def steps_of(job: Job, graph: Graph) -> list[tuple[Node, int, int]]:
    """The graph's steps that a job ran, each with how many items went in and how many failed."""
    found = [
        (step_id(job.request.flow, t.name), t.entered, t.failed) for t in job.tallies if t.started or not t.selects
    ]
    found += [] if job.request.flow else [(step_id(None, _plain_step(job)), job.counts.read, job.counts.rejected)]
    return [(graph.nodes[id], entered, failed) for id, entered, failed in found if id in graph.nodes]
