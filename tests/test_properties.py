"""Random tables and trees come back as they went in; mangled files are cut the same way at any piece size.

INGEST_FUZZ_ROUNDS sets the length of the fuzz run.
"""

import csv
import io
import json
import os
import random

import pytest
from lxml import etree

from ingest.readers.options import Reading
from ingest.readers.parsing import parse
from ingest.readers.pieces import pieces
from ingest.readers.sources import Source

BITS = [
    "a",
    "b7",
    " ",
    ",",
    ";",
    "|",
    "\t",
    '"',
    '""',
    "\n",
    "\r\n",
    "\r",
    "\\",
    "é",
    "😀",
    "0",
    "]",
    "{",
    "<r>",
    "&",
    "%s",
]


def text(chance):
    return "".join(chance.choices(BITS, k=chance.randrange(5)))


def tree(chance, depth=0):
    kind = chance.randrange(6 if depth < 3 else 4)
    if kind == 4:
        return [tree(chance, depth + 1) for _ in range(chance.randrange(4))]
    if kind == 5:
        return {chance.choice(["id", text(chance)]): tree(chance, depth + 1) for _ in range(chance.randrange(4))}
    return [text(chance), chance.getrandbits(80), None, True][kind]


def element(chance, name="r", depth=0):
    made = etree.Element(chance.choice(["", "{urn:a}"]) + name, a=text(chance))
    made.text = etree.CDATA("</r><r>") if chance.random() < 0.2 else text(chance) or None
    for _ in range(chance.randrange(3) if depth < 2 else 0):
        made.append(
            etree.Comment("<r>") if chance.random() < 0.2 else element(chance, chance.choice(["r", "rr"]), depth + 1)
        )
    return made


def table_file(chance, bad=()):
    width, delimiter, end = chance.randrange(2, 6), chance.choice(",;\t|"), chance.choice(["\n", "\r\n", "\r"])
    header = [f"c{n}" for n in range(width)]
    rows = [[str(n), *(text(chance) for _ in header[1:])] for n in range(chance.randrange(20, 60))]
    quoting, lines = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), []
    for index, row in enumerate([header, *rows]):
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=delimiter, quoting=quoting).writerow(row + ["x"] * (index in bad))
        lines.append(buffer.getvalue()[:-2] + end * chance.choice([1, 1, 1, 2]))
    return "a.csv", lines, [dict(zip(header, row)) for row in rows]


def lines_file(chance, bad=()):
    values = [tree(chance) for _ in range(chance.randrange(20, 60))]
    lines = [
        json.dumps(v, ensure_ascii=False) + "}" * (n in bad) + chance.choice(["\n", "\r\n", "\n\n"])
        for n, v in enumerate(values, 1)
    ]
    return "a.jsonl", ["", *lines], values


def array_file(chance, bad=()):
    values = [{"id": tree(chance), "more": [{"id": n}, {"id": n}]} for n in range(chance.randrange(20, 60))]
    indent, joint = chance.choice([None, 0, 2]), chance.choice([",", ", ", ",\n"])
    items = [json.dumps(v, indent=indent).replace("{", "{?", n in bad) for n, v in enumerate(values, 1)]
    return "a.json", ["[", *(item + joint for item in items[:-1]), items[-1] + "]"], values


def xml_file(chance, bad=()):
    texts = [etree.tostring(element(chance), encoding="unicode") for _ in range(chance.randrange(20, 60))]
    items = [xml.replace('a="', 'a="&', n in bad) + chance.choice(["", "\n", "<x/>"]) for n, xml in enumerate(texts, 1)]
    plain = [etree.tostring(etree.fromstring(xml), encoding="unicode") for xml in texts]
    return "a.xml", ["<all><group>", *items, "</group></all>"], plain


def flat_xml_file(chance, bad=()):
    texts = [f'<r a="{n}"><b>{n}</b>{chance.choice(["", "<c/>"])}</r>' for n in range(chance.randrange(20, 60))]
    return (
        "a.xml",
        ["<all>", *(xml.replace("<b>", "<b>&", n in bad) + "\n" for n, xml in enumerate(texts, 1)), "</all>"],
        texts,
    )


MAKERS = [flat_xml_file, table_file, lines_file, array_file, xml_file]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("seed", range(10))
def test_random_files_load_as_written_at_any_piece_size_and_worker_count(cli, make, seed):
    chance = random.Random(seed)
    bad = set(chance.sample(range(3, 20), chance.randrange(3)))
    name, parts, values = make(chance, bad)
    path = cli.write(name, "".join(parts).encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"])))
    expected = {f"/{name}/{n}.{'xml' if 'xml' in name else 'json'}": v for n, v in enumerate(values, 1) if n not in bad}
    lines = [len(("".join(parts[:n]) + ".").encode().splitlines()) for n in sorted(bad)]
    for run, size in enumerate([1 << 20, chance.randrange(1, 40), chance.randrange(40, 900)]):
        options = ["--piece-size", size, "--workers", chance.randrange(1, 4), "--record", "r", "--database", f"d{run}"]
        cli.load(path, *options, code=int(bool(bad)))
        assert cli.contents(f"d{run}") == expected
        assert [reject["line"] for reject in cli.rejects()] == lines


def read(path, size):
    reading, found = Reading(record="r", piece_size=size), []
    for piece in pieces(Source(str(path), "/" + path.name, path.stat().st_size), reading):
        parsed = parse(piece, reading)
        batch = [item for batch in parsed.batches for item in zip(batch.places, batch.bodies)]
        found += sorted(batch + [(reject.place, None) for reject in parsed.rejects], key=lambda item: item[0])
    return found


@pytest.mark.parametrize("make", MAKERS)
def test_mangled_files_are_cut_the_same_way_at_any_piece_size(tmp_path, make):
    junk = [
        b'"',
        b"\n",
        b"\r",
        b",",
        b"\xff",
        b"\0",
        b"[",
        b"]",
        b"{",
        b"}",
        b"\\",
        b"<",
        b">",
        b"<r>",
        b"</r>",
        b"<!--",
        b"",
    ]
    for seed in range(int(os.environ.get("INGEST_FUZZ_ROUNDS", 150))):
        chance = random.Random(seed)
        name, parts, _ = make(chance)
        data = bytearray("".join(parts).encode())
        for _ in range(chance.randrange(1, 5)):
            at = chance.randrange(len(data))
            data[at : at + chance.choice([0, 1, 1, 9, 10**6 * (chance.random() < 0.2)])] = chance.choice(junk)
            data = data or bytearray(b" ")
        (path := tmp_path / name).write_bytes(data)
        whole = read(path, 1 << 20)
        assert [place for place, _ in whole] == list(range(1, len(whole) + 1)), seed
        for body in filter(None, (body for _, body in whole)):
            etree.fromstring(body) if name == "a.xml" else json.loads(body)
        assert read(path, chance.randrange(1, 300)) == whole, seed
