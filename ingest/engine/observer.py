"""What a job tells whoever started it while it runs."""

from typing import Any

from msgspec.structs import asdict

from ingest import jsontext
from ingest.delivery import Delivery
from ingest.model import Document, Origin, Reject


class Observer:
    may_fork = True
    """False if the caller has threads, which a forked process would lose in the middle of their work."""

    def waiting(self) -> None:
        """Called often while the job waits for a worker. It may raise to cancel the job."""

    def begin(self, label: str, size: int) -> None:
        """A stage starts on so many bytes."""

    def advance(self, size: int, records: int) -> None:
        """So many more bytes and records have been through the workers."""

    def deliver(self, database: str, delivery: Delivery) -> None:
        """Documents on their way to a database."""

    def reject(self, reject: Reject) -> None:
        """Called once the reject is kept."""

    def note(self, file: str | None, text: str) -> None:
        """Something was detected or passed over."""


class FullOutput(Observer):
    """Keeps what each step writes, if asked to, for the option `fullOutput`."""

    def __init__(self, wanted: bool) -> None:
        self._outputs: dict[str | None, dict[str, Any]] | None = {} if wanted else None

    def deliver(self, database: str, delivery: Delivery) -> None:
        if self._outputs is not None:
            batch, own = delivery.batch(), self._outputs.setdefault(delivery.step, {})
            for uri, content in zip(batch.uris, batch.contents()):
                row = asdict(jsontext.row(Document(uri, batch.format, content, batch.context, Origin())))
                own[uri] = {"uri": row.pop("uri"), "value": row.pop("content"), "context": row}

    def added_to(self, response: dict[str, Any]) -> dict[str, Any]:
        for step in response["stepResponses"].values() if self._outputs is not None else ():
            step["fullOutput"] = (self._outputs or {}).get(step["stepName"], {})
        return response
