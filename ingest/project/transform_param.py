"""MLCP's `-transform_param` as Data Hub's flow transform reads it."""

import json
import re
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from ingest.errors import UsageError, choices
from ingest.project.artifacts import parse_options
from ingest.project.definitions import DEFAULT_FLOW

_KEYS = ("flow-name", "step", "steps", "job-id", "options", "sourceName", "sourceType")


class FlowCall(Struct):
    flow: str
    steps: list[str]
    single: bool
    """`step=N`: the output goes to the command's own database."""
    job_id: str | None
    options: dict[str, Any]


def is_flow_transform(module: str) -> bool:
    return bool(re.search(r"(^|/)data-hub/\d+/transforms/mlcp-flow-transform\.\w+$", module))


def parse(text: str) -> FlowCall:
    options: dict[str, Any] = {}
    if found := re.search(r"(?:^|,)\s*options\s*=\s*(?=\{)", text):
        try:
            end = json.JSONDecoder().raw_decode(text, found.end())[1]
        except json.JSONDecodeError:
            end = len(text)
        options = parse_options(text[found.end() : end], "options in --transform-param")
        text = text[: found.start()] + text[end:]
    values = {}
    for pair in filter(str.strip, text.split(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals or key == "options":
            fix = 'write "flow-name=NAME,steps=1;2,options={...}"; steps are separated by semicolons'
            raise UsageError(f"{pair!r} in --transform-param cannot be read", fix)
        if key not in _KEYS:
            raise UsageError(f"unknown key {key!r} in --transform-param", choices(key, _KEYS))
        values[key] = value
    options |= {key: values[key] for key in ("sourceName", "sourceType") if key in values}
    steps = [step.strip() for step in values.get("steps", "").split(";") if step.strip()]
    flow = unquote(values.get("flow-name") or DEFAULT_FLOW)
    return FlowCall(flow, steps or [unquote(values.get("step") or "1")], not steps, values.get("job-id"), options)
