"""A real watch process, and real saves."""

import contextlib
import json
import os
import queue
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.conftest import wait_for
from tests.test_faults import group
from tests.test_serve import RUNNER, serve  # noqa: F401

STEP = "import helper\ndef main(c, o):\n    c.value['v'] = helper.V if c.value['id'] in {} else 0\n    return c\n"


class Watch:
    def __init__(self, process):
        self.process, self.lines = process, queue.Queue()
        threading.Thread(target=lambda: [self.lines.put(line) for line in process.stdout], daemon=True).start()

    def next(self):
        return json.loads(self.lines.get(timeout=30))

    def counts(self):
        run = self.next()
        assert run["ok"], run
        return run["added"], run["changed"], run["removed"], run["rejected"]

    def text(self):
        return "".join(iter(lambda: self.lines.get(timeout=30), "\n"))

    def is_silent(self):
        time.sleep(0.7)
        return self.lines.empty()


@pytest.fixture
def watch(cli):
    cli.write("in/a.csv", "id\n1\n2\n3\n")
    cli.module("helper", "V = 1")
    cli.module("s", STEP.format(["1", "2"]))
    cli.flow(("s", {"sourceQuery": "cts.collectionQuery('raw')"}))
    started = []

    def start(*options):
        started.append(cli.start("watch", *options))
        return Watch(started[-1])

    yield start
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
        wait_for(lambda process=process: not group(process))
        errors = process.stderr.read()
        assert "Traceback" not in errors and "Warning" not in errors, errors


@pytest.mark.parametrize("poll", [[], ["--poll"]])
def test_each_save_is_one_run_on_the_code_that_is_on_disk(cli, watch, poll):
    watching = watch("in", "--flow", "f", "--json", *poll)
    assert watching.counts() == (3, 0, 0, 0)
    helper = cli.root / "transforms/helper.py"
    stamp = helper.stat().st_mtime_ns
    for value in (2, 3):
        os.utime(cli.write("transforms/.helper.tmp", f"V = {value}"), ns=(stamp, stamp))
        os.replace("transforms/.helper.tmp", helper)
        assert watching.counts() == (0, 2, 0, 0)
    cli.module("s", STEP.format(["1"]))
    assert watching.counts() == (0, 1, 0, 0)
    cli.write("in/a.csv", "id\n1\n2\n")
    assert watching.counts() == (0, 0, 1, 0)
    cli.flow(("s", {"collections": ["new"]}))
    assert watching.counts() == (0, 2, 0, 0)
    for name in (
        "transforms/.s.py.swp",
        "transforms/s.py~",
        "transforms/4913",
        "transforms/__pycache__/s.pyc",
        "hub/x.json",
        "notes.txt",
    ):
        cli.write(name, "x")
    assert watching.is_silent()
    assert os.listdir("hub") == ["x.json"]


def test_it_survives_broken_edits_and_compares_with_the_last_good_run(cli, watch):
    watching = watch("in", "--flow", "f", "--json")
    watching.counts()
    for source, message in [
        ("V = (", "SyntaxError"),
        ("import sys; sys.exit(1)", "SystemExit"),
        ("import os; os._exit(1)", "ended the process"),
        ("W = 1", None),
    ]:
        cli.module("helper", source)
        run = watching.next()
        assert (message in run["error"] and not run["ok"]) if message else (run["rejected"], run["removed"]) == (2, 0)
    os.rename("transforms/helper.py", "transforms/other.py")
    assert "No module named" in watching.next()["error"]
    cli.write("flows/f.flow.json", "{")
    assert "invalid JSON" in watching.next()["error"]
    cli.flow("s")
    watching.next()
    cli.module("helper", "V = 1")
    assert watching.counts() == (0, 0, 0, 0)


@pytest.mark.parametrize("endless", ["while True: pass", "def main(c, o):\n    while True: pass"])
def test_the_next_save_cancels_an_endless_run(cli, watch, endless):
    watching = watch("in", "--flow", "f", "--json")
    watching.counts()
    cli.module("s", endless)
    assert watching.is_silent()
    cli.module("s", STEP.format(["1"]))
    assert watching.counts() == (0, 1, 0, 0)


