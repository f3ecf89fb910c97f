"""Rejects, retry, error limits and incremental loads."""

import os

import pytest

from tests.conftest import counts

BROKEN = "id,v\n1,a\n2,b,x\n3,c\n4\n5,e\n"
FIXED = "id,v\n1,a\n2,b\n3,c\n4,d\n5,e\n"


def test_rejects_are_grouped_by_cause(cli):
    cli.load(cli.write("a.csv", "id,v\n1,a\n" + "2,b,x\n" * 7 + "1,b\n1,c\n"), "--uri", "/{id}", code=1)
    text = cli("rejects", code=0).stdout
    assert "7 x found 3 fields, the header has 2" in text and "2 x duplicate URI" in text
    assert "a.csv:3" in text and "2,b,x" in text


def test_raw_records_are_written_with_their_header(cli):
    cli.load(cli.write("a.csv", "Title\n" + BROKEN), code=1)
    cli("rejects", "--output", "fix.csv", code=0)
    assert (cli.root / "fix.csv").read_text() == "id,v\n2,b,x\n4\n"
    cli("rejects", "--output", "fix.csv", code=2)


def test_raw_records_of_several_files_go_to_a_folder_and_load_again(cli):
    cli.write("in/a.json", '[{"id":1},{"x":2},{"x":3}]')
    cli.write("in/b.xml", '<r xmlns:p="urn:p"><p:o><x/></p:o></r>')
    cli.load("in", "--uri", "/{id}", "--record", "o", code=1)
    cli("rejects", "--output", "fix", code=0)
    assert cli.load("fix", "--record", "o")["loaded"] == 3


def test_retry_fills_in_only_the_rejected_numbers(cli, store):
    cli.load(cli.write("a.csv", BROKEN), "--store", store, code=1)
    cli.write("a.csv", BROKEN.replace("b,x", "b").replace("3,c", "3,CHANGED") + "6,new\n")
    assert counts(cli.summary("retry", code=1)) == (1, 0, 1)
    assert [r["raw"] for r in cli.rejects()] == ["4"]
    cli.write("a.csv", FIXED)
    summary = cli.summary("retry")
    assert (counts(summary), summary["jobStatus"], cli.rejects()) == ((1, 0, 0), "finished", [])
    assert [row["v"] for row in cli.values()] == list("abcde")
    assert counts(cli.lines("jobs")[0]) == (5, 0, 0)
    assert cli.summary("retry")["read"] == 0


@pytest.mark.parametrize(
    "edited",
    [
        FIXED.replace("2,b\n", ""),
        FIXED.replace("1,a", "0,new\n1,a"),
        FIXED.replace("2,b\n", "") + "2,b\n",
        "id,v\n" + "77,zz\n" * 5,
    ],
)
def test_retry_refuses_a_file_whose_numbers_moved(cli, edited):
    cli.load(cli.write("a.csv", BROKEN), code=1)
    cli.write("a.csv", edited)
    assert "numbers have moved" in cli("retry", code=1).stderr
    assert (len(cli.values()), len(cli.rejects())) == (3, 2)


def test_retry_uses_todays_module(cli):
    cli.module("s", "def main(content, options):\n    assert '2.json' not in content.uri\n    return content")
    cli.flow("ingest", "s")
    cli.load(cli.write("a.csv", FIXED), "--flow", "f", code=1)
    cli.module("s", "def main(content, options):\n    content.value = 'today'\n    return content")
    assert counts(cli.summary("retry")) == (1, 0, 0)
    assert [value == "today" for value in cli.values("final")] == [False, True, False, False, False]
    assert cli.lines("jobs")[0]["stepResponses"]["2"]["successfulEvents"] == 5


def test_a_retried_repeat_stays_one_until_a_policy_is_given(cli):
    cli.load(cli.write("a.csv", "id,v\n1,a\n1,b\n"), "--uri", "/{id}", code=1)
    cli.summary("retry", code=1)
    cli.summary("retry", "--on-duplicate", "last")
    assert cli.contents()["/1"]["v"] == "b"


