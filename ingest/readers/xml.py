"""An XML file: one document, or one for each outermost record element.

Records are found in the bytes, not by a parser, because a parser cannot go on after a malformed one.
"""

import functools
import re
from collections.abc import Iterator
from itertools import accumulate, groupby, islice, repeat

from msgspec import Struct

from ingest.errors import BadFile, BadRecord
from ingest.readers.feed import Feed, count_lines
from ingest.readers.options import Reading
from ingest.readers.records import Cut, Findings, Records
from ingest.readers.sources import Source
from ingest.readers.xmlrecords import RecordParser

_ATTRIBUTES = rb"""(?:[^<>"']++|"[^<"]*+"|'[^<']*+')*+"""
# Markup in which a tag is no tag. `open` is such markup whose end is not in sight.
_OPAQUE = rb"""!--.*?-->|!\[CDATA\[.*?\]\]>|\?.*?\?>|(?P<open>!--|!\[CDATA\[|\?|!DOCTYPE)"""
_DOCTYPE = rb"""!DOCTYPE(?:[^\[>"']++|"[^"]*+"|'[^']*+'|\[(?:<!--.*?-->|"[^"]*+"|'[^']*+'|[^\]"'])*+\])*+>"""
_TAG = rb"""(?P<end>/?)(?P<name>%b)(?=[\s/>])(?:(?P<attributes>%b)>)?"""
_ANY = re.compile(
    rb"<(?:%b|(?P<doctype>%b)|%b)" % (_TAG % (rb"[^\s<>/!?]++", _ATTRIBUTES), _DOCTYPE, _OPAQUE), re.DOTALL
)
_NOT_PLAIN = re.compile(rb"<[!?]")
_RUN_BYTES = 1 << 15
_NAMESPACE = re.compile(rb"""\s([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")


class _Layout(Struct):
    doctype: bytes
    spans: list[tuple[int, int, bytes]]
    """Each record's start, end, and the namespace declarations in scope."""


def cut(source: Source, feed: Feed, findings: Findings) -> Iterator[Cut | BadRecord]:
    name = feed.reading.record
    if not feed.reading.whole and (feed.reading.mlcp or (name and not name.startswith("/"))):
        yield from _Cutter(feed, (name or "").rpartition(":")[2]).cuts(findings)
    elif (data := feed.rest()).strip():
        yield Cut(data, 1, 1, whole=True)
    else:
        raise BadFile("the file is empty", "remove it, or get a complete copy")


class _Cutter:
    def __init__(self, feed: Feed, name: str) -> None:
        self.feed, self.namespace = feed, feed.reading.mlcp.record_namespace.encode() if feed.reading.mlcp else None
        self._look_for(name.encode())
        self.ancestors: list[tuple[bytes, bytes]] = []
        """Each open element's name, and the namespace declarations in scope in it."""
        self.doctype = b""
        self.mismatched = self.slow_until = 0
        self.unclosed: set[int] = set()
        self.seen: dict[bytes, None] = {}

    def _look_for(self, name: bytes) -> None:
        self.name = name
        self.tags = re.compile(re.escape(name) + rb"(?=[\s/>])(?<=[<:/]%b)" % re.escape(name))
        tag = _TAG % (rb"(?:[^\s<>/!?:]++:)?" + re.escape(self.name), _ATTRIBUTES)
        self.inside = re.compile(rb"<(?:%b|%b)" % (tag, _OPAQUE), re.DOTALL)

    def _is_record(self, tag: re.Match[bytes], scope: bytes) -> bool:
        prefix, _, local = tag["name"].rpartition(b":")
        if self.namespace is None or (self.name and local != self.name):
            return local == self.name
        # MLCP's rules: the root is never a record, the namespace counts, and the first child sets the default.
        if tag["end"] or not self.ancestors:
            return False
        declared = dict(_NAMESPACE.findall(scope + tag[0])) if scope or b"xmlns" in tag[0] else {}
        namespace = declared.get(b"xmlns:" + prefix if prefix else b"xmlns", b"")[1:-1].replace(b"&amp;", b"&")
        if not self.name:
            self._look_for(local)
            self.namespace = namespace
        if namespace != self.namespace:
            self.seen[b"{%b}%b" % (namespace, local)] = None
            self.mismatched += 1
        return bool(namespace == self.namespace)

    def cuts(self, findings: Findings) -> Iterator[Cut]:
        feed = self.feed
        found, going = False, True
        while going:
            spans: list[tuple[int, int, bytes]] = []
            position, fault = 0, None
            try:
                while going and position < feed.reading.piece_size:
                    position, going = self._advance(position, spans)
            except BadFile as error:
                fault = error
            if spans and not found:
                findings.numbering = (b"{%b}%b" % (self.namespace or b"", self.name)).decode("utf-8", "replace")
                found, findings.header = True, b"%b<rejects%b>\n" % (self.doctype, spans[0][2])
            line = feed.line
            yield Cut(feed.take(position), len(spans), line, _Layout(self.doctype, spans))
            if fault:
                raise BadFile(fault.cause, fault.fix, line=feed.line)
        if found and self.mismatched:
            findings.notes.append(f"passed over {self.mismatched:,} <{self.name.decode()}> in other namespaces")
        if not found:
            names = ", ".join(name.decode("utf-8", "replace") for name in self.seen) or "none"
            raise BadFile(
                f"it has no <{self.name.decode()}> element",
                f"name the record's element{' and namespace' * bool(self.mismatched)}; here are: {names}",
            )
        if self.ancestors and not self.unclosed:
            root = self.ancestors[0][0].decode("utf-8", "replace")
            raise BadFile(f"the file ends before </{root}>: it is truncated", "get a complete copy", line=feed.line)

    def _search(self, pattern: re.Pattern[bytes], position: int) -> re.Match[bytes] | None:
        feed = self.feed
        while True:
            found = pattern.search(feed.data, position)
            if found and found["attributes"] is not None:
                return found
            cut_off = not found or found["open"] or (found["name"] and feed.data.find(b"<", found.end()) < 0)
            if not cut_off or not feed.more():
                return found

    def _advance(self, position: int, spans: list[tuple[int, int, bytes]]) -> tuple[int, bool]:
        """Go past the next tag or record. Gives the new position, and whether there was any."""
        tag = self._search(_ANY, position)
        if not tag:
            if self.feed.full:
                raise BadFile(*self.feed.reading.too_large)
            return position, False
        name, scope = tag["name"], self.ancestors[-1][1] if self.ancestors else b""
        if tag["doctype"]:
            self.doctype = re.sub(rb"[\r\n]+", b" ", tag[0])
        elif not name:
            pass
        elif self._is_record(tag, scope):
            start, end = tag.start(), self._record_end(tag)
            if tag["end"]:
                # Its start tag is damaged, so the record is all that lies since the last one.
                start = self.feed.data.find(b"<", spans[-1][1] if spans else 0)
            spans.append((start, end, scope))
            return self._take_run(name, end, scope, spans), True
        elif tag["end"]:
            names = [ancestor for ancestor, _ in self.ancestors]
            if name in names:
                del self.ancestors[len(names) - 1 - names[::-1].index(name) :]
        elif not tag[0].endswith(b"/>"):
            if len(self.ancestors) > 2048:
                raise BadFile("nested more than 2048 levels deep", "flatten the file")
            if len(self.seen) < 10:
                self.seen[name] = None
            if b"xmlns" in tag[0]:
                declared = dict(_NAMESPACE.findall(scope + tag[0]))
                scope = b"".join(b" %b=%b" % item for item in declared.items() if item[0].split(b":")[0] == b"xmlns")
            self.ancestors.append((name, scope))
        return tag.end(), True

    def _take_run(self, name: bytes, position: int, scope: bytes, spans: list[tuple[int, int, bytes]]) -> int:
        """Most files go on with nothing but such records and white space, which needs no look at each tag."""
        data, closing = self.feed.data, b"</%b>" % name
        end = data.rfind(closing, position, position + min(_RUN_BYTES, self.feed.reading.piece_size))
        if end < 0 or self.feed.offset + position < self.slow_until or self.unclosed:
            return position
        run, opening = data[position:end], (b"<%b>" % name, b"<%b " % name)
        parts = run.split(closing)
        texts = list(map(bytes.lstrip, parts))
        odd = ((b"!" in run or b"?" in run) and _NOT_PLAIN.search(run)) or (
            self.namespace is not None and b"xmlns" in run
        )
        # One start tag in each part, at its start, and end tags only between them: none is nested or prefixed.
        odd = (
            odd
            or len(self.tags.findall(run)) != 2 * len(parts) - 1
            or not all(map(bytes.startswith, texts, repeat(opening)))
        )
        if odd or (b"/>" in run and any(tag[0].endswith(b"/>") for tag in map(self.inside.match, texts) if tag)):
            self.slow_until = self.feed.offset + end
            return position
        size = len(closing)
        ends = list(accumulate([len(part) + size for part in parts], initial=position))[1:]
        spans += [(end - size - len(text), end, scope) for end, text in zip(ends, texts)]
        return ends[-1]

    def _record_end(self, start: re.Match[bytes]) -> int:
        if start["end"] or start[0].endswith(b"/>"):
            return start.end()
        feed = self.feed
        opened, position, following = [start.start()], start.end(), None
        known = feed.offset + start.start() in self.unclosed
        while tag := self._search(self.inside, position):
            position = tag.end()
            if tag["end"]:
                opened.pop()
                if not opened:
                    return position
            elif tag["name"]:
                following = following or tag.start()
                if known:
                    break
                if not tag[0].endswith(b"/>"):
                    opened.append(tag.start())
        if feed.full and not following:
            raise BadFile(*feed.reading.too_large)
        if following:
            # Remembered, or each record without an end tag would cost another look at all that follows it.
            self.unclosed.update(feed.offset + at for at in opened[: max(1, len(opened) - feed.full)])
            return following
        self.unclosed.add(feed.offset + start.start())
        closing = feed.data.find(b"</" + self.ancestors[-1][0] + b">", start.end()) if self.ancestors else -1
        return closing if closing >= 0 else len(feed.data)


def read_files(files: list[bytes], reading: Reading) -> Records:
    parser = RecordParser(reading)
    for data in files:
        parser.add_file(data)
    return parser.records(files, [1] * len(files))


def read(cut: Cut, reading: Reading) -> Records:
    data = cut.data
    if cut.whole:
        return read_files([data], reading)
    starts, ends, scopes = zip(*cut.layout.spans)
    texts = [data[start:end].rstrip() for start, end in zip(starts, ends)]
    count = functools.partial(count_lines, data) if b"\r" in data else functools.partial(data.count, b"\n")
    lines = list(accumulate(map(count, (0, *starts), starts), initial=cut.line))[1:]
    parser, rest = RecordParser(reading), iter(texts)
    for scope, alike in groupby(scopes):
        parser.add_records(list(islice(rest, len(list(alike)))), cut.layout.doctype, scope)
    return parser.records(texts, lines)
