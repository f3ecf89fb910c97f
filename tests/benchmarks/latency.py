"""How long a person or a client waits: for a save, a request, or a look-up."""

import contextlib
import functools
import http.client
import json
import signal
import statistics
import subprocess
import time
from itertools import islice

from tests.benchmarks import data, measure
from tests.benchmarks.cases import INGEST, URI


@contextlib.contextmanager
def running(folder, *arguments):
    with subprocess.Popen([INGEST, *arguments], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)


def spread(seconds):
    slowest = statistics.quantiles(seconds, n=100)[-1] if len(seconds) >= 100 else max(seconds)
    label = "99th percentile" if len(seconds) >= 100 else "slowest"
    return f"median {statistics.median(seconds) * 1000:.1f} ms, {label} {slowest * 1000:.1f} ms"


def watch(count, folder, inputs):
    path, module, seconds = data.make(inputs, "rows.csv", count), folder / "transforms/size.py", []
    source = module.read_text()
    with running(folder, "watch", path, "--flow", "f", "--json", *URI) as process:
        process.stdout.readline()
        for number in range(30):
            time.sleep(0.1)
            started = time.perf_counter()
            module.write_text(source.replace("large", f"large{number}").replace("small", f"small{number}"))
            if json.loads(process.stdout.readline())["changed"] != 1000:
                raise SystemExit("watch did not report the change")
            seconds.append(time.perf_counter() - started)
    return f"watch, {path.stat().st_size / 1e6:,.0f} MB of input, from save to result: {spread(seconds)}"


def serve(folder, _):
    seconds = []
    with running(folder, "serve", "--port", "0") as process:
        connection = http.client.HTTPConnection("127.0.0.1", int(process.stderr.readline().rpartition(b":")[2]))
        for row in data.rows(1000):
            body = json.dumps({"flowName": "f", "content": {"uri": f"/orders/{row['id']}.json", "value": row}}).encode()
            started = time.perf_counter()
            connection.request("POST", "/v1/resources/hubFlowRunner", body, {"Content-Type": "application/json"})
            if json.load(connection.getresponse())["jobStatus"] != "finished":
                raise SystemExit("a request failed")
            seconds.append(time.perf_counter() - started)
    return f"serve, one document through three steps into two databases: {spread(seconds)}"


def reads(folder, inputs):
    measure.run([INGEST, "import", data.make(inputs, "rows.csv", 1_000_000), *URI, "--collections", "all"], folder)
    uri = f"/orders/{next(data.rows(1_000_000))['id']}.json"
    commands = [["get", uri], ["count", "--collection", "all"], ["list"], ["list", "--json"]]
    times = (
        f"{' '.join(words).replace(uri, 'URI')} {measure.run([INGEST, *words], folder)[0]:.2f} s" for words in commands
    )
    return f"reads of 1,000,000 documents: {', '.join(times)}"


def history(folder, inputs):
    """1,000 jobs of 1,000 documents each."""
    import ingest

    rows = data.rows(1_000_000)
    for number in range(1000):
        data.write_csv(path := folder / f"{number}.csv", islice(rows, 1000))
        ingest.import_files(path, uri=URI[1], flow="f", steps=[1], project=folder)
    source = data.make(inputs, "rows.csv", 1_000_000)
    (folder / "flows/p.plan.yml").write_text(f"targets: {{load: {{kind: import, paths: '{source}', database: other}}}}")
    measure.run([INGEST, "build", "p"], folder)
    uri = f"/orders/{next(data.rows(1_000_000))['id']}.json"
    labels = {
        "trace": ["trace", uri],
        "report": ["report"],
        f"a plan with nothing to do over {source.stat().st_size // 10**6} MB": ["build", "p"],
    }
    times = (f"{label} {measure.run([INGEST, *words], folder)[0]:.2f} s" for label, words in labels.items())
    return f"1,000,000 documents from 1,000 jobs: {', '.join(times)}"


def writer(folder, _):
    """The store alone, fed from memory: what no number of workers can beat."""
    from ingest.delivery import delivery_of
    from ingest.model import Batch
    from ingest.stores.sqlite.writing import SqliteStore

    rows, deliveries = data.rows(1_000_000), []
    while chunk := list(islice(rows, 8000)):
        batch = Batch(
            "json",
            [f"/orders/{row['id']}.json" for row in chunk],
            [json.dumps(row).encode() for row in chunk],
            range(len(chunk)),
        )
        deliveries.append(delivery_of(batch, "job", "stage", None, {}, batch.places))
    started, store = time.perf_counter(), SqliteStore(str(folder / "alone.sqlite"), str(folder))
    for delivery in deliveries:
        store.add(delivery)
    store.settle(list(store.contests()))
    store.commit()
    store.close()
    return f"the SQLite writer alone, 1,000,000 documents with random keys: {time.perf_counter() - started:.2f} s"


CASES = {
    "watch-small": functools.partial(watch, 8000),
    "watch-large": functools.partial(watch, 10_000_000),
    "serve": serve,
    "reads": reads,
    "history": history,
    "writer": writer,
}
