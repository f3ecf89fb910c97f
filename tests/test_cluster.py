"""A real Dask scheduler and worker processes, on loopback."""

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
