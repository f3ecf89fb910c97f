"""Small files are read many at a time. `--limit` reads them one by one, which has to give the same."""

import random
import zipfile

import pytest

from tests.conftest import counts

ODD = {
    "json": [b"", b"{", b' \n{"id": "s%d"}', b'\xef\xbb\xbf{"id": "b%d"}', b'[{"id": "a%d"}, {}]', b'{"id": "n%d", "x": NaN}\r\n', b'{"id": "same", "n": %d}', b'{"id": "c%d", "x": "Caf\xe9 cr\xe8me br\xfbl\xe9e"}', b'{"n": %d}', b'{"id": "fail%d"}'],
    "xml": [b"", b"<r>", b"\n<r><id>s%d</id></r>", b'<?xml version="1.0" encoding="latin1"?><r><id>\xe9%d</id></r>', b"<!--c--><r><id>c%d</id></r>\n", b"<r><id>same</id>%d</r>", b"<r><id>fail%d</id></r>"],
}  # fmt: skip
SOUND = {"json": b'{"id": "%d"}', "xml": b"<r><id>%d</id></r>"}


def files(seed):
    chance, made = random.Random(seed), {}
    for number in range(600):
        kind = "json" if number // 150 % 2 else "xml"
        text = chance.choice(ODD[kind]) if chance.random() < 0.15 else SOUND[kind]
        made[f"{number:03}.{kind}"] = text.replace(b"%d", b"%d" % number)
    return made | {"200.csv": b"id\nrow1\nrow2\n"}


def result(cli, hub):
    rows = cli.documents("staging", "--hub", hub)
    origins = [
        (event["file"], event["line"]) for uri in list(rows)[::40] for event in cli.lines("trace", uri, "--hub", hub)
    ]
    return {uri: row["content"] for uri, row in rows.items()}, cli.rejects("--hub", hub), origins


@pytest.mark.parametrize(
    "options", [[], ["--uri", "/{id}"], ["--uri", "/{id}", "--transform-module", "transforms/t.py"]]
)
@pytest.mark.parametrize("packed", [False, True])
def test_many_at_a_time_equals_one_by_one(cli, options, packed):
    cli.module("t", "def transform(content, context):\n    assert 'fail' not in content.uri\n    return content")
    with zipfile.ZipFile("in.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files(len(options)).items():
            archive.writestr(name, data) if packed else cli.write(f"in/{name}", data)
    line = ["in.zip" if packed else "in", *options, "--workers", 2, "--piece-size", 100_000]
    assert cli.process("import", *line, "--hub", "many").returncode == 1
    assert cli.load(*line, "--hub", "single", "--limit", 10**6, code=1)["loaded"] > 500
    assert result(cli, "many") == result(cli, "single")


def test_a_job_that_stops_among_small_files_resumes_and_is_then_unchanged(cli):
    for number in range(700):
        cli.write(f"in/{number:03}.json", {"id": number - (number == 300), "n": number})
    line = ["in", "--uri", "/{id}", "--incremental"]
    assert counts(cli.load(*line, "--stop-on-error", code=1)) == (300, 0, 1)
    assert counts(cli.summary("resume", "--max-errors", 5, code=1)) == (699, 0, 1)
    cli.write("in/500.json", {"id": 500})
    assert counts(cli.load(*line, code=1)) == (1, 698, 1)
