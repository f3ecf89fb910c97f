import contextlib
import socket
import threading
from typing import Any

import click

from ingest.cli import options
from ingest.cli.output import complain, say
from ingest.engine.realtime import Service
from ingest.errors import UsageError
from ingest.watch.changes import Cancelled, Watcher


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but a loopback address needs a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=8010, show_default=True, help="0 takes a free one.")
@click.option("--token", envvar="INGEST_TOKEN", help="Clients must send it as a bearer token. Or set INGEST_TOKEN.")
@click.option("--max-body", type=click.IntRange(1, 900), default=16, show_default=True, metavar="MB")
@click.option("--watch", is_flag=True, help="Reload flows and modules when they are saved.")
@options.poll
@options.trace
@options.store
@options.common
def command(host: str, port: int, token: str | None, max_body: int, **values: Any) -> None:
    """Serve Data Hub's REST endpoints."""
    try:
        import uvicorn

        from ingest.server import app, guard
    except ImportError:
        raise UsageError(
            "serving needs Starlette and uvicorn", "install ingest with its extra: pip install '.[serve]'"
        ) from None
    if not token and not guard.is_loopback(host):
        raise UsageError(f"serving on {host} would let other machines write to the hub", "set --token or INGEST_TOKEN")
    with contextlib.ExitStack() as stack:
        hub = options.hub_of(values)
        # Before the project is loaded, so that no save falls in between.
        watcher = stack.enter_context(Watcher(values["project"], hub.path, values["poll"])) if values["watch"] else None
        service = stack.enter_context(contextlib.closing(Service(values["project"], hub)))
        if watcher:
            threading.Thread(target=_reload, args=(service, watcher), daemon=True).start()
        for problem in service.problems:
            complain(problem)
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}", "choose another --port") from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        say(f"serving on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        routes = app.make_app(service, token or None, max_body << 20)
        config = uvicorn.Config(
            routes, log_level="warning", lifespan="off", server_header=False, timeout_graceful_shutdown=3
        )
        server = uvicorn.Server(config)
        service.closing = lambda: server.should_exit
        server.run([listener])


def _reload(service: Service, watcher: Watcher) -> None:
    while change := watcher.wait():
        with contextlib.suppress(Cancelled):
            problems = service.reload(watcher.cancel_on_save)
            for problem in problems:
                complain(problem)
            say("still serving the last good code" if problems else f"reloaded {', '.join(change.code)}")
