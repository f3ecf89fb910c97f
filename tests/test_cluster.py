"""A real Dask scheduler and worker processes, on loopback."""

import builtins
import json
import os
import signal

import pytest

from tests.conftest import counts, wait_for

distributed = pytest.importorskip("distributed")
STEP = """
    import os, time, helper
    def main(c, o):
        n = int(c.value["envelope"]["instance"]["n"])
        assert n != 7
        if n == 900 and os.path.exists(o["hold"]):
            with open(o["hold"], "w") as file:
                file.write(str(os.getpid()))
            time.sleep(60)
        if n == o.get("deadly"):
            os._exit(1)
        c.value["twice"] = helper.twice(n)
        c.context.metadata["file"] = __file__
        return c
"""


def hide(part):
    """Runs in a worker, which then finds no file under such a path, as on another machine."""

    def hiding(function):
        return lambda path, *rest, **more: function("/no/such" if part in str(path) else path, *rest, **more)

    builtins.open, os.open, os.stat = hiding(builtins.open), hiding(os.open), hiding(os.stat)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, local_directory=str(tmp_path_factory.mktemp("dask")), **options
    ) as cluster:
        yield cluster.scheduler_address


def test_the_same_documents_as_a_local_run_also_when_a_worker_is_killed(cli, address):
    cli.module("helper", "def twice(n):\n    return 2 * n")
    cli.module("s", STEP)
    cli.flow("ingest", ("s", {"hold": str(cli.root / "hold"), "sourceQuery": "cts.trueQuery()"}))
    line = [cli.write("a.csv", "n,pad\n" + "".join(f"{n},{'x' * 50}\n" for n in range(2000))), "--flow", "f"]
    cli.load(*line, "--hub", "local", code=1)
    hold = cli.write("hold", "")
    process = cli.start("import", *line, "--scheduler", address, "--json")
    victim = int(wait_for(hold.read_text))
    hold.unlink()
    os.kill(victim, signal.SIGKILL)
    assert counts(json.loads(process.communicate(timeout=90)[0])) == (1999, 0, 1)
    assert (cli.contents("final"), cli.rejects()) == (
        cli.contents("final", "--hub", "local"),
        cli.rejects("--hub", "local"),
    )
    assert "dask" in cli.documents("final")["/a.csv/1.json"]["metadata"]["file"]

    cli.module("helper", "def twice(n):\n    return -n")
    options = ["--steps", 2, "--scheduler", address, "--options", '{"deadly": 5}']
    assert cli.process("run", "f", *options).returncode == 1
    assert ["died" in reject["reason"] for reject in cli.rejects()] == [True, False]
    assert cli.contents("final")["/a.csv/2000.json"]["twice"] == -1999


def test_workers_need_not_see_the_input_and_get_linked_folders(cli, address):
    cli.write("lookups/rate.txt", "2")
    cli.module(
        "s",
        "import os\ndef main(c, o):\n    c.value['rate'] = open(os.path.dirname(__file__) + '/lookups/rate.txt').read()\n    return c",
    )
    os.symlink("../lookups", "transforms/lookups")
    os.symlink("../transforms", "lookups/loop")
    cli.flow("s")
    cli.write("in/a.json", {"n": 1})
    with distributed.Client(address, set_as_default=False) as client:
        client.run(hide, str(cli.root / "in"))
        assert cli.process("import", "in", "--flow", "f", "--scheduler", address).returncode == 0
    assert cli.values("final") == [{"n": 1, "rate": "2"}]


def test_a_step_whose_worker_cannot_see_the_hub_is_rejected(cli, address):
    cli.load(cli.write("rate.json", "2"))
    cli.module(
        "s",
        "import ingest\ndef main(c, o):\n    c.value = [ingest.database('staging').get('/rate.json').value]\n    return c",
    )
    cli.flow("s")
    line = ["import", cli.write("a.json", "{}"), "--flow", "f", "--scheduler", address]
    assert (cli.process(*line).returncode, cli.values("final")) == (0, [[2]])
    with distributed.Client(address, set_as_default=False) as client:
        client.run(hide, str(cli.root / "hub"))
        assert cli.process(*line).returncode == 1
    assert "cannot see the hub" in cli.rejects()[0]["reason"]
