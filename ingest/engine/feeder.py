"""Cuts and sends tasks on a thread of its own, so that the workers stay busy while the writer is inside SQLite."""

import contextlib
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from typing import Any, Self

from ingest.engine.parcels import Parcel
from ingest.engine.worker import Task

Sent = tuple[Parcel[Task], Future[Any] | None]
"""The future is None if the pool was broken already."""
_IDLE_SECONDS = 0.05


class Feeder:
    def __init__(
        self, tasks: Iterator[Task], scratch: str, submit: Callable[[Parcel[Task]], Future[Any]], ahead: int
    ) -> None:
        self._tasks, self._scratch, self._submit = tasks, scratch, submit
        self._sent: queue.SimpleQueue[Sent] = queue.SimpleQueue()
        self._slots, self._sending = threading.Semaphore(ahead), threading.Lock()
        self._error: BaseException | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._feed, daemon=True)

    def __enter__(self) -> Self:
        # The writer needs the interpreter for a moment between statements, and by default waits 5 ms for it each time.
        self._interval = sys.getswitchinterval()
        sys.setswitchinterval(0.0002)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._sending:
            self._closed = True
        self._slots.release()
        self._thread.join(2)
        sys.setswitchinterval(self._interval)

    def _feed(self) -> None:
        try:
            for task in self._tasks:
                self._slots.acquire()
                with self._sending:
                    if self._closed:
                        return
                    parcel = Parcel(task, self._scratch)
                    try:
                        self._sent.put((parcel, self._submit(parcel)))
                    except BrokenExecutor:
                        self._sent.put((parcel, None))
        except BaseException as error:
            self._error = error
        finally:
            self._sent.put(_END)

    def __iter__(self) -> Iterator[Sent | None]:
        """In order, with None now and then while there is nothing."""
        while True:
            try:
                sent = self._sent.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                yield None
                continue
            if sent is _END:
                break
            self._slots.release()
            yield sent
        if self._error:
            raise self._error

    @contextlib.contextmanager
    def paused(self) -> Iterator[list[Parcel[Task]]]:
        """Sends nothing meanwhile, and hands back the tasks that are under way."""
        with self._sending:
            waiting = [self._sent.get() for _ in range(self._sent.qsize())]
            self._slots.release(len(waiting) or 1)
            if _END in waiting:
                self._sent.put(_END)
            yield [sent[0] for sent in waiting if sent is not _END]


_END: Any = object()
