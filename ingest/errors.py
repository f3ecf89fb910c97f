"""Errors that users are meant to read. Their parts stay apart so that reports can reuse them."""

from collections.abc import Iterable


class IngestError(Exception):
    def __init__(self, cause: str, fix: str | None = None, file: str | None = None, line: int | None = None) -> None:
        super().__init__(cause, fix, file, line)
        self.cause, self.fix, self.file, self.line = cause, fix, file, line

    def __str__(self) -> str:
        return f"{where(self.file, self.line)}: {self.cause}" if self.file else self.cause


class UsageError(IngestError):
    """A bad command line, flow, step or module, found before anything is written."""


class HubBusy(UsageError):
    """Another job has the hub."""


class BadRecord(IngestError):
    """One record cannot be loaded; its neighbours can."""


class BadFile(IngestError):
    """Nothing more of this file can be read."""


def where(file: str, line: int | None) -> str:
    return f"{file}:{line}" if line else file


def choices(wanted: str, known: Iterable[str]) -> str:
    """The fix for a name that does not exist."""
    import difflib

    names = sorted(known)
    if close := difflib.get_close_matches(wanted, names, n=1):
        return f"did you mean {close[0]!r}?"
    if not names:
        return "there is none to choose from"
    return "choose from " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
