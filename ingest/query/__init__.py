"""Data Hub's `cts` queries: parsed, never evaluated as code."""

from collections.abc import Sequence

from ingest.query import model


def query_of(collections: Sequence[str] = (), directories: Sequence[str] = (), text: str | None = None) -> model.Query:
    parts = [model.in_collections(list(collections))] if collections else []
    parts += [model.in_directories(list(directories))] if directories else []
    if text is not None:
        from ingest.query import cts

        parts.append(cts.parse(text))
    return model.all_of(parts)
