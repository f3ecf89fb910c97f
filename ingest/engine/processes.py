"""How worker processes start, and end with their parent."""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C waits while a worker may be starting: one that is half started prints a traceback, and nobody ends it."""
    import threading

    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    # New processes inherit the mask, which shields them until they ignore the signal themselves.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
        if caught:
            signal.raise_signal(signal.SIGINT)


def process_context(may_fork: bool) -> Any:
    """Forking is fastest, but only safe before any database is open or thread is started."""
    import multiprocessing

    clean = "forkserver" if sys.platform == "linux" else "spawn"
    method = os.environ.get("INGEST_START_METHOD") or multiprocessing.get_start_method(allow_none=True)
    method = method or ("fork" if sys.platform == "linux" else clean)
    context = multiprocessing.get_context(method if may_fork or method != "fork" else clean)
    if context.get_start_method() == "forkserver":
        context.set_forkserver_preload(["ingest.engine.pool", "ingest.cli", "ingest.api", "concurrent.futures.process"])
    return context


def keep_freed_memory() -> None:
    """glibc returns a piece's buffers to the system each time, unless it has once seen a much larger one freed."""
    bytes(30 << 20)


def start_worker() -> None:
    import multiprocessing
    import threading

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=follow_parent, daemon=True).start()
    # Standard output carries the command's result, so what modules print goes beside the messages.
    os.dup2(2, 1)
    sys.stdout = sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    if hasattr(os, "nice"):
        # The one writer is what a job waits for, so it gets a core first.
        os.nice(3)
    # A piece's objects form no cycles, and the collector would walk them again and again.
    gc.set_threshold(100_000)
    keep_freed_memory()
