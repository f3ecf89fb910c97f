"""Results go to stdout, messages to stderr."""

import os
import re
import sys
from collections.abc import Iterable
from itertools import islice
from typing import Any

import click

from ingest import jsontext
from ingest.errors import IngestError, where
from ingest.model import Document, Reject

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


def tame(text: str) -> str:
    """Text from a file must not drive the terminal. Paths below this folder are shortened."""
    if (here := os.getcwd()) != os.sep:
        text = re.sub(rf"(?<![^\s'\"]){re.escape(here + os.sep)}", "", text)
    return _CONTROL.sub(lambda m: repr(m[0])[1:-1], text)


def say(text: str, **style: Any) -> None:
    click.secho(tame(text), err=True, **style)


def show(text: str = "") -> None:
    click.echo(tame(text))


def complain(error: IngestError) -> None:
    say(str(error) if error.file else f"error: {error}", fg="red")
    if error.fix:
        say(f"  fix: {error.fix}")


def reject_line(reject: Reject) -> str:
    step = f"step {reject.step}: " if reject.step else ""
    reason = reject.reason if len(reject.reason) < 600 else reject.reason[:600] + "..."
    return f"{where(reject.file, reject.line) if reject.file else reject.uri}: {step}{reason}"


def write_lines(lines: Iterable[bytes]) -> None:
    rest = iter(lines)
    while chunk := list(islice(rest, 256)):
        sys.stdout.buffer.write(b"\n".join(chunk) + b"\n")


def write_json(*values: Any) -> None:
    write_lines(map(jsontext.dump, values))


def pretty(document: Document) -> str:
    import msgspec

    if isinstance(document.content, bytes):
        return f"({len(document.content):,} bytes)"
    if document.format == "json":
        return msgspec.json.format(document.content)
    if document.format == "xml":
        from ingest import xmltext

        return xmltext.indented(document.content)
    return document.content


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def table(rows: list[list[str]]) -> None:
    rows = [list(map(tame, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        show("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())


def show_paths(paths: list[str], as_json: bool) -> None:
    if as_json:
        write_json({"files": paths})
    else:
        show("\n".join(paths))
