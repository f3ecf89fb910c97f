"""Notices saves. Events only say when to look: what changed is read from the files, so one save is one change."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

import xxhash
from msgspec import Struct

from ingest.errors import UsageError
from ingest.project.artifacts import DATA_FOLDER, FOLDERS
from ingest.readers.walk import is_litter

_QUIET, _LONGEST_BURST, _POLL_SECONDS = 0.03, 0.5, 0.2
_HASHED_BYTES = 1 << 20
_TEMPORARY = re.compile(
    r"^#.*#$|~$|^__pycache__$|^4913$|___jb_|\.(tmp|temp|sw[a-p]|bak|orig|pyc|part|partial|crdownload|filepart)$|\.tmp\W?\w*$"
)
Stamps = dict[str, tuple[int, ...]]


def is_temporary(name: str) -> bool:
    return is_litter(name) or bool(_TEMPORARY.search(name.lower()))


class Change(Struct):
    code: list[str] = []
    inputs: list[str] = []


class Cancelled(KeyboardInterrupt):
    """A save came while a run was under way. It unwinds the run as Ctrl-C would."""


def _differences(old: Stamps, new: Stamps) -> list[str]:
    return sorted(path for path in old.keys() | new.keys() if old.get(path) != new.get(path))


class Watcher:
    def __init__(self, project: str, hub: str, poll: bool) -> None:
        self._project, self._hub, self._poll = os.path.abspath(project), os.path.join(hub, ""), poll
        self.helpers: set[str] = set()
        """Modules outside the project's folders."""
        self.input_roots: list[str] = []
        self.list_inputs: Callable[[], Iterable[str]] = tuple
        self.inputs: Stamps = {}
        self.unclosed: set[str] = set()
        """Files that were written to and, as far as the system tells, not closed since."""
        self._code: Stamps = {}
        self._stirred = threading.Event()
        self._inputs_stirred = True
        self._observer: Any = None
        self._watches: dict[tuple[str, bool, int], Any] = {}
        self._next_poll = 0.0

    def __enter__(self) -> Self:
        if not self._poll:
            from watchdog.observers import Observer

            self._observer = Observer()
            self._observer.start()
        self._look()
        return self

    def __exit__(self, *_: object) -> None:
        if self._observer:
            self._observer.stop()
            self._observer.join()

    def dispatch(self, event: Any) -> None:
        """Called by watchdog, on its own thread."""
        if event.event_type in ("opened", "closed_no_write") or (event.is_directory and event.event_type == "modified"):
            return
        for path in map(os.fsdecode, filter(None, (event.src_path, event.dest_path))):
            if not path.startswith(self._hub) and not is_temporary(os.path.basename(path)):
                if path.startswith(tuple(self.input_roots)):
                    self._inputs_stirred = True
                    writing = event.event_type == "modified" and type(self._observer).__name__.startswith("Inotify")
                    (self.unclosed.add if writing else self.unclosed.discard)(path)
                self._stirred.set()

    def follow(self, helpers: Iterable[str] = ()) -> None:
        """Take in new helpers and input roots without calling them changed."""
        new = set(helpers) - self.helpers
        self.helpers |= new
        self._code |= {path: stamp for path, stamp in self._code_stamps().items() if path in new} if new else {}
        self._schedule()

    def set_inputs(self, roots: list[str], list_inputs: Callable[[], Iterable[str]]) -> None:
        if roots != self.input_roots:
            self.input_roots, self.list_inputs = roots, list_inputs
            self._schedule()
            self.inputs = self._input_stamps()

    def wait(self, seconds: float | None = None) -> Change:
        """The next change, or an empty one after so many seconds."""
        deadline = time.monotonic() + (seconds if seconds is not None else float("inf"))
        while (left := deadline - time.monotonic()) > 0:
            if self._due(min(left, _POLL_SECONDS)) and (change := self._look()) != Change():
                return change
        return Change()

    def cancel_on_save(self) -> None:
        if self._due(0):
            self._stirred.set()
            if _differences(self._code, self._code_stamps()):
                raise Cancelled

    def _due(self, seconds: float) -> bool:
        if self._stirred.wait(seconds) and (seconds or not self._poll):
            return True
        return self._poll and time.monotonic() >= self._next_poll

    def _look(self) -> Change:
        started = time.monotonic()
        # An editor saves in several steps.
        while self._stirred.is_set() and time.monotonic() - started < _LONGEST_BURST:
            self._stirred.clear()
            self._stirred.wait(_QUIET)
        self._schedule()
        code = self._code_stamps()
        changed = _differences(self._code, code)
        if self._code and changed and (self._poll or any(not code.get(path, (0,))[0] for path in changed)):
            # Gone or empty is what a file looks like in the middle of a slow save.
            time.sleep(4 * _QUIET)
            changed = _differences(self._code, code := self._code_stamps())
        stirred, self._inputs_stirred = self._inputs_stirred or self._poll, False
        inputs = self._input_stamps() if stirred else self.inputs
        change = Change(changed, _differences(self.inputs, inputs) if stirred else [])
        self._code, self.inputs = code, inputs
        self._next_poll = time.monotonic() + min(3 * (time.monotonic() - started), 5)
        return change

    def _folders(self) -> list[str]:
        return [os.path.join(self._project, name) for name in ("transforms", DATA_FOLDER, *FOLDERS)]

    def _code_stamps(self) -> Stamps:
        paths = {*self.helpers, os.path.join(self._project, "gradle.properties")}
        for top in self._folders():
            for folder, folders, names in os.walk(top):
                folders[:] = [name for name in folders if not is_temporary(name)]
                wanted = (n for n in names if "." in n and not is_temporary(n) and not re.search(r"\.(py|json)\.", n))
                paths.update(os.path.join(folder, name) for name in wanted)
        stamps: Stamps = {}
        for path in paths:
            with contextlib.suppress(OSError), open(path, "rb") as file:
                status = os.fstat(file.fileno())
                stamps[path] = status.st_size, status.st_mtime_ns, xxhash.xxh3_64_intdigest(file.read(_HASHED_BYTES))
        return stamps

    def _input_stamps(self) -> Stamps:
        stamps: Stamps = {}
        for path in self.list_inputs():
            with contextlib.suppress(OSError):
                status = os.stat(path)
                stamps[path] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return stamps

    def _schedule(self) -> None:
        """Folders come and go, so each one's parent is watched too."""
        if not self._observer:
            return
        deep = [*self._folders(), *self.input_roots]
        shallow = {os.path.dirname(path) for path in (*deep, *self.helpers)} - set(deep)
        wanted = {(path, path in deep, os.stat(path).st_ino) for path in (*deep, *shallow) if os.path.isdir(path)}
        for key in self._watches.keys() - wanted:
            with contextlib.suppress(KeyError, OSError):
                self._observer.unschedule(self._watches.pop(key))
        for key in wanted - self._watches.keys():
            try:
                self._watches[key] = self._observer.schedule(self, key[0], recursive=key[1])
            except FileNotFoundError:
                continue
            except OSError as error:
                raise UsageError(f"cannot watch {key[0]}: {error}", "use --poll") from None