def test_what_a_person_sees(cli, watch):
    watching = watch("in", "--flow", "f")
    assert "3 records" in watching.text()
    cli.module("helper", "V = 'new'\nprint('hello')")
    text = watching.text()
    assert all(
        part in text
        for part in ("reloaded transforms/helper.py", "2 changed", "~ final /in/a.csv/1.json", '/v: 1 -> "new"')
    )
    assert watching.process.stderr.readline() == "hello\n"
    cli.module("s", "def main(c, o):\n    return c if c.value['id'] != '2' else 1 / 0")
    text = watching.text()
    assert all(
        part in text for part in ("in/a.csv:3: step s: ZeroDivisionError", "record: 2", '"transforms/s.py", line 2')
    )
    assert "custom.py" not in text


def test_the_sample_is_spread_over_the_files(cli, watch):
    cli.write("in/b.csv", "id\n" + "b\n" * 5000)
    cli.write("in/c.csv", "id\n" + "c\n" * 5000)
    watching = watch("in", "--flow", "f", "--json", "--limit", 103)
    assert watching.counts() == (103, 0, 0, 0)
    cli.module("s", STEP.format(["1", "2", "c"]))
    assert watching.counts() == (0, 50, 0, 0)


def test_with_no_path_the_sample_comes_from_the_source_query(cli, watch):
    cli.load("in", "--collections", "raw", "--limit", 2)
    assert watch("--flow", "f", "--json").counts() == (2, 0, 0, 0)
    assert cli.contents("final") == {}


def test_with_nothing_it_checks_the_project(cli, watch):
    watching = watch("--json")
    watching.counts()
    os.remove("transforms/s.py")
    assert "missing" in watching.next()["error"]


def test_write_makes_a_drop_folder(cli, watch):
    watching = watch("in", "--flow", "f", "--json", "--write", "--settle", 0.3)
    assert watching.counts() == (3, 0, 0, 0)
    with open("in/b.csv", "w") as file:
        for line in ("id\n", "4\n", "5\n"):
            file.write(line)
            file.flush()
            time.sleep(0.5)
    assert watching.counts() == (2, 0, 0, 0)
    cli.module("helper", "V = 2")
    assert watching.counts() == (0, 5, 0, 0)
    assert cli.contents("final")["/in/a.csv/1.json"]["v"] == 2 and watching.is_silent()
    cli.write("in/c.csv", "id\n6\n")
    os.killpg(watching.process.pid, signal.SIGINT)
    watching.process.wait(30)
    again = watch("in", "--flow", "f", "--json", "--write", "--settle", 0)
    assert again.counts() == (1, 0, 0, 0)


def test_memory_stays_flat(cli, watch):
    watching = watch("in", "--flow", "f", "--json")
    process, readings = psutil.Process(watching.process.pid), []
    watching.counts()
    for value in range(int(os.environ.get("INGEST_RELOADS", 30))):
        cli.module("helper", f"V = {value + 2}")
        assert watching.counts() == (0, 2, 0, 0)
        readings.append((process.memory_info().rss, process.num_fds()))
    assert readings[-1][0] < readings[9][0] + 4e6 and readings[-1][1] <= readings[9][1] + 12


def test_serve_keeps_the_last_good_code(cli, serve):  # noqa: F811
    server = serve("--watch")
    cli.module("s", "def main(c, o):\n    c.value = 'second'\n    return c")
    assert "reloaded" in server.process.stderr.readline()
    cli.module("s", "def main(")
    assert "SyntaxError" in server.process.stderr.readline()
    server.run("/a")
    assert cli.contents("final") == {"/a": "second"}


def test_a_save_frees_a_server_from_an_endless_step(cli, serve):  # noqa: F811
    cli.module("s", "def main(c, o):\n    open('entered', 'w').close()\n    while True: pass")
    server = serve("--watch")
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(server.send, "POST", RUNNER, {"flowName": "f", "content": {"uri": "/a", "value": {}}})
        wait_for(lambda: os.path.exists("entered"))
        cli.module("s", "def main(c, o):\n    return c")
        assert stuck.result()[0] == 500
    assert "reloaded" in server.process.stderr.readline()
    assert server.run("/a")["jobStatus"] == "finished"
