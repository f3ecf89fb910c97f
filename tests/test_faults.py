"""Kills, interrupts and full disks, with real processes. INGEST_KILL_ROUNDS sets the rounds for each store."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest
from tinydb import TinyDB

from tests.conftest import counts, wait_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
# Commits after every piece, so that a kill often lands inside one.
EAGER = "import ingest.engine.writer as w, ingest.cli as c; w.COMMIT_SECONDS = 0; c.main()"
GATE = """
    import os, time
    def main(content, options):
        while content.uri.endswith("/1500.json") and os.path.exists("hold"):
            open("reached", "w").close()
            time.sleep(0.02)
        return content
"""


def group(process):
    def alive(other):
        try:
            return os.getpgid(other.pid) == process.pid and other.status() != psutil.STATUS_ZOMBIE
        except (OSError, psutil.Error):
            return False

    return [other for other in psutil.process_iter() if alive(other)]


def state(cli, hub):
    found = {}
    for database in ("staging", "final"):
        rows = cli.documents(database, "--hub", hub).values()
        found[database] = [(row["uri"], row["content"], row["collections"]) for row in rows]
    job = cli.lines("jobs", "--hub", hub)[0]
    totals = [job[key] for key in ("read", "loaded", "skipped", "rejected", "written", "replaced", "jobStatus")]
    return found, cli.rejects("--hub", hub), totals


def assert_opens(cli, hub, store):
    for database in ("staging", "final"):
        if store == "sqlite" and os.path.exists(path := f"{hub}/{database}.sqlite"):
            with closing(sqlite3.connect(path)) as db:
                assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        if store == "tinydb" and os.path.exists(path := f"{hub}/{database}.json"):
            with TinyDB(path) as db:
                assert all("uri" in row for row in db.all())
        for path in (cli.root / hub / database).rglob("*.json") if store == "files" else ():
            assert json.loads(path.read_text())
        assert len(cli.documents(database, "--hub", hub)) == int(
            cli("count", "--hub", hub, "--database", database).stdout
        )


def test_a_kill_at_any_moment_then_resume_gives_the_unbroken_result(cli, store):
    chance = random.Random(store)
    for name in "ab":
        rows = (f"{chance.randrange(2500)},{chance.randrange(3)}{',x' * (n % 97 == 0)}\n" for n in range(700))
        cli.write(f"in/{name}.csv", "id,v\n" + "".join(rows))
    cli.write("seed.csv", "id,v\n" + "".join(f"{n},old\n" for n in range(0, 2500, 9)))
    cli.module("s", "def main(content, options):\n    return [] if content.uri.endswith('7.json') else content")
    cli.flow("ingest", "s")

    def start(hub):
        cli.load("seed.csv", "--uri", "/{id}.json", "--store", store, "--hub", hub)
        line = [
            "import",
            "in",
            "--flow",
            "f",
            "--uri",
            "/{id}.json",
            "--piece-size",
            "400",
            "--job-id",
            "j",
            "--hub",
            hub,
        ]
        return subprocess.Popen([sys.executable, "-c", EAGER, *line], start_new_session=True, stderr=subprocess.DEVNULL)

    def has_job(hub):
        return cli("jobs", "j", "--hub", hub).exit_code == 0

    unbroken = start("whole")
    wait_for(lambda: has_job("whole"))
    began = time.monotonic()
    unbroken.wait()
    seconds, expected = time.monotonic() - began, state(cli, "whole")
    for round in range(int(os.environ.get("INGEST_KILL_ROUNDS", 3))):
        process = start(hub := f"hub{round}")
        wait_for(lambda hub=hub: has_job(hub))
        time.sleep(chance.random() * seconds * 0.9)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        assert_opens(cli, hub, store)
        cli("resume", "--hub", hub, code=1)
        assert state(cli, hub) == expected


@pytest.fixture
def held(cli):
    """An import that has a checkpoint after some records, and waits in a step."""
    cli.module("gate", GATE)
    cli.flow("ingest", "gate")
    cli.write("hold", "")
    path = cli.write("a.csv", "id,pad\n" + "".join(f"{n},{'x' * 40}\n" for n in range(1, 3001)))
    process = cli.start("import", path, "--flow", "f", "--workers", 2)
    wait_for(lambda: os.path.exists("reached") and cli.lines("jobs")[0]["read"])
    yield process
    for other in group(process):
        other.kill()
    process.communicate()


def test_readers_work_during_a_load_and_a_second_job_is_refused(cli, held):
    assert 0 < len(cli.contents()) < 1500
    assert cli.lines("jobs")[0]["jobStatus"] == "started"
    assert "another job is running" in cli("import", cli.write("b.json", "{}"), code=2).stderr
    os.remove("hold")
    assert held.wait(30) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind_and_resume_goes_on_mid_file(cli, held, number):
    os.killpg(held.pid, number)
    assert held.wait(30) == 130
    assert "Traceback" not in held.stderr.read()
    assert (group(held), os.listdir("hub/.ingest/scratch")) == ([], [])
    assert cli.lines("jobs")[0]["jobStatus"] == "canceled"
    cli.module(
        "gate", "def main(content, options):\n    content.context.collections.append('late')\n    return content"
    )
    assert counts(cli.summary("resume")) == (3000, 0, 0)
    rows = cli.documents("final").values()
    assert 1500 <= sum("late" in row["collections"] for row in rows) < 3000 == len(rows)
    assert len({row["metadata"]["datahubCreatedOn"] for row in rows}) == 1


def test_workers_do_not_outlive_a_killed_parent(held):
    held.kill()
    wait_for(lambda: not group(held))


def test_resume_notices_a_changed_input(cli, held):
    os.killpg(held.pid, signal.SIGKILL)
    held.wait()
    path, before = cli.root / "a.csv", cli("count").stdout
    stamp = path.stat().st_mtime_ns
    path.write_text(path.read_text().replace("2999,x", "2999,y"))
    os.utime(path, ns=(stamp, stamp))
    assert "a.csv: the file has changed" in cli("resume", code=2).stderr
    assert cli("count").stdout == before


@pytest.mark.parametrize("store", ["sqlite", "tinydb"])
def test_a_full_disk_is_reported_and_resume_finishes(cli, store):
    import resource

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    path = cli.write("a.csv", "id,pad\n" + "".join(f"{n},{'x' * 80}\n" for n in range(40_000)))
    result = cli.process("import", path, "--store", store, "--piece-size", 100_000, preexec_fn=small_disk)
    assert result.returncode == 1 and "ingest resume" in result.stderr
    assert_opens(cli, "hub", store)
    assert counts(cli.summary("resume")) == (40_000, 0, 0)
    assert cli("count").stdout == "40000\n"
