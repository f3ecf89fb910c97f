"""Writes that survive a crash."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

_WORTH_A_THREAD = 8 << 20


@contextlib.contextmanager
def replacing(path: str, scratch: str) -> Iterator[IO[bytes]]:
    """Readers see the old file or the whole new one. `scratch` is a folder on the same disk."""
    temporary = os.path.join(scratch, f"{os.getpid()}-{os.path.basename(path)}")
    with open(temporary, "wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
    os.replace(temporary, path)
    sync_each([os.path.dirname(path)])


@contextlib.contextmanager
def flushing(path: str) -> Iterator[None]:
    """Flushes what the file holds on another thread meanwhile, so that a later flush has little left to do."""
    if not os.path.exists(path) or os.path.getsize(path) < _WORTH_A_THREAD:
        yield
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as thread:
        flush = thread.submit(sync_each, [path])
        yield
        # The system may report a failed write only once.
        flush.result()


def sync_disk(folder: str) -> bool:
    """Flush the whole disk that the folder is on, where the system can."""
    if sys.platform == "linux":
        import ctypes

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), folder)
        finally:
            os.close(descriptor)
    return sys.platform == "linux"


def sync(root: str, files: Sequence[str]) -> None:
    """Flush files under the root, with their folders."""
    # One call for the whole disk costs less than a call for each of thousands of files.
    if len(files) > 50 and sync_disk(root):
        return
    paths = set(files)
    for path in files:
        while len(path := os.path.dirname(path)) >= len(root):
            paths.add(path)
    sync_each(paths)


def sync_each(paths: Iterable[str]) -> None:
    for path in paths:
        if sys.platform == "win32" and os.path.isdir(path):
            continue
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
