"""The real server, on loopback."""

import contextlib
import http.client
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conftest import wait_for

RUNNER = "/v1/resources/hubFlowRunner"
STEP = "import os\ndef main(c, o):\n    assert 'bad' not in c.uri\n    if 'crash' in c.uri:\n        os._exit(1)\n    return c"


class Server:
    def __init__(self, process):
        self.process = process
        while "serving on" not in (line := process.stderr.readline()):
            assert line, "the server ended"
        self.port = int(line.rpartition(":")[2])

    def send(self, method, path, body=None, **headers):
        headers = {"Content-Type": "application/json"} | {
            key.replace("_", "-"): value for key, value in headers.items()
        }
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            reply = connection.getresponse()
            return reply.status, reply.read()

    def run(self, *uris, **more):
        status, body = self.send(
            "POST", RUNNER, {"flowName": "f", "content": [{"uri": uri, "value": {"a": 1}} for uri in uris], **more}
        )
        assert status == 200, body
        return json.loads(body)


@pytest.fixture
def serve(cli):
    cli.module("s", STEP)
    cli.flow("ingest", "s")
    started = []

    def start(*options):
        started.append(cli.start("serve", "--port", 0, *options))
        return Server(started[-1])

    yield start
    for process in started:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=30)[1]


def test_an_answer_means_that_the_write_is_committed(cli, serve, store):
    server = serve("--store", store)
    reply = server.run("/a.json", "/b.json", jobId="j", steps=["1", 2])
    os.killpg(server.process.pid, signal.SIGKILL)
    assert (reply["jobStatus"], reply["stepResponses"]["2"]["successfulEvents"]) == ("finished", 2)
    assert cli.contents("final")["/b.json"]["envelope"]["instance"] == {"a": 1}
    assert cli.contents("jobs")["/jobs/j.json"] == {"job": reply}


def test_an_xml_body(cli, serve):
    body = '<input><flowName>f</flowName><steps>1</steps><options>{"outputFormat":"xml"}</options><content><uri>/a.xml</uri><value><doc>é</doc></value></content></input>'
    assert serve().send("POST", RUNNER, body.encode(), Content_Type="text/xml")[0] == 200
    assert '<doc xmlns="">é</doc>' in cli.contents()["/a.xml"]


def test_what_is_written_when_items_fail(cli, serve):
    server = serve()
    assert server.run("/1", "/bad1")["jobStatus"] == "finished_with_errors"
    assert server.run("/bad2", "/crash")["jobStatus"] == "failed"
    assert (
        server.run("/3", "/bad3", options={"stopOnError": True})["stepResponses"]["2"]["status"]
        == "completed with errors step 2"
    )
    assert len(cli.rejects()) == 2
    assert (list(cli.contents()), list(cli.contents("final"))) == (["/1", "/3", "/bad1", "/bad3"], ["/1"])


def test_documents(cli, serve):
    server = serve()
    path = "/v1/documents?uri=/a.json&database=other"
    assert server.send("GET", path)[0] == 404
    assert server.send("PUT", path, '{"n": 1.10}')[0] == 201
    assert server.send("GET", path) == (200, b'{"n": 1.10}')
    assert (
        server.send(
            "PUT", path + "&transform=mlRunIngest&trans:flow-name=f&trans:step=1&collection=c&perm:r=read", "{}"
        )[0]
        == 204
    )
    row = cli.documents("other")["/a.json"]
    assert ("envelope" in row["content"], row["collections"][0], row["permissions"]) == (
        True,
        "c",
        [{"role": "r", "capability": "read"}],
    )
    assert (
        server.send("PUT", "/v1/documents?uri=/bad.json&transform=mlRunIngest&trans:flow-name=f&trans:step=2", "{}")[0]
        == 400
    )
    assert server.send("PUT", path + "&transform=mlRunIngest&trans:flow-name=f", "{}")[0] == 404


def test_bad_and_foreign_requests_are_refused(cli, serve):
    server, good = serve("--max-body", 1), {"flowName": "f", "content": {"uri": "/a", "value": 1}}
    for status, body, headers in [
        (404, good | {"flowName": "nope"}, {}),
        (400, good | {"steps": "9"}, {}),
        (400, good | {"content": {"value": 1}}, {}),
        (400, "{", {}),
        (400, "[" * 100_000, {}),
        (413, None, {"Content_Length": "2000000"}),
        (415, good, {"Content_Type": "text/plain"}),
        (403, good, {"Origin": "http://other.example"}),
        (403, good, {"Sec_Fetch_Site": "cross-site"}),
        (403, good, {"Host": "other.example:80"}),
    ]:
        found, reply = server.send("POST", RUNNER, body, **headers)
        assert found == json.loads(reply)["errorResponse"]["statusCode"] == status
    assert cli.contents() == {}


def test_another_address_needs_a_token(cli, serve):
    assert "--token" in cli("serve", "--host", "0.0.0.0", code=2).stderr
    server = serve("--token", "secret")
    assert [
        server.send("GET", "/v1/documents?uri=/a", Authorization=f"Bearer {t}")[0] for t in ("wrong", "secret")
    ] == [401, 404]


def test_it_serves_beside_an_import(cli, serve):
    cli.module("slow", "import os, time\ndef main(c, o):\n    time.sleep(0.01 * os.path.exists('hold'))\n    return c")
    cli.flow("ingest", "slow", name="g")
    cli.write("hold", "")
    server = serve()
    process = cli.start("import", cli.write("a.csv", "v\n" + f"{'x' * 400}\n" * 5000), "--flow", "g")
    wait_for(lambda: int(cli("count").stdout))
    with ThreadPoolExecutor(3) as pool:
        assert {reply["jobStatus"] for reply in pool.map(server.run, ["/1", "/2", "/3"])} == {"finished"}
    assert process.poll() is None
    os.remove("hold")
    process.communicate(timeout=60)
    assert (process.returncode, cli("count", "--database", "final").stdout) == (0, "5003\n")
