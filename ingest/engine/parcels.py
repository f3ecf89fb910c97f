"""Objects on their way between processes. Large ones go through a file, which is faster than a pipe."""

import os
import pickle
import tempfile
from typing import IO, Generic, TypeVar

T = TypeVar("T")
# A pipe takes up to 4 KB in one piece. A worker killed halfway through a longer message would hang its reader.
_LARGE = 3500


class Parcel(Generic[T]):
    def __init__(self, item: T, scratch: str | None) -> None:
        self._scratch = scratch
        self._file: IO[bytes] | None = None
        self._data = b""
        self._path: str | None = None
        try:
            pickle.dump(item, self, pickle.HIGHEST_PROTOCOL)
        finally:
            if self._file:
                self._file.close()
                self._file = None

    def write(self, data: bytes) -> None:
        """Pickle writes in parts, so a large item is never copied whole."""
        if not self._file and self._scratch and len(self._data) + len(data) > _LARGE:
            descriptor, self._path = tempfile.mkstemp(dir=self._scratch)
            self._file = open(descriptor, "wb")  # noqa: SIM115
            data, self._data = self._data + data if self._data else data, b""
        if self._file:
            self._file.write(data)
        else:
            self._data += data

    def open(self) -> T:
        item: T
        if self._path:
            with open(self._path, "rb") as file:
                item = pickle.load(file)
        else:
            item = pickle.loads(self._data)
        return item

    def discard(self) -> None:
        if self._path:
            os.remove(self._path)
