"""What a person sees while a job runs, and when it ends."""

import sys
import time
from typing import Any, NoReturn, Self

from msgspec import structs

from ingest.cli import mlcp
from ingest.cli.output import plural, reject_line, say, show, write_json
from ingest.delivery import Delivery
from ingest.engine.observer import FullOutput
from ingest.engine.session import Summary
from ingest.model import Reject

_MAX_REJECTS, _MAX_NOTES = 20, 20
_BAR_DELAY = 0.3


class Console(FullOutput):
    def __init__(self, full_output: bool = False) -> None:
        super().__init__(full_output)
        self.started = time.monotonic()
        self._bar: Any = None
        self._label = ""
        self._databases: dict[str, None] = {}
        self._size = self._done = self._records = self._rejects = self._unread = self._notes = 0
        self._fix: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._close_bar()
        if self._notes > _MAX_NOTES:
            say(f"... and {self._notes - _MAX_NOTES:,} more notes; `ingest jobs JOB` shows all")
        if self._rejects > _MAX_REJECTS:
            say(f"... and {self._rejects - _MAX_REJECTS:,} more rejects")
        if kind is KeyboardInterrupt and self._label not in ("", "retry"):
            say("\n`ingest resume` goes on from the last checkpoint", nl=False)

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def begin(self, label: str, size: int) -> None:
        self._close_bar()
        self._label, self._size, self._done, self._records = label, size, 0, 0

    def advance(self, size: int, records: int) -> None:
        self._done += size
        self._records += records
        # A quick job is over before tqdm would have loaded.
        if self._bar is None and time.monotonic() - self.started > _BAR_DELAY and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._label, total=self._size, initial=self._done, unit="B", unit_scale=True, leave=False
            )
        if self._bar is not None:
            self._bar.set_postfix_str(f"{self._records:,} records", refresh=False)
            self._bar.update(min(self._done, self._size) - self._bar.n)

    def deliver(self, database: str, delivery: Delivery) -> None:
        super().deliver(database, delivery)
        self._databases[database] = None

    def _say(self, text: str, **style: Any) -> None:
        if self._bar is not None:
            self._bar.clear()
        say(text, **style)

    def reject(self, reject: Reject) -> None:
        self._rejects += 1
        self._unread += reject.uri is None
        if self._rejects <= _MAX_REJECTS:
            self._say(reject_line(reject), fg="red")
            if reject.fix and reject.fix != self._fix:
                self._say(f"  fix: {reject.fix}")
            self._fix = reject.fix

    def note(self, file: str | None, text: str) -> None:
        self._notes += 1
        if self._notes <= _MAX_NOTES:
            self._say(f"{file}: {text}" if file else text, dim=True)

    def _counters(self, summary: Summary) -> dict[str, int]:
        """MLCP's. What cannot be read never reaches its writer."""
        counts, expected = (
            summary.counts,
            {"ESTIMATED_INPUT_RECORDS": summary.counts.read} if summary.job.request.selection else {},
        )
        return expected | {
            "INPUT_RECORDS": counts.read,
            "OUTPUT_RECORDS": counts.read - self._unread,
            "OUTPUT_RECORDS_COMMITTED": counts.loaded + counts.skipped,
            "OUTPUT_RECORDS_FAILED": counts.rejected - self._unread,
        }

    def finish(self, summary: Summary, as_json: bool, dry_run: bool = False) -> NoReturn:
        job, counts = summary.job, summary.counts
        if as_json:
            write_json({"jobId": job.id, "jobStatus": job.status, **structs.asdict(counts)})
        else:
            seconds = time.monotonic() - self.started
            parts = f"{counts.loaded:,} loaded, {counts.skipped:,} skipped, {counts.rejected:,} rejected"
            show(f"Read {plural(counts.read, 'record')} in {seconds:.1f} s: {parts}.")
            databases = " and ".join(self._databases or job.databases) or "no database"
            where = f"{plural(counts.written, 'document')} to {databases}"
            replaced = f" ({counts.replaced:,} replaced)" if counts.replaced else ""
            show(
                f"Dry run: would write {where}." if dry_run else f"Wrote {where}{replaced}. Job {job.id}: {job.status}."
            )
        if any(name.startswith(("input_", "output_")) for name in mlcp.given()):
            mlcp.show_counters(self._counters(summary), time.monotonic() - self.started, as_json)
        if counts.rejected and not dry_run:
            say("`ingest rejects` lists what was rejected; `ingest retry` runs it again.")
        if job.status == "stop-on-error" and not dry_run:
            say("The job stopped at its error limit; `ingest resume` goes on with the next record.")
        sys.stdout.flush()
        sys.exit(1 if counts.rejected or job.error else 0)
