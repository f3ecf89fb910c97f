"""The `ingest` command. A module per command, imported only when it runs; nothing else prints."""

import atexit
import gc
import importlib
import io
import os
import signal
import sqlite3
import sys
from typing import Any

import click

from ingest.cli.output import complain
from ingest.errors import IngestError, UsageError

COMMANDS = {
    "import": "import_",
    "run": "run",
    "list": "list_",
    "count": "count",
    "get": "get",
    "jobs": "jobs",
    "rejects": "rejects",
    "retry": "retry",
    "resume": "resume",
    "watch": "watch",
    "export": "export",
    "copy": "copy",
    "delete": "delete",
    "unmerge": "unmerge",
    "build": "build",
    "trace": "trace",
    "lineage": "lineage",
    "report": "report",
    "init": "init",
    "new": "new",
    "check": "check",
    "serve": "serve",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if (module := COMMANDS.get("run" if cmd_name == "runFlow" else cmd_name.lower())) is None:
            return None
        command: click.Command = importlib.import_module(f"ingest.cli.{module}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except IngestError as error:
            complain(error)
            ctx.exit(2 if isinstance(error, UsageError) else 1)
        except KeyboardInterrupt:
            click.echo("\ninterrupted", err=True)
            ctx.exit(130)
        except BrokenPipeError:
            # The reader, such as `head`, has seen enough. Python would complain when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except (OSError, sqlite3.Error) as error:
            fix = (
                "check the path"
                if isinstance(error, FileNotFoundError)
                else "check free space, permissions and the hub"
            )
            complain(IngestError(str(error), fix))
            ctx.exit(1)
        return result


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="ingest")
def cli() -> None:
    """Load CSV, JSON, XML and Parquet files through Data Hub flows into local databases."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Records form no cycles, and the collector would walk them again and again.
    gc.set_threshold(100_000)
    # Or the interpreter would search all that is left for cycles, only to end.
    atexit.register(gc.freeze)
    cli(prog_name="ingest", windows_expand_args=False)
