"""Writes many small files."""

import os
import tempfile
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from ingest.stores import disk

_THREADS, _FILES_PER_FLUSH = 2, 12_000
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)


def write_tree(root: str, scratch: str, groups: Iterable[dict[str, bytes]]) -> None:
    """Files by their paths under the root. Each appears whole, and all are on disk when this returns."""
    written: list[str] = []
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        staged, made = os.path.join(folder, "tree"), set[str]()
        os.mkdir(staged)
        # Making a file is mostly the system's work, which threads can share.
        with ThreadPoolExecutor(_THREADS) as threads, ThreadPoolExecutor(1) as flusher:
            flushes: list[Future[bool]] = []
            running: deque[Future[None]] = deque()
            for files in groups:
                for parent in {path.rpartition("/")[0] for path in files} - made:
                    os.makedirs(f"{staged}/{parent}", exist_ok=True)
                    made.add(parent)
                written += files
                if len(written) % _FILES_PER_FLUSH < len(files):
                    # So the disk works meanwhile, and the last flush has little left to do.
                    flushes.append(flusher.submit(disk.sync_disk, staged))
                running.append(threads.submit(_write, staged, files))
                if len(running) > 4 * _THREADS:
                    running.popleft().result()
            for future in running:
                future.result()
            for flush in flushes:
                flush.result()
        if written:
            _move(staged, root)
    disk.sync(root, [f"{root}/{path}" for path in written])


def _write(folder: str, files: dict[str, bytes]) -> None:
    """With half the system calls of `open`, and without looking up the folder for each file."""
    base = os.open(folder, os.O_RDONLY) if os.open in os.supports_dir_fd else None
    try:
        for path, data in files.items():
            descriptor = os.open(f"{folder}/{path}" if base is None else path, _NEW_FILE, 0o666, dir_fd=base)
            try:
                while data:
                    data = data[os.write(descriptor, data) :]
            finally:
                os.close(descriptor)
    finally:
        if base is not None:
            os.close(base)


def _move(folder: str, target: str) -> None:
    """A new folder moves in one step, with all that it holds."""
    if not os.path.isdir(target):
        os.replace(folder, target)
        return
    for entry in list(os.scandir(folder)):
        (_move if entry.is_dir() else os.replace)(entry.path, os.path.join(target, entry.name))
