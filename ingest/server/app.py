"""The routes."""

import sqlite3
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from ingest import jsontext
from ingest.api import Database
from ingest.engine.realtime import Reply, Service
from ingest.errors import BadRecord, IngestError, UsageError
from ingest.jobs.job import Request
from ingest.model import Batch, Context, Format
from ingest.project.artifacts import parse_options
from ingest.project.definitions import DEFAULT_FLOW
from ingest.project.flows import parse_permissions
from ingest.readers.sources import extension
from ingest.server import bodies, guard
from ingest.stores.hub import STAGING, database_name

_MEDIA = {
    "json": "application/json",
    "xml": "application/xml",
    "text": "text/plain",
    "binary": "application/octet-stream",
}
_PUT_PARAMETERS = (
    "uri",
    "database",
    "collection",
    "quality",
    "transform",
    *(f"trans:{key}" for key in ("flow-name", "step", "options", "job-id")),
)
_BY_EXTENSION: dict[str, Format] = {".json": "json", ".xml": "xml", ".txt": "text"}
# A stored document must not run as a page if someone opens its address.
_INERT = {"X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox; default-src 'none'"}


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(jsontext.dump(value), status, _INERT | dict(headers or {}), _MEDIA["json"])


def _error(_: HttpRequest, error: Exception) -> Response:
    status, message, headers = 500, str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, IngestError):
        status = 400 if isinstance(error, UsageError | BadRecord) else 500
        message += f" (line {error.line})" * bool(error.line and not error.file) + (
            f"; {error.fix}" if error.fix else ""
        )
    about = {"statusCode": status, "status": HTTPStatus(status).phrase, "message": message}
    return _json({"errorResponse": about}, status, headers)


def _format(request: HttpRequest) -> Format | None:
    media = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    kind, _, subtype = media.partition("/")
    return _BY_EXTENSION.get("." + subtype.rpartition("+")[2]) or ("text" if kind == "text" else None)


class _Routes:
    def __init__(self, service: Service, max_body: int) -> None:
        self._service, self._max_body = service, max_body

    async def _body(self, request: HttpRequest) -> bytes:
        too_large = HTTPException(413, f"the body is larger than {self._max_body >> 20} MB; raise --max-body")
        if int(request.headers.get("content-length", 0)) > self._max_body:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            if len(body) + len(chunk) > self._max_body:
                raise too_large
            body += chunk
        return bytes(body)

    async def _run(self, request: Request, batches: list[Batch]) -> Reply:
        flows = [DEFAULT_FLOW, None, *(flow.name for flow in self._service.project.all("flow"))]
        if request.flow not in flows:
            raise HTTPException(404, f"there is no flow {request.flow!r}")
        return await run_in_threadpool(self._service.run, request, batches)

    async def run_flow(self, request: HttpRequest) -> Response:
        if (format := _format(request)) not in ("json", "xml"):
            raise HTTPException(415, "send application/json or application/xml")
        parse = bodies.json_input if format == "json" else bodies.xml_input
        return _json((await self._run(*parse(await self._body(request)))).response)

    async def documents(self, request: HttpRequest) -> Response:
        if not (uri := request.query_params.get("uri")):
            raise HTTPException(400, "the parameter uri is missing")
        known = _PUT_PARAMETERS if request.method == "PUT" else ("uri", "database")
        for key, value in request.query_params.multi_items():
            if not (key in known or (key.startswith("perm:") and "quality" in known)) or "\ufffd" in value:
                raise HTTPException(400, f"the parameter {key} is not supported, or is not UTF-8")
        name = database_name(request.query_params.get("database", STAGING))
        if request.method == "PUT":
            return await self._put(request, uri)
        document = await run_in_threadpool(self._service.read, name, lambda store: Database(name, store).get(uri))
        if document is None:
            raise HTTPException(404, f"{name} has no document {uri}")
        return Response(document.content, headers=_INERT, media_type=_MEDIA[document.format])

    async def _put(self, request: HttpRequest, uri: str) -> Response:
        given = request.query_params
        pairs = ",".join(f"{key[5:]},{value}" for key, value in given.multi_items() if key.startswith("perm:"))
        try:
            context = Context(given.getlist("collection"), {}, parse_permissions(pairs), int(given.get("quality", 0)))
        except ValueError:
            raise HTTPException(400, "quality must be an integer") from None
        run = Request(database=given.get("database"), permissions=pairs, job_id=given.get("trans:job-id"))
        if transform := given.get("transform"):
            if transform != "mlRunIngest":
                raise HTTPException(400, f"there is no transform {transform!r}, only mlRunIngest")
            if "trans:flow-name" in given and "trans:step" not in given:
                raise HTTPException(404, "trans:flow-name needs trans:step")
            run.flow, run.steps = given.get("trans:flow-name", DEFAULT_FLOW), [given.get("trans:step", "1")]
            run.single, run.options = True, parse_options(given.get("trans:options"), "trans:options")
        format = _BY_EXTENSION.get(extension(uri)) or _format(request) or "binary"
        reply = await self._run(run, [bodies.document(uri, format, await self._body(request), context)])
        if reply.job.counts.rejected:
            messages = [message for step in reply.response["stepResponses"].values() for message in step["stepOutput"]]
            raise HTTPException(400, "; ".join(messages))
        return Response(status_code=204 if reply.job.counts.replaced else 201)


def make_app(service: Service, token: str | None, max_body: int) -> Starlette:
    def guarded(handler: Callable[[HttpRequest], Awaitable[Response]]) -> Callable[[HttpRequest], Awaitable[Response]]:
        async def endpoint(request: HttpRequest) -> Response:
            guard.admit(request.headers, token)
            return await handler(request)

        return endpoint

    handlers = _Routes(service, max_body)
    routes = [
        Route("/v1/resources/hubFlowRunner", guarded(handlers.run_flow), methods=["POST"]),
        Route("/v1/documents", guarded(handlers.documents), methods=["GET", "PUT"]),
    ]
    errors = (HTTPException, IngestError, OSError, sqlite3.Error)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(errors, _error))
