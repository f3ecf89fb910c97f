"""The text around an instance in Data Hub's envelope."""

from typing import Any

from ingest import jsontext
from ingest.markup import with_namespace
from ingest.project.flows import Step
from ingest.steps import Setting
from ingest.steps.convert import json_to_xml

NAMESPACE = "http://marklogic.com/entity-services"
NO_NAMESPACE = ' xmlns=""'


def headers(step: Step, setting: Setting) -> dict[str, Any]:
    stand_ins = {"currentDateTime": setting.started, "currentUser": setting.user}
    given = step.option("headers", dict[str, Any], dict[str, Any]())
    found = {key: stand_ins.get(value, value) if isinstance(value, str) else value for key, value in given.items()}
    source = {f"datahubSource{key}": step.options.get(f"source{key}") for key in ("Name", "Type")}
    if source := {key: value for key, value in source.items() if value}:
        sources = found.get("sources") or []
        found["sources"] = [*(sources if isinstance(sources, list) else [sources]), source]
    return found


def frame(format: str, headers: dict[str, Any]) -> tuple[str, str]:
    if format == "json":
        return f'{{"envelope":{{"headers":{jsontext.encode(headers)},"triples":[],"instance":', ',"attachments":null}}'
    head = f'<envelope xmlns="{NAMESPACE}"><headers>{json_to_xml(headers, NO_NAMESPACE)}</headers><triples/><instance>'
    return head, "</instance><attachments/></envelope>"


def keep_namespace(xml: str) -> str:
    """Inside the envelope, an element with no namespace would take the envelope's."""
    return with_namespace(xml, "")
