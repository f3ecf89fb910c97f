"""What a running module may do to the databases. It reads their last commit; its writes go through the job's writer."""

from collections.abc import Callable

from ingest.steps.content import Content
from ingest.stores import Readable


class Access:
    def __init__(self) -> None:
        self.open: Callable[[str], Readable] | None = None
        """Set while steps run in this process."""
        self.database = "staging"
        self.writable = False
        self.writes: list[tuple[str, Content]] = []
        self.inputs: dict[int, str] = {}
        """The URIs that entered the step, by place, if it has a hook."""


current = Access()
