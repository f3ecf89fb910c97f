"""Objects on their way between processes. Large ones go through a file, which is faster than a pipe."""

import os
import pickle
import tempfile
from typing import Generic, TypeVar

T = TypeVar("T")
# A pipe takes up to 4 KB in one piece. A worker killed halfway through a longer message would hang its reader.
_LARGE = 3500


class Parcel(Generic[T]):
    def __init__(self, item: T, scratch: str | None) -> None:
        self._data, self._path = pickle.dumps(item, pickle.HIGHEST_PROTOCOL), None
        if scratch and len(self._data) > _LARGE:
            descriptor, self._path = tempfile.mkstemp(dir=scratch)
            with open(descriptor, "wb") as file:
                file.write(self._data)
            self._data = b""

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
