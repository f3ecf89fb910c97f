"""Documents out of a hub. A module for each family of formats."""

import importlib
import os
from collections.abc import Callable, Iterator
from typing import IO

from msgspec import Struct

from ingest.errors import UsageError
from ingest.model import Batch

FORMATS = {
    "files": "documents",
    "zip": "documents",
    "archive": "archive",
    "jsonl": "tables",
    "csv": "tables",
    "parquet": "tables",
}
_EXAMPLES = 20


class Export(Struct):
    name: str
    batches: Callable[[], Iterator[Batch]]
    """May be called more than once, and gives the same documents each time."""
    folder: str | None
    stream: IO[bytes]
    """Gets the output if there is no folder."""
    indent: bool = False
    encoding: str | None = None
    decode_uris: bool = False
    exported: int = 0
    failed: int = 0
    messages: list[str] = []

    def create(self, name: str) -> IO[bytes]:
        """Never an existing file."""
        return open(os.path.join(self.folder or "", name), "xb")

    def tell(self, message: str) -> None:
        self.messages += [message] * (len(self.messages) < _EXAMPLES)

    def fail(self, uri: str, cause: str) -> None:
        self.failed += 1
        self.tell(f"{uri}: not exported: {cause}")


def run(export: Export, format: str) -> None:
    if export.folder is None and format not in ("jsonl", "csv"):
        raise UsageError(
            f"the format {format} cannot go to standard output", "name a folder, or use --format jsonl or csv"
        )
    if export.folder is not None:
        if os.path.lexists(export.folder) and (not os.path.isdir(export.folder) or os.listdir(export.folder)):
            raise UsageError(f"{export.folder} exists already", "name a new or empty folder")
        os.makedirs(export.folder, exist_ok=True)
    getattr(importlib.import_module(f"{__name__}.{FORMATS[format]}"), f"write_{format}")(export)
