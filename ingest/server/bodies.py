"""The bodies of requests to documents and run requests."""

from typing import Any

import msgspec

from ingest import jsontext, xmltext
from ingest.errors import BadRecord, UsageError
from ingest.jobs.job import Request
from ingest.model import Batch, Context, Format, Permission, batch_of
from ingest.project.artifacts import parse_options
from ingest.project.flows import names, parse_permissions
from ingest.readers.uris import check_uri


class _Context(msgspec.Struct):
    collections: list[str] | str = []
    metadata: dict[str, Any] = {}
    permissions: list[Permission] | str = []
    quality: int = 0


class _Content(msgspec.Struct):
    uri: str
    value: msgspec.Raw = msgspec.Raw(b"null")
    context: _Context | None = None


class _Input(msgspec.Struct):
    flowName: str
    content: list[_Content] | _Content
    steps: list[str | int] | str | int | None = None
    jobId: str | None = None
    options: dict[str, Any] | None = None


_decode = msgspec.json.Decoder(_Input, float_hook=jsontext.number).decode


def _text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadRecord("the body is not UTF-8", "send it as UTF-8") from None


def document(uri: str, format: Format, data: bytes, context: Context) -> Batch:
    check_uri(uri)
    if abs(context.quality) >= 1 << 31:
        raise BadRecord("the quality is out of range")
    body: Any = data
    if format != "binary":
        body = _text(data)
    if format == "json":
        body = jsontext.check(body.strip().encode()).decode()
    elif format == "xml":
        body = xmltext.serialize(xmltext.parse(body.encode()))
    return batch_of(format, uri, body, context)


def json_input(data: bytes) -> tuple[Request, list[Batch]]:
    try:
        given = _decode(jsontext.check(_text(data).encode()))
    except msgspec.ValidationError as error:
        raise UsageError(f"the request is invalid: {error}", "send flowName, and content with a uri") from None
    batches = []
    for content in given.content if isinstance(given.content, list) else [given.content]:
        stated = content.context or _Context()
        permissions = (
            parse_permissions(stated.permissions) if isinstance(stated.permissions, str) else stated.permissions
        )
        context = Context(names(stated.collections), stated.metadata, permissions, stated.quality)
        batches.append(document(content.uri, "json", bytes(content.value), context))
    steps = given.steps if isinstance(given.steps, list) else str(given.steps or "").split(",")
    return _request(given.flowName, list(map(str, steps)), given.jobId, given.options or {}, batches)


def xml_input(data: bytes) -> tuple[Request, list[Batch]]:
    root = xmltext.parse(_text(data).encode())
    batches = []
    for content in root.iterchildren("content"):
        uri, value = (content.findtext("uri") or "").strip(), content.find("value")
        elements = [] if value is None else list(value.iterchildren("*"))
        if len(elements) > 1:
            raise BadRecord(f"the value of {uri} has more than one root element", "wrap them in one")
        if value is None:
            batches.append(document(uri, "json", b"null", Context()))
        else:
            text = xmltext.serialize(elements[0]) if elements else value.text or ""
            batches.append(document(uri, "xml" if elements else "text", text.encode(), Context()))
    options = parse_options((root.findtext("options") or "").strip(), "options")
    flow, job = ((root.findtext(name) or "").strip() for name in ("flowName", "jobId"))
    return _request(flow, (root.findtext("steps") or "").split(","), job or None, options, batches)


def _request(
    flow: str, steps: list[str], job: str | None, options: dict[str, Any], batches: list[Batch]
) -> tuple[Request, list[Batch]]:
    if not flow or not batches:
        raise UsageError("the request needs a flowName and at least one content")
    return Request(flow=flow, steps=names(steps) or None, job_id=job, options=options), batches
