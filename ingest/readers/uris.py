"""The URI of each record."""

import functools
import os
import re
import string
from collections.abc import Sequence

import xxhash

from ingest.errors import BadRecord, UsageError
from ingest.readers.options import Reading
from ingest.readers.records import FIRST_COLUMN, Records
from ingest.readers.sources import Source, printable, split_codecs

MAX_URI = 8192
_KEPT = (string.ascii_letters + string.digits + "!$&'()*+,-./:;=@_~").encode()
_FORBIDDEN = re.compile("[\0-\x1f\ud800-\udfff]")
_ENCODED = re.compile(r"[^\w!$&'()*+,\-./:;=@~\x80-\U0010ffff]|[\s\x80-\x9f]")


def check_uri(uri: object) -> None:
    if not isinstance(uri, str) or not uri:
        raise BadRecord(f"the URI is {'missing' if not uri else 'not a string'}", "give every content a uri")
    if len(uri) > MAX_URI:
        raise BadRecord(f"the URI is longer than {MAX_URI} characters", "build it from a shorter field")
    if _FORBIDDEN.search(uri):
        raise BadRecord(f"the URI {uri!r} holds a line break or control character", "build it from another field")


def bad_uris(uris: list[str]) -> dict[int, BadRecord]:
    errors = {}
    if uris and not ("".join(uris).isprintable() and all(uris) and max(map(len, uris)) <= MAX_URI):
        for index, uri in enumerate(uris):
            try:
                check_uri(uri)
            except BadRecord as error:
                errors[index] = error
    return errors


@functools.cache
def template_parts(template: str) -> list[str]:
    """Fixed text and field names, in turn."""
    parts = re.split(r"\{([^{}]+)\}", template)
    if not template or any("{" in text or "}" in text for text in parts):
        raise UsageError(
            f"the URI template {template!r} is empty or has a stray brace", "write it like /orders/{id}.json"
        )
    return parts


def field_names(reading: Reading) -> list[str]:
    """What the URIs of records are built from."""
    if reading.uri is not None:
        return template_parts(reading.uri)[1::2]
    mlcp = reading.mlcp
    return [mlcp.uri_id or FIRST_COLUMN] if mlcp and not (mlcp.generate or mlcp.documents) else []


@functools.cache
def replacements(text: str) -> list[tuple[re.Pattern[str], str]]:
    """`regex,'text',...` as MLCP and Data Hub write it, with Java's `$1`."""
    pairs = re.findall(r"(.+?),\s*'(.*?)'\s*(?:,|$)", text)
    if not pairs or not re.fullmatch(r"(?:.+?,\s*'.*?'\s*(?:,|$))+", text):
        raise UsageError(f"the URI replacement {text!r} is not a list of regex,'text' pairs", "put each text in ''")
    try:
        found = [
            (re.compile(from_java(pattern), re.ASCII), re.sub(_JAVA_TEXT, _python_text, new)) for pattern, new in pairs
        ]
        for pattern, new in found:
            pattern.sub(new, "")
    except (re.error, IndexError) as error:
        raise UsageError(f"the URI replacement {text!r} is invalid: {error}", "correct the regex") from None
    return found


_JAVA_TEXT = r"\\(.)|\$(\d)|\$\{(\w+)\}"


def _python_text(match: re.Match[str]) -> str:
    return match[1].replace("\\", "\\\\") if match[1] else rf"\g<{match[2] or match[3]}>"


def from_java(pattern: str) -> str:
    if found := re.search(r"\[[^\]]*&&|\\[pP]\{", pattern):
        raise UsageError(
            f"the regex {pattern!r} uses {found[0][-3:]}, which only Java has", "list the characters instead"
        )
    pattern = re.sub(r"\\Q(.*?)(?:\\E|$)", lambda m: re.escape(m[1]), pattern)
    return re.sub(r"\(\?<(?=[A-Za-z])", "(?P<", pattern)


def replace(uri: str, replacement: str) -> str:
    for pattern, new in replacements(replacement):
        uri = pattern.sub(new, uri)
    return uri


def percent_encode(uri: str) -> str:
    return _ENCODED.sub(lambda m: "".join(f"%{byte:02X}" for byte in m[0].encode()), uri)


def rewritten(uris: list[str], reading: Reading) -> list[str]:
    if not (rewrite := reading.rewrite):
        return uris
    if rewrite.replace:
        uris = [replace(uri, rewrite.replace) for uri in uris]
    if rewrite.encode and not ((joined := "".join(uris)).isascii() and not joined.encode().translate(None, _KEPT)):
        uris = list(map(percent_encode, uris))
    prefix, suffix = rewrite.prefix or "", rewrite.suffix or ""
    uris = [f"{prefix}{uri}{suffix}" for uri in uris] if prefix or suffix else uris
    if folder := rewrite.directory:
        uris = [folder + uri if folder.endswith("/") or uri.startswith("/") else f"{folder}/{uri}" for uri in uris]
    return uris


