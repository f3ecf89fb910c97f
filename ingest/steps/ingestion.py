"""The built-in ingestion step: it puts each record into an envelope, converting it only where it must."""

import functools
import re
from collections.abc import Callable
from typing import Any

from msgspec import structs

from ingest import jsontext
from ingest.errors import BadRecord, UsageError, choices
from ingest.model import Batch, Format, Reject
from ingest.project.flows import Step
from ingest.steps import Processed, Setting, Witness, envelope
from ingest.steps.convert import json_to_xml, xml_to_json

_FORMATS: dict[str, Format] = {"json": "json", "xml": "xml", "text": "text", "binary": "binary"}
_FIRST_KEY = re.compile(rb'\s*\{\s*"([^"]*)"')


class IngestionStep:
    def __init__(self, step: Step, setting: Setting) -> None:
        self._name = step.name
        name = step.option("outputFormat", str, "json").lower()
        if name not in _FORMATS:
            raise UsageError(f"step {step.name!r} has the unknown format {name!r}", choices(name, _FORMATS), step.file)
        self._format = _FORMATS[name]
        try:
            self._headers = envelope.headers(step, setting)
            self._frame = envelope.frame(name, self._headers)
        except BadRecord as error:
            raise UsageError(f"the headers of step {step.name!r}: {error.cause}", error.fix, step.file) from None

    def process(self, batches: list[Batch], witness: Witness | None) -> Processed:
        result = Processed()
        for batch in batches:
            result.batches.append(self._wrap(batch, result.rejects))
        return result

    def _wrap(self, batch: Batch, rejects: list[Reject]) -> Batch:
        format, bodies = self._format, batch.encoded()
        if batch.format == "binary":
            return batch
        if format in ("text", "binary"):
            return Batch(format, batch.uris, bodies, batch.places, batch.context)
        head, tail = (
            envelope.frame(format, self._headers | {"createdUsingFile": batch.file}) if batch.file else self._frame
        )
        wrapped = structs.replace(batch, format=format, bodies=bodies, head=head, tail=tail)
        if batch.format == format == "json" and (batch.shape == "row" or not _any_special(bodies)):
            return structs.replace(wrapped, shape="encoded") if batch.shape == "row" else wrapped
        convert = _converter(batch, format)
        wrapped.bodies, kept = [], []
        for index, body in enumerate(bodies):
            try:
                wrapped.bodies.append(convert(body.decode()).encode())
                kept.append(index)
            except (BadRecord, RecursionError, ValueError) as error:
                bad = error if isinstance(error, BadRecord) else BadRecord(f"it cannot be converted: {error}")
                rejects.append(Reject(batch.places[index], bad.cause, bad.fix, uri=batch.uris[index], step=self._name))
                wrapped.bodies.append(b"")
        return wrapped.pick(kept)


make = IngestionStep


def _converter(batch: Batch, format: Format) -> Callable[[str], str]:
    if batch.format == "text":
        return functools.partial(_from_text, format)
    if batch.format == "xml":
        return envelope.keep_namespace if format == "xml" else _xml_as_json
    if format == "json":
        return lambda body: (
            jsontext.encode(_instance(jsontext.decode_whole(body))) if _any_special([body.encode()]) else body
        )
    if batch.shape == "row":
        return lambda body: f"<root{envelope.NO_NAMESPACE}>{json_to_xml(jsontext.decode(body))}</root>"
    return lambda body: json_to_xml(_typed(jsontext.decode_whole(body)), envelope.NO_NAMESPACE)


def _from_text(format: Format, text: str) -> str:
    try:
        if format == "json":
            return jsontext.check(text.strip().encode()).decode()
        from ingest import xmltext

        return envelope.keep_namespace(xmltext.serialize(xmltext.parse(text.encode())))
    except BadRecord as error:
        raise BadRecord(f"the step's format is {format}, and this text is {error.cause}", "load it apart") from None


def _xml_as_json(body: str) -> str:
    from ingest import xmltext

    text = jsontext.encode(_instance(xml_to_json(xmltext.parse(body.encode()))))
    jsontext.check_depth(text.encode())
    return text


def _any_special(bodies: list[bytes]) -> bool:
    """Whether `_instance` may change one of them."""
    joined = b"".join(bodies)
    if b"$" in joined and b'"$type"' in joined:
        return True
    # Where the least and the greatest have the same first key, all have.
    first = _FIRST_KEY.match(min(bodies, default=b""))
    return first[1] == b"root" if first and max(bodies).startswith(first[0]) else b'"root"' in joined


def _instance(value: Any) -> Any:
    # Only where nothing stands beside it: Data Hub drops the other keys.
    if isinstance(value, dict) and len(value) == 1 and isinstance(value.get("root"), dict):
        value = value["root"]
    return _typed(value)


def _typed(value: Any) -> Any:
    """An object that names its entity type. `$attachments` stays among its properties."""
    if not (isinstance(value, dict) and isinstance(value.get("$type"), str) and "$version" in value):
        return value
    properties = {key: item for key, item in value.items() if key not in ("$type", "$version")}
    if (title := value["$type"]) == "info":
        return value
    return {title: properties, "info": {"title": title, "version": value["$version"]}}
