"""The text around an instance in Data Hub's envelope."""

import re
from typing import Any

from ingest import jsontext
from ingest.project.flows import Step
from ingest.steps import Setting
from ingest.steps.convert import json_to_xml

NAMESPACE = "http://marklogic.com/entity-services"
NO_NAMESPACE = ' xmlns=""'
_ROOT = re.compile(r"""(?:<!--.*?-->|<\?.*?\?>)*+<[^\s/>]+(?P<rest>(?:\s[^\s=]+="[^"]*")*)""", re.DOTALL)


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
    root = _ROOT.match(xml)
    if not root or ' xmlns="' in root["rest"]:
        return xml
    return xml[: root.start("rest")] + NO_NAMESPACE + xml[root.start("rest") :]
