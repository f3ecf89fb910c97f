"""`make bench`, or `make bench ARGS="csv xml --rounds 5"`: runs ingest and its peers in turn and prints a table."""

import argparse
import re
import shutil
import statistics
import tempfile
from pathlib import Path

from tests.benchmarks import data, latency, measure
from tests.benchmarks.cases import CASES, write_project


def attempt(case, label, command, count, arguments, first):
    def fill(word):
        if not (name := re.fullmatch(r"\{([\w.]+)\}", word)):
            return word
        sizes = {"input": count, "tenth": count // 10, "thousand": 1000}
        return data.make(arguments.data, case.input if name[1] in sizes else name[1], sizes.get(name[1], count))

    folder = Path(tempfile.mkdtemp(dir=arguments.data))
    try:
        if label == "ours" or label.startswith("ingest"):
            write_project(folder)
        for earlier in case.before.get(label, ()):
            measure.run(list(map(fill, earlier)), folder)
        seconds, memory = measure.run(list(map(fill, command)), folder, sampled=first)
        check = first and not arguments.no_check
        return seconds, memory, measure.digest(folder, case.databases) if check and case.databases else None
    finally:
        shutil.rmtree(folder)


def compare(case, arguments):
    count = max(10, round(case.count * arguments.scale))
    runs = {label: [] for label in ("ours", *case.peers)}
    # The first round reads the input into the system's cache, measures memory and compares the documents.
    for number in range(1 + arguments.rounds):
        for label, command in {"ours": case.ours, **case.peers}.items():
            runs[label].append(attempt(case, label, command, count, arguments, not number))
    digests = {label: found[0][2] for label, found in runs.items()}
    if len(set(digests.values())) > 1 or digests["ours"] == (0, 0):
        raise SystemExit(f"{case.name}: the documents differ or are missing: {digests}")
    times = {label: statistics.median(run[0] for run in found[1:]) for label, found in runs.items()}
    memory = {label: found[0][1] for label, found in runs.items()}
    best = min(case.peers, key=times.get)
    ratio = times[best] / times["ours"]
    bar = "" if case.bar is None else f"{case.bar:g}x, {'met' if ratio >= case.bar else 'missed'}"
    ours, theirs = (f"{times[label]:.2f} s, {memory[label]:.0f} MB" for label in ("ours", best))
    return f"| {case.name} | {count:,} | {ours} | {best} | {theirs} | {ratio:.2f}x | {bar} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="CASE", help=", ".join([*(case.name for case in CASES), *latency.CASES])
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of records")
    parser.add_argument("--no-check", action="store_true", help="skip comparing the documents, while tuning")
    parser.add_argument("--data", type=Path, default=Path(tempfile.gettempdir(), "ingest-benchmark"))
    arguments = parser.parse_args()
    arguments.data.mkdir(exist_ok=True)
    print("| Case | Records | ingest | Peer | Peer's time | Ratio | Bar |\n|-|-|-|-|-|-|-|")
    for case in CASES:
        if not arguments.names or case.name in arguments.names:
            print(compare(case, arguments), flush=True)
    for name, function in latency.CASES.items():
        if not arguments.names or name in arguments.names:
            with tempfile.TemporaryDirectory(dir=arguments.data) as folder:
                write_project(Path(folder))
                print(function(Path(folder), arguments.data), flush=True)


main()
