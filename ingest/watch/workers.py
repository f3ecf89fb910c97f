"""A fresh worker for each run, so that no module or state of an earlier one can be in force."""

import contextlib
import importlib
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator

from ingest.engine.pool import Pool

_OWN = os.path.dirname(os.path.dirname(__file__))


def _warm(libraries: list[str]) -> None:
    sys.dont_write_bytecode = True
    for name in libraries:
        with contextlib.suppress(Exception):
            importlib.import_module(name)


def _loaded() -> tuple[list[str], list[str]]:
    """The names of the installed libraries that this process has imported, and the files of users' own code."""
    installed = (
        *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib", "scripts")),
        _OWN,
    )
    files = {name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())}
    own = {n: f for n, f in files.items() if f and not f.startswith(installed) and "site-packages" not in f}
    return [name for name, file in files.items() if file and name not in own and "." not in name], list(own.values())


class Workers:
    def __init__(self, while_waiting: Callable[[], None]) -> None:
        self._while_waiting = while_waiting
        self._libraries: list[str] = []
        self.files: list[str] = []
        """Of the modules that the last run loaded."""
        self._spare: Pool | None = None

    def prepare(self) -> None:
        """While the user types, start the next worker and import the libraries that the last one needed."""
        if not self._spare:
            self._spare = Pool(1, self._while_waiting, may_fork=False, rescues=3)
            self._spare.start(_warm, self._libraries)

    @contextlib.contextmanager
    def fresh(self) -> Iterator[Pool]:
        self.prepare()
        pool, self._spare = self._spare or Pool(1), None
        with pool:
            try:
                yield pool
            except Exception:
                self._libraries, self.files = pool.call(_loaded)
                raise
            self._libraries, self.files = pool.call(_loaded)

    def close(self) -> None:
        if self._spare:
            self._spare.stop()