def _absolute(path: str) -> str:
    return "/" + printable(path.replace(os.sep, "/").lstrip("/"))


def document_path(source: Source) -> str:
    path = _absolute("/".join([source.path, *(name for name, _ in source.entries)]))
    return split_codecs(path)[0] if source.compressed else path


def file_collection(source: Source, reading: Reading) -> str:
    """MLCP's name for the collection of a file's records."""
    entry = f"_{source.entries[-1][0]}" if source.entries and source.format(reading) == "jsonl" else ""
    return percent_encode(printable(os.path.basename(source.path) + entry))


def numbered_stem(source: Source, reading: Reading) -> str:
    """What the numbered URIs of a source have before their number."""
    [stem] = rewritten([f"{_absolute(source.path)}-0-" if reading.mlcp else source.name + "/"], reading)
    return stem.removesuffix((reading.rewrite and reading.rewrite.suffix) or "")


def record_uris(records: Records, numbers: Sequence[int], source: Source, reading: Reading) -> list[str]:
    """A record that gets no URI is added to the errors, as in `file_uris`."""
    if reading.uri is not None:
        uris = _from_fields(template_parts(reading.uri), records)
    elif not reading.mlcp:
        uris = _from_source(records, numbers, source, reading)
    elif reading.mlcp.generate:
        stem, before = _absolute(source.path), source.before
        uris = [f"{stem}-0-{before + number}" for number in numbers]
    else:
        uris = _from_fields(["", reading.mlcp.uri_id or FIRST_COLUMN, ""], records)
    return _finished(uris, records, reading)


def file_uris(records: Records, sources: list[Source], reading: Reading) -> list[str]:
    """For files that are one record each."""
    if reading.uri is not None:
        uris = _from_fields(template_parts(reading.uri), records)
    elif reading.mlcp:
        uris = list(map(document_path, sources))
    elif reading.numbered:
        uris = [split_codecs(source.name)[0] for source in sources]
    elif reading.uri_replacement is not None:
        uris = [percent_encode(replace(document_path(source), reading.uri_replacement)) for source in sources]
    else:
        uris = [percent_encode(f"{reading.uri_prefix}{document_path(source).rpartition('/')[2]}") for source in sources]
    return _finished(uris, records, reading)


def _finished(uris: list[str], records: Records, reading: Reading) -> list[str]:
    uris = rewritten(uris, reading)
    if reading.rewrite or not reading.numbered:
        for index, error in bad_uris(uris).items():
            records.errors.setdefault(index, error)
    return uris


def _from_source(records: Records, numbers: Sequence[int], source: Source, reading: Reading) -> list[str]:
    suffix = f".{records.format}"
    if reading.numbered:
        name = source.name
        return [f"{name}/{number}{suffix}" for number in numbers]
    start = reading.uri_prefix or ""
    if reading.uri_replacement is not None:
        start = replace(document_path(source).rpartition("/")[0], reading.uri_replacement).removesuffix("/") + "/"
    start, stem = percent_encode(start), source.name.encode()
    # By number and content: a rerun or an appended row repeats nothing, and tomorrow's rows overwrite nothing.
    seeds = (b"%b\0%d\0%b" % (stem, number, body) for number, body in zip(numbers, records.bodies))
    return [f"{start}{derived_uuid(seed)}{suffix}" for seed in seeds]


def derived_uuid(seed: bytes) -> str:
    """Where Data Hub draws a random one. This one is the same on a rerun, which then adds nothing."""
    h = xxhash.xxh3_128_hexdigest(seed)
    return f"{h[:8]}-{h[8:12]}-8{h[13:16]}-a{h[17:20]}-{h[20:]}"


def _from_fields(parts: list[str], records: Records) -> list[str]:
    uris: list[str] | None = None
    for name, text in zip(parts[1::2], parts[2::2]):
        values = records.field(name)
        if not all(values) or min(values, default="x") < "!":  # type: ignore[type-var, operator]
            missing = BadRecord(
                f"the URI field {name!r} is missing or empty, or is not text or a number", "fill it in, or name another"
            )
            for index, value in enumerate(values):
                if not value or value.isspace():
                    records.errors.setdefault(index, missing)
        if uris is None:
            start = parts[0]
            uris = [f"{start}{value}{text}" for value in values]
        else:
            uris = [f"{uri}{value}{text}" for uri, value in zip(uris, values)]
    return [parts[0]] * len(records.bodies) if uris is None else uris