def test_retry_reads_a_file_that_was_unreadable(cli):
    cli.load(cli.write("a.json", "[{"), cli.write("b.json", "{"), cli.write("gone.json", "{"), code=1)
    cli.write("a.json", "[1, 2]")
    cli.write("b.json", "{}")
    os.remove("gone.json")
    assert counts(cli.summary("retry", code=1)) == (3, 0, 1)
    assert len(cli.rejects()) == 1


@pytest.mark.parametrize(("option", "expected"), [(["--stop-on-error"], (1, 0, 1)), (["--max-errors", 1], (2, 0, 2))])
def test_an_error_limit_stops_at_the_very_record(cli, store, option, expected):
    summary = cli.load(cli.write("a.csv", BROKEN), *option, "--store", store, code=1)
    assert (counts(summary), summary["jobStatus"], len(cli.values())) == (expected, "stop-on-error", expected[0])
    assert counts(cli.summary("resume", "--max-errors", 9, code=1)) == (3, 0, 2)
    assert [row["v"] for row in cli.values()] == list("ace")


def test_a_repeat_counts_towards_the_error_limit(cli):
    path = cli.write("a.csv", "id,v\n1,a\n1,b\n2,c\n")
    assert counts(cli.load(path, "--uri", "/{id}", "--stop-on-error", code=1)) == (1, 0, 1)
    assert list(cli.contents()) == ["/1"]


def test_incremental_goes_by_hash_of_content_options_flow_and_modules(cli):
    path = cli.write("in/a.csv", FIXED)
    cli.write("in/b.json", {"id": 9})
    cli.module("helper", "X = 1")
    cli.module("s", "import helper\ndef main(content, options):\n    return content")
    cli.flow("s")

    def load(*more):
        return counts(cli.load("in", "--incremental", "--flow", "f", "--uri", "/{id}", *more))[:2]

    assert [load(), load(), load()] == [(6, 0), (0, 6), (0, 6)]
    os.utime(path, (1, 1))
    assert load() == (0, 6)
    cli.write("in/a.csv", FIXED.replace("e", "f"))
    os.utime(path, (1, 1))
    assert load() == (5, 1)
    assert [load("--collections", "x"), load()] == [(6, 0), (6, 0)]
    cli.module("helper", "X = 2")
    assert load() == (6, 0)
    cli.flow(("s", {"a": 1}))
    assert [load(), load()] == [(6, 0), (0, 6)]


def test_incremental_does_not_skip_a_file_that_was_only_begun(cli):
    cli.load(path := cli.write("a.csv", FIXED), "--limit", 2)
    assert counts(cli.load(path, "--incremental")) == (5, 0, 0)


def test_incremental_reports_open_rejects_again_and_never_loads_old_records_over_new(cli):
    cli.write("in/1.csv", BROKEN)
    cli.write("in/2.csv", "id,v\n1,repeat\n")
    options = ["in", "--uri", "/{id}", "--incremental"]
    assert counts(cli.load(*options, code=1)) == (3, 0, 3)
    cli.write("in/3.csv", "id,v\n3,newer\n")
    assert [counts(cli.load(*options, code=1)) for _ in range(2)] == [(1, 3, 3), (0, 4, 3)]
    cli.summary("retry", code=1)
    assert [row["v"] for row in cli.values()] == ["a", "newer", "e"]


def test_stop_fix_retry_resume_and_rerun(cli):
    cli.load(path := cli.write("a.csv", BROKEN), "--stop-on-error", code=1)
    cli.write("a.csv", FIXED)
    assert counts(cli.summary("retry")) == (1, 0, 0)
    assert counts(cli.summary("resume")) == (5, 0, 0)
    assert cli.load(path)["replaced"] == 5
