import contextlib
from typing import Any

import click

from ingest import jsontext
from ingest.cli import options
from ingest.cli.output import plural, reject_line, say, show, write_lines
from ingest.jobs import rejects
from ingest.jobs.history import History

_EXAMPLES = 5


@click.command("rejects")
@options.job
@click.option("--output", "-o", metavar="PATH", help="Write the raw records to this new file, or folder if several.")
@click.option("--all", "everything", is_flag=True, help="Show every reject, not a few of each cause.")
@options.common
def command(job_id: str | None, **values: Any) -> None:
    """List a job's rejected records, grouped by cause."""
    with contextlib.closing(History(options.existing_hub(values))) as history:
        job = history.find(job_id)
        if values["output"]:
            written, left = rejects.save(job, history, values["output"])
            for path, count in written.items():
                say(f"wrote {plural(count, 'record')} to {path}")
            if left or not written:
                say(f"{plural(left, 'reject')} without raw text, such as unreadable files, left out")
        elif values["as_json"]:
            write_lines(jsontext.dump(rejects.row(reject)) for reject in history.rejects(job.key))
        elif not job.counts.rejected:
            say(f"job {job.id} has no rejects")
        else:
            for group in rejects.grouped(history.rejects(job.key), None if values["everything"] else _EXAMPLES):
                _show_group(group)


def _show_group(group: rejects.Group) -> None:
    show(f"{group.count:,} x {group.cause}")
    for reject in group.examples:
        show(f"  {reject_line(reject)}")
        if raw := rejects.raw_text(reject):
            show(f"    | {' '.join(raw[:200].splitlines())}{'...' * (len(raw) > 200)}")
    if group.count > len(group.examples):
        show(f"  ... and {group.count - len(group.examples):,} more (--all shows them)")
    first = group.examples[0]
    show((first.trace or "") + (f"  fix: {first.fix}\n" if first.fix else ""))
