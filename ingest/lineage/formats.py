"""The graph for DataHub, OpenLineage and Mermaid."""

import datetime
import re
import uuid
from collections.abc import Iterator
from typing import Any

import msgspec

from ingest import jsontext
from ingest.jobs.job import Job
from ingest.lineage.graph import Graph, Node, steps_of

_PRODUCER = "urn:ingest"
_SPEC = "https://openlineage.io/spec/"


def _part(text: str) -> str:
    return re.sub("[,()\u241f]", lambda m: "".join(f"%{byte:02X}" for byte in m[0].encode()), text)


def _urn(node: Node) -> str:
    if node.kind == "dataset":
        platform = "file" if node.type == "file" else "ingest"
        return f"urn:li:dataset:(urn:li:dataPlatform:{platform},{_part(node.name)},PROD)"
    flow = f"urn:li:dataFlow:(ingest,{_part(node.flow)},local)"
    return flow if node.kind == "flow" else f"urn:li:dataJob:({flow},{_part(node.name)})"


def _milliseconds(time: str) -> int:
    return round(datetime.datetime.fromisoformat(time).timestamp() * 1000)


def _run_id(job: Job, step: Node) -> uuid.UUID:
    return uuid.uuid5(uuid.NAMESPACE_URL, f"{_PRODUCER}:{job.token}:{step.id}")


def _failed(job: Job, entered: int, failed: int) -> bool:
    return bool(failed) or (not job.complete and not entered) or job.status in ("failed", "canceled")


def _aspects(graph: Graph, jobs: list[Job]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    def urns(ids: list[str]) -> list[str]:
        return [_urn(graph.nodes[id]) for id in ids if id in graph.nodes]

    for node in graph.nodes.values():
        urn, about = _urn(node), {"name": node.name} | ({"description": node.description} if node.description else {})
        if node.kind == "flow":
            yield urn, "dataFlowInfo", about
        elif node.kind == "step":
            yield (
                urn,
                "dataJobInfo",
                about | {"type": {"string": node.type}, "flowUrn": _urn(Node("", "flow", "", flow=node.flow))},
            )
            yield urn, "dataJobInputOutput", {"inputDatasets": urns(node.inputs), "outputDatasets": urns(node.outputs)}
        else:
            yield urn, "datasetProperties", about
            sources = {
                id: None for step in graph.of("step") if node.id in step.outputs for id in step.inputs if id != node.id
            }
            if upstreams := urns(list(sources)):
                yield (
                    urn,
                    "upstreamLineage",
                    {"upstreams": [{"dataset": name, "type": "TRANSFORMED"} for name in upstreams]},
                )
        if node.owners:
            owners = (name if name.startswith("urn:li:") else f"urn:li:corpuser:{_part(name)}" for name in node.owners)
            yield urn, "ownership", {"owners": [{"owner": owner, "type": "TECHNICAL_OWNER"} for owner in owners]}
    for job in jobs:
        for step, entered, failed in steps_of(job, graph):
            urn, started = f"urn:li:dataProcessInstance:{_run_id(job, step).hex}", _milliseconds(job.started)
            created = {"time": started, "actor": f"urn:li:corpuser:{_part(job.user)}"}
            kind = "BATCH_SCHEDULED" if job.request.plan else "BATCH_AD_HOC"
            yield urn, "dataProcessInstanceProperties", {"name": job.id, "created": created, "type": kind}
            yield urn, "dataProcessInstanceRelationships", {"upstreamInstances": [], "parentTemplate": _urn(step)}
            yield urn, "dataProcessInstanceInput", {"inputs": urns(step.inputs)}
            yield urn, "dataProcessInstanceOutput", {"outputs": urns(step.outputs)}
            yield urn, "dataProcessInstanceRunEvent", {"timestampMillis": started, "status": "STARTED"}
            if job.ended:
                result = {
                    "type": "FAILURE" if _failed(job, entered, failed) else "SUCCESS",
                    "nativeResultType": job.status,
                }
                ended = {
                    "timestampMillis": _milliseconds(job.ended),
                    "durationMillis": _milliseconds(job.ended) - started,
                }
                yield urn, "dataProcessInstanceRunEvent", ended | {"status": "COMPLETE", "result": result}


def datahub(graph: Graph, jobs: list[Job]) -> str:
    proposals = [
        {
            "entityType": urn.split(":")[2],
            "entityUrn": urn,
            "changeType": "UPSERT",
            "aspectName": name,
            "aspect": {"json": aspect},
        }
        for urn, name, aspect in _aspects(graph, jobs)
    ]
    return msgspec.json.format(jsontext.encode(proposals)) + "\n"


def openlineage(graph: Graph, jobs: list[Job]) -> str:
    """A run event a line."""

    def datasets(ids: list[str]) -> list[dict[str, Any]]:
        nodes = (graph.nodes[id] for id in ids if id in graph.nodes)
        return [{"namespace": "file" if node.type == "file" else "ingest", "name": node.name} for node in nodes]

    events = []
    for job in reversed(jobs):
        for step, entered, failed in steps_of(job, graph):
            common = {
                "producer": _PRODUCER,
                "schemaURL": f"{_SPEC}2-0-2/OpenLineage.json#/$defs/RunEvent",
                "run": {"runId": str(_run_id(job, step))},
                "job": {"namespace": "ingest", "name": f"{step.flow}.{step.name}"},
                "inputs": datasets(step.inputs),
                "outputs": datasets(step.outputs),
            }
            events.append({"eventType": "START", "eventTime": job.started} | common)
            if job.ended:
                end = "ABORT" if job.status == "canceled" else "FAIL" if _failed(job, entered, failed) else "COMPLETE"
                events.append({"eventType": end, "eventTime": job.ended} | common)
    return "".join(jsontext.encode(event) + "\n" for event in events)


def mermaid(graph: Graph, jobs: list[Job]) -> str:
    def label(text: str) -> str:
        return '"' + re.sub(r"[^\w ./-]", lambda m: f"#{ord(m[0])};", text) + '"'

    ids = {id: f"n{number}" for number, id in enumerate(graph.nodes)}
    lines = ["flowchart LR", *(f"  {ids[node.id]}[({label(node.name)})]" for node in graph.of("dataset"))]
    for number, flow in enumerate(dict.fromkeys(step.flow for step in graph.of("step"))):
        steps = (f"    {ids[step.id]}[{label(step.name)}]" for step in graph.of("step") if step.flow == flow)
        lines += [f"  subgraph f{number}[{label(flow)}]", *steps, "  end"]
    return "\n".join([*lines, *(f"  {ids[start]} --> {ids[end]}" for start, end in graph.edges()), ""])
