"""A bulk file loader with Data Hub flows and local databases. docs/python.md describes this API."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ingest.api import Database, database, import_files, rejects, run_flow
    from ingest.errors import IngestError
    from ingest.model import Document
    from ingest.steps.content import Content

__all__ = ["Content", "Database", "Document", "IngestError", "database", "import_files", "rejects", "run_flow"]


def __getattr__(name: str) -> Any:
    # Late, so that a command loads only what it uses.
    if name not in __all__:
        raise AttributeError(f"module 'ingest' has no attribute {name!r}")
    from ingest import api, errors

    return getattr(api, name, None) or getattr(errors, name)
