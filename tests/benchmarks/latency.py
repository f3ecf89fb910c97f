"""How long a person or a client waits: for a save, a request, or a look-up."""

import contextlib
import functools
import http.client
import json
import signal
import statistics
import subprocess
import time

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


CASES = {
    "watch-small": functools.partial(watch, 8000),
    "watch-large": functools.partial(watch, 10_000_000),
    "serve": serve,
    "reads": reads,
}
