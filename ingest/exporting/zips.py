"""A series of zips, named as MLCP names them."""

import contextlib
import time
import zipfile
from typing import Self

from ingest.exporting import Export

# A zip's directory is held in memory until it is closed.
_MAX_ENTRIES = 60_000


class Zips:
    def __init__(self, export: Export) -> None:
        self._export, self._stamp, self._count = export, time.strftime("%Y%m%d%H%M%S%z"), 0
        self._open: dict[str, tuple[zipfile.ZipFile, contextlib.ExitStack]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for _zip, stack in self._open.values():
            stack.close()

    def add(self, format: str, entries: dict[str, bytes]) -> None:
        """The entries stay together."""
        current = self._open.get(format)
        if (
            not current
            or len(current[0].filelist) >= _MAX_ENTRIES
            or not current[0].NameToInfo.keys().isdisjoint(entries)
        ):
            if current:
                current[1].close()
            stack = contextlib.ExitStack()
            file = stack.enter_context(self._export.create(f"{self._stamp}-{self._count:06}-{format.upper()}.zip"))
            current = self._open[format] = stack.enter_context(zipfile.ZipFile(file, "w")), stack
            self._count += 1
        for name, data in entries.items():
            info = zipfile.ZipInfo("entry", time.localtime()[:6])
            # Set afterwards, as ZipInfo would turn a backslash into a slash on Windows.
            info.filename = name
            current[0].writestr(info, data, zipfile.ZIP_DEFLATED, 3)
