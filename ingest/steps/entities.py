"""Entity instances in envelopes, in JSON and XML: what mapping writes, and matching and merging read."""

import os
from typing import Any

from ingest import xmltext
from ingest.errors import BadRecord, UsageError
from ingest.markup import attribute, check_characters
from ingest.project.artifacts import DATA_FOLDER, read_json
from ingest.project.entities import Model, title_of
from ingest.project.flows import Step
from ingest.steps import Setting, access
from ingest.steps.collector import Xml
from ingest.steps.convert import element_name, json_to_xml, xml_to_json
from ingest.steps.envelope import NAMESPACE, NO_NAMESPACE
from ingest.stores import Scope


def model_of(step: Step) -> Model | None:
    return step.models.get(title_of(step.option("targetEntityType", str, "")))


def part(envelope: xmltext.Element, name: str) -> xmltext.Element | None:
    return envelope.find("{*}" + name) if xmltext.local_name(envelope.tag) == "envelope" else None


def children(envelope: xmltext.Element, name: str) -> list[xmltext.Element]:
    found = part(envelope, name)
    return [] if found is None else list(found.iterchildren("*"))


def as_json(value: Any) -> dict[str, Any]:
    """The inside of an envelope of either format, as JSON has it. Empty if the value is no envelope."""
    if isinstance(value, xmltext.Element):
        for element in value.iterfind(".//*[@datatype='array']"):
            del element.attrib["datatype"]
        value = xml_to_json(value)
    inside = value.get("envelope") if isinstance(value, dict) else None
    return inside if isinstance(inside, dict) else {}


def members(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _instance_xml(model: Model, name: str, instance: dict[str, Any]) -> str:
    definition = model.definitions[name]
    prefix = (
        f"{element_name(definition.namespace_prefix)}:" if definition.namespace and definition.namespace_prefix else ""
    )
    declared = f" xmlns{':' + prefix[:-1] if prefix else ''}={attribute(definition.namespace or '')}"
    parts = []
    for key, value in instance.items():
        known, tag = definition.properties.get(key), prefix + element_name(key)
        marked = ' datatype="array"' if known and known.datatype == "array" else ""
        for item in as_list(value):
            nested = members(item).get(known.structure) if known and known.structure else None
            inside = (
                _instance_xml(model, known.structure, nested)
                if known and known.structure and isinstance(nested, dict)
                else json_to_xml(item)
            )
            parts.append(f"<{tag}{marked}>{inside}</{tag}>")
    tag = prefix + element_name(name)
    return f"<{tag}{declared}{NO_NAMESPACE * bool(prefix)}>{''.join(parts)}</{tag}>"


def xml_envelope(model: Model | None, title: str, info: Any, instance: dict[str, Any], *parts: str) -> Xml:
    """`parts` are the markup inside headers, triples and, if there are any, attachments."""
    headers, triples, *attachments = parts
    about = json_to_xml({key: value for key in ("baseUri", "title", "version") if (value := members(info).get(key))})
    body = _instance_xml(model, title, instance) if model else json_to_xml({title: instance}, NO_NAMESPACE)
    attached = "".join(f"<attachments>{text}</attachments>" for text in attachments)
    inside = f"<headers>{headers}</headers><triples>{triples}</triples><instance><info>{about}</info>{body}</instance>"
    return Xml(check_characters(f'<envelope xmlns="{NAMESPACE}">{inside}{attached}</envelope>'))


def supporting_document(uri: str, step: Step, setting: Setting) -> Any:
    """A lookup table or thesaurus: from the step's source database, or from where projects ship their data."""
    if access.current.open and (found := next(access.current.open(step.source).documents(Scope(uris=[uri])), None)):
        return found.value
    for folder in (DATA_FOLDER, "transforms"):
        path = os.path.join(setting.project, folder, uri.lstrip("/"))
        if ".." not in uri.split("/") and os.path.isfile(path):
            if path.endswith(".json"):
                return read_json(path)
            with open(path, "rb") as file:
                return xmltext.parse(file.read())
    raise BadRecord(
        f"there is no document {uri} in {step.source}", f"import it, or save it as transforms/{uri.lstrip('/')}"
    )


def invalid(step: Step, cause: str, fix: str | None) -> UsageError:
    return UsageError(f"step {step.name!r}: {cause}", fix, step.file)
