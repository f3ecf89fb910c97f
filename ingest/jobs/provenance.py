"""Provenance as PROV-XML documents, one for each output of a step, derived from trails."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from ingest import jsontext
from ingest.jobs.history import Trail
from ingest.jobs.job import Job, Tally
from ingest.jobs.trail import Leg
from ingest.markup import attribute, escape

PREFIX = "/provenance/"
COLLECTIONS = ["http://marklogic.com/provenance-services/record"]
_NAMESPACES = {
    "prov": "http://www.w3.org/ns/prov#",
    "ps": "http://marklogic.com/provenance-services",
    "dhf": "http://marklogic.com/dhf",
}


def outputs(job: Job, trail: Trail, leg: Leg) -> Iterator[tuple[int, str, list[str]]]:
    """The place and URI of each output that was written or passed on, and the URIs that it was made from."""
    order = [tally.name for tally in job.tallies]
    own = order.index(job.tally(leg.step).name)
    failed = {reject.place for reject in trail.failures if reject.step not in order[own + 1 :]}
    inputs: dict[int, list[str]] = {}
    for place, uri in leg.inputs:
        inputs.setdefault(place, []).append(uri)
    for place, uri in leg.outputs:
        if place not in failed and (stated := leg.provenance.get(uri)) is not False:
            given = inputs.get(place, [])
            yield place, uri, list(stated) if isinstance(stated, dict) else [uri] if uri in given else given


def documents(job: Job, trail: Trail) -> Iterator[tuple[str, Callable[[], str]]]:
    for position, leg in enumerate(trail.legs):
        if (tally := job.tally(leg.step)).provenance != "off":
            for index, (_, uri, sources) in enumerate(outputs(job, trail, leg)):
                fine = leg.provenance.get(uri) if tally.provenance == "fine" else None
                name = f"{trail.number:08x}-{position:03x}-{index:06x}"
                yield f"{PREFIX}{name}.xml", functools.partial(_content, job, tally, trail, name, uri, sources, fine)


def _entity(id: str, types: list[str], **attributes: Any) -> str:
    inside = "".join(f"<prov:type>{name}</prov:type>" for name in types)
    inside += "".join(f"<dhf:{key}>{escape(str(value))}</dhf:{key}>" for key, value in attributes.items())
    return f"<prov:entity prov:id={attribute(id)}>{inside}</prov:entity>"


def _relation(name: str, **ends: str) -> str:
    return (
        f"<prov:{name}>{''.join(f'<prov:{end} prov:ref={attribute(id)}/>' for end, id in ends.items())}</prov:{name}>"
    )


def _content(job: Job, tally: Tally, trail: Trail, name: str, uri: str, sources: list[str], fine: Any) -> str:
    flow, kind, ingested = job.request.flow or "", tally.type.capitalize(), tally.type == "ingestion"
    id = f"{job.id}{flow}{tally.type}{uri}_{name}"
    types = ["ps:Flow", "ps:Entity", "dhf:Entity", f"dhf:{kind}Step", f"dhf:{kind}StepEntity"]
    types += ["dhf:DocCreated" if ingested else "dhf:DocUpdated", *["dhf:AlteredEntity"] * isinstance(fine, dict)]
    parts = [_entity(id, types, location=uri, dateTime=trail.written, database=tally.database)]
    parts.append(_relation("wasAttributedTo", entity=id, agent=job.user))
    parts.append(_relation("wasGeneratedBy", entity=id, activity=job.id))
    for agent in dict.fromkeys([flow, tally.name, tally.step.get("stepDefinitionName") or tally.name]):
        parts.append(_relation("wasAssociatedWith", activity=job.id, agent=agent))
    parts += [_relation("wasDerivedFrom", generatedEntity=id, usedEntity=source) for source in sources]
    if not ingested:
        parts.append(_relation("wasInfluencedBy", influencee=id, influencer=tally.name))
    for source, properties in fine.items() if isinstance(fine, dict) else ():
        parts.append(_entity(source, ["dhf:Entity"], location=source))
        for origin, fact in properties.items() if isinstance(properties, dict) else ():
            destination, value = (
                (fact.get("destination"), fact.get("value")) if isinstance(fact, dict) else (fact, None)
            )
            used, made, text = f"{source}#{origin}", f"{id}#{destination}", jsontext.encode(value)
            parts.append(_entity(used, ["dhf:EntityProperty"], location=source, property=origin, value=text))
            parts.append(_entity(made, ["dhf:AlteredEntityProperty"], location=uri, property=destination, value=text))
            parts.append(_relation("wasDerivedFrom", generatedEntity=made, usedEntity=used))
    declarations = "".join(f' xmlns:{prefix}="{namespace}"' for prefix, namespace in _NAMESPACES.items())
    return f"<prov:document{declarations}>{''.join(parts)}</prov:document>"
