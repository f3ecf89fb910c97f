"""MLCP's options to ours."""

import locale
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import structs

from ingest.errors import UsageError, choices
from ingest.jobs.job import Request
from ingest.project.flows import names
from ingest.readers.options import Mlcp, Reading, Rewrite

Given = dict[str, str]
NATIVE = {
    "database": "--database",
    "input_database": "--database",
    "output_database": "--to-database",
    "output_collections": "--collections",
    "output_permissions": "--permissions",
    "output_quality": "--quality",
    "transform_module": "--transform-module",
    "transform_function": "--transform-function",
    "transform_param": "--transform-param",
    "thread_count": "--workers",
}
_TYPES = {
    "documents": None,
    "delimited_text": "csv",
    "delimited_json": "jsonl",
    "aggregates": "xml",
    "archive": "archive",
}
_ONLY_WITH_INPUT = """input_file_pattern input_file_type input_compressed input_compression_codec document_type
    delimited_root_name data_type namespace aggregate_record_namespace uri_id generate_uri filename_as_collection
    archive_metadata_optional""".split()


def flag(given: Given, name: str, default: bool = False) -> bool:
    return given.get(name, str(default)).lower() == "true"


def keyword(given: Given, name: str, known: Sequence[str]) -> str:
    """The first of the known ones is the default."""
    if (value := given.get(name, known[0]).lower()) not in known:
        raise UsageError(f"-{name} {value} is not supported", choices(value, known))
    return value


def encoding(given: Given) -> str | None:
    name = given.get("content_encoding")
    return locale.getpreferredencoding() if name and name.lower() == "system" else name


def dropped(given: Given) -> list[str]:
    parts = ("collections", "permissions", "properties", "quality", "metadata")
    return [part for part in parts if not flag(given, f"copy_{part}", True)]


def local_path(text: str) -> str:
    return unquote(urlsplit(text).path) if text.startswith("file:") else text


def paths(given: Given) -> list[str]:
    """A comma inside a glob's braces separates alternatives, not paths."""
    found = []
    waiting = re.findall(r"(?:\{[^{}]*\}|[^,])+", given.get("input_file_path", ""))[::-1]
    while waiting:
        if braces := re.fullmatch(r"(.*?)\{([^{}]*,[^{}]*)\}(.*)", path := waiting.pop()):
            waiting += [braces[1] + choice + braces[3] for choice in reversed(braces[2].split(","))]
        else:
            found.append(local_path(path.strip()))
    return found


def _number(given: Given, name: str, default: int) -> int:
    if not (text := given.get(name, str(default))).isdigit() or not int(text):
        raise UsageError(f"-{name} takes a positive number, not {text!r}")
    return int(text)


def apply(given: Given, request: Request) -> None:
    """What has no native flag. Options of ours that stand on the same line win."""
    stated: dict[str, Any] = {"delimiter": given.get("delimiter"), "encoding": encoding(given)}
    stated["record"] = given.get("aggregate_record_element")
    parts: list[Any] = [
        given.get(f"output_{name}") for name in ("uri_replace", "uri_prefix", "uri_suffix", "directory")
    ]
    rewrite = Rewrite(*parts)
    if "input_file_path" in given:
        request.paths += paths(given)
        stated = _input(given, stated)
        rewrite.encode = stated["format"] != "archive"
    elif unused := [name for name in _ONLY_WITH_INPUT if name in given]:
        raise UsageError(f"-{unused[0]} only works with -input_file_path", "name the input with it")
    stated |= {"rewrite": rewrite if rewrite != Rewrite() else None, "drop": dropped(given)}
    own = {key: value for key, value in structs.asdict(request.reading).items() if value != getattr(Reading(), key)}
    request.reading = Reading(**{key: value for key, value in stated.items() if value is not None} | own)
    request.clean_directory = flag(given, "output_cleandir")
    if request.clean_directory and not rewrite.directory:
        raise UsageError("-output_cleandir needs -output_directory")
    if "batch_size" in given and request.flow:
        request.options = {"batchSize": _number(given, "batch_size", 100)} | request.options
    if "transaction_size" in given:
        request.commit_every = _number(given, "batch_size", 100) * _number(given, "transaction_size", 1)


def _input(given: Given, stated: dict[str, Any]) -> dict[str, Any]:
    kind = keyword(given, "input_file_type", list(_TYPES))
    formats = ["xml", "json"] if kind == "delimited_text" else ["mixed", "xml", "json", "text", "binary"]
    document_type, uri_id = keyword(given, "document_type", formats), given.get("uri_id")
    if uri_id and kind in ("documents", "archive"):
        raise UsageError(f"-uri_id is not for the input type {kind}", "set -input_file_type")
    generate = flag(given, "generate_uri", kind != "delimited_text" and not uri_id)
    if kind.startswith("delimited") and generate == bool(uri_id) and (generate or kind == "delimited_json"):
        raise UsageError("give either -uri_id or -generate_uri true")
    words = [word.strip() for word in given.get("data_type", "").split(",") if word.strip()]
    if len(words) % 2 or (words and kind != "delimited_text"):
        raise UsageError("-data_type takes column,type pairs, and is for delimited_text")
    codec = keyword(given, "input_compression_codec", ["zip", "gzip"])
    mlcp = Mlcp(
        documents=kind == "documents",
        pattern=given.get("input_file_pattern"),
        codec=codec if flag(given, "input_compressed") and kind != "archive" else None,
        uri_id=uri_id,
        generate=kind in ("delimited_text", "delimited_json", "aggregates")
        and not uri_id
        and (generate or kind == "aggregates"),
        root=given.get("delimited_root_name", "root") if (kind, document_type) == ("delimited_text", "xml") else None,
        namespace=given.get("namespace"),
        record_namespace=given.get("aggregate_record_namespace", ""),
        filename_as_collection=flag(given, "filename_as_collection"),
        metadata_optional=flag(given, "archive_metadata_optional"),
    )
    types = {} if mlcp.root else dict(zip(words[::2], map(str.lower, words[1::2])))
    format = _TYPES[kind] or (None if document_type == "mixed" else document_type)
    defaults = {"delimiter": stated["delimiter"] or ",", "skip_rows": 0, "format": format, "mlcp": mlcp, "types": types}
    # XML says its own encoding.
    return stated | defaults | {"encoding": stated["encoding"] or ("utf-8" if kind.startswith("delimited") else None)}


def filters(given: Given) -> dict[str, Any]:
    """As the native --collection, --directory and --query."""
    from ingest.mlcp.queries import from_selector, from_serialized

    if len({"collection_filter", "directory_filter", "document_selector"} & given.keys()) > 1:
        raise UsageError("give only one of -collection_filter, -directory_filter and -document_selector")
    found: dict[str, Any] = {}
    for name in ("collection", "directory"):
        if f"{name}_filter" in given:
            if not (items := names(given[f"{name}_filter"])):
                raise UsageError(f"-{name}_filter is empty", "name at least one, or leave it out")
            found[name] = items
    readers = {"query_filter": from_serialized, "document_selector": from_selector}
    if queries := [read(given[name]) for name, read in readers.items() if name in given]:
        found["query"] = f"cts.andQuery([{', '.join(queries)}])"
    return found
