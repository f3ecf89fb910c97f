"""Times a whole process, and compares what two of them wrote."""

import contextlib
import json
import os
import sqlite3
import threading
import time
import zlib

import psutil


def run(command, folder, sampled=False):
    """Wall seconds and, if `sampled`, the peak of the resident memory of all its processes together, in MB.

    Sampling takes a share of a core, so such a run's time is of no use.
    """
    if hasattr(os, "sync"):
        os.sync()
    peak, finished = 0, threading.Event()

    def watch():
        nonlocal peak
        while sampled and not finished.wait(0.02):
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))

    (folder / "stdout").unlink(missing_ok=True)
    with open(folder / "stdout", "wb") as out, open(folder / "stderr", "wb") as err:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=out, stderr=err)
        (watcher := threading.Thread(target=watch)).start()
        code = os.waitstatus_to_exitcode(os.waitpid(process.pid, 0)[1])
        seconds = time.perf_counter() - started
    finished.set()
    watcher.join()
    if code not in (0, 1) or "Traceback" in (folder / "stderr").read_text():
        raise SystemExit(f"{command} failed:\n{(folder / 'stderr').read_text()}")
    return seconds, peak / 1e6


def _query(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as db:
        yield from db.execute(statement)


def _documents(folder, database):
    """From a hub or a peer's output, without the help of ingest."""
    root = folder / "hub" if (folder / "hub").exists() else folder
    if database == "stdout":
        with open(folder / database, encoding="utf-8") as file:
            yield from (("", line) for line in file)
    elif (path := root / f"{database}.sqlite").exists():
        ours = root != folder
        yield from _query(path, "SELECT uri, content FROM documents" if ours else "SELECT uri, doc FROM docs")
    elif (path := root / f"{database}.duckdb").exists():
        import duckdb

        with duckdb.connect(path) as db:
            cursor = db.execute("SELECT uri, doc FROM docs")
            while chunk := cursor.fetchmany(10_000):
                yield from chunk
    elif (path := root / f"{database}.json").exists():
        yield from (
            (row["uri"], json.dumps(row["content"])) for row in json.loads(path.read_text())["_default"].values()
        )
    else:
        yield from ((f"/orders/{path.name}", path.read_text()) for path in (root / database).rglob("*.json"))


def digest(folder, databases):
    """The number of documents and a sum of their checksums. White space and key order do not count."""
    count = total = 0
    for database in databases:
        for uri, text in _documents(folder, database):
            plain = text if text.startswith("<") else json.dumps(json.loads(text), sort_keys=True)
            count, total = count + 1, total + zlib.crc32(f"{database} {uri} {plain}".encode())
    return count, total
