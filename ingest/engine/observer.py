"""What a job tells whoever started it while it runs."""

from ingest.model import Delivery, Reject


class Observer:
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
