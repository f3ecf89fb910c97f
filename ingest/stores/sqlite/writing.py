"""Writes a SQLite database.

Packs are appended as they arrive. Their URIs enter the index once a commit, sorted, which is what keeps random keys
fast. All that a batch shares is stored once.
"""

import contextlib
from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate, islice

from msgspec import structs

from ingest.delivery import Delivery, Pack, integers
from ingest.indexing import Merger
from ingest.model import source_of
from ingest.stores import Claim, Scope, disk
from ingest.stores.connection import Checkpoints, connect, migrate
from ingest.stores.sqlite.draft import Draft, is_new
from ingest.stores.sqlite.layout import INSERT_PACK, PACK_OF, SCHEMA, pack_bodies
from ingest.stores.sqlite.reading import AMONG, PACK, SqliteReader, as_json

_PAGE_SIZE = 32768


class SqliteStore(SqliteReader):
    seconds_per_document = 3e-7

    def __init__(self, path: str, scratch: str | None = None, schema: str = SCHEMA) -> None:
        """With `scratch`, a folder on the same disk, a new database starts as a draft."""
        self._path, self._schema = path, schema
        self._draft = Draft(path, scratch, schema, _PAGE_SIZE) if scratch and is_new(path) else None
        self._open()
        self._checkpoints = Checkpoints(path)
        self._stage = ""
        self._first: int | None = None
        self._next = self._count = 0
        self._merger = Merger()
        self._clashes = array("q")
        self._own: set[int] = set()

    def _open(self) -> None:
        self._attach(self._draft.db if self._draft else connect(self._path, self._schema, _PAGE_SIZE))
        migrate(self.db, "bodies", lambda: pack_bodies(self.db))
        # The sorter hands each cache-full to a thread, so a small cache is what puts a second core to work in a read.
        self.db.executescript("PRAGMA cache_size=-8000; PRAGMA threads=2; PRAGMA wal_autocheckpoint=0")
        self.db.create_function("clash", 2, self._clash)

    def _drop_draft(self) -> None:
        if draft := self._draft:
            self._draft = None
            draft.discard()
            self._open()

    def _begin(self) -> None:
        if not self.db.in_transaction:
            if not is_new(self._path):
                # Another writer had its turn first.
                self._drop_draft()
            self.db.execute("BEGIN IMMEDIATE")

    def add(self, delivery: Delivery) -> int:
        if self._first is None:
            self._checkpoints.wait_if_long()
            self._begin()
            self._shared.cache_clear()
            last = self.db.execute("SELECT last FROM batches ORDER BY id DESC LIMIT 1").fetchone()
            self._first = self._next = last[0] + 1 if last else 1
            self._stage = delivery.stage
        db, batch, context = self.db, delivery.frame, delivery.frame.context
        first, count = self._merger.add(delivery.entries, self._next), len(delivery)
        self._next, self._count = first + count, self._count + count
        # A batch is numbered after its first document, so a number is never used again for other contents.
        row: list[object] = [first, first + count - 1, count, delivery.stage, batch.format, batch.head, batch.tail]
        row += map(as_json, (context.collections, context.metadata, context.permissions))
        row += context.quality, context.properties, delivery.job, delivery.step, as_json(delivery.files), batch.shape
        db.execute("INSERT INTO batches VALUES (?1, ?1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        db.executemany("INSERT OR IGNORE INTO memberships VALUES (?, ?)", [(c, first) for c in context.collections])
        numbers = accumulate(map(len, delivery.packs), initial=first)
        db.executemany(INSERT_PACK, [(n, first, len(p), *structs.astuple(p)) for n, p in zip(numbers, delivery.packs)])
        return first

    def _clash(self, holder: int, claimant: int) -> int:
        self._clashes.append(holder)
        self._clashes.append(claimant)
        return claimant

    def _chains(self) -> Iterator[list[int]]:
        """For each URI that more than one document has had, their numbers, oldest first."""
        chain: list[int] = []
        pairs = iter(self._clashes)
        for holder, claimant in zip(pairs, pairs):
            if chain and chain[-1] == holder:
                chain.append(claimant)
                continue
            if chain:
                yield chain
            chain = [holder, claimant]
        if chain:
            yield chain

    def contests(self) -> Iterator[tuple[str, list[Claim]]]:
        if (first := self._first) is None:
            return
        written = self._draft.path if self._draft else self._path + "-wal"
        with disk.flushing(written), contextlib.closing(self._merger.objects()) as objects:
            self.db.executemany(
                "INSERT INTO uris SELECT key, atom FROM json_each(?) WHERE true"
                " ON CONFLICT(uri) DO UPDATE SET id = clash(id, excluded.id)",
                zip(objects),
            )
        if not self._clashes:
            return
        stage_start = self.db.execute("SELECT min(id) FROM batches WHERE stage = ?", [self._stage]).fetchone()[0]
        if max(self._clashes[0::2]) < stage_start:
            return
        chains = [chain for chain in self._chains() if len(chain) > 2 or chain[0] >= stage_start]
        claims: dict[int, tuple[str, Claim]] = {}
        for id, batch, _, own in self._by_pack(number for chain in chains for number in chain):
            if (shared := self._shared(batch)).stage != self._stage:
                continue
            pack = self._pack(id)
            uris, places, lines = pack.uri_list(), integers(pack.places), integers(pack.lines)
            slots = [number - id for number in own]
            found = self._batch(shared, [uris[slot] for slot in slots], pack.body_list(slots))
            for slot, content in zip(slots, found.encoded()):
                where = places[slot], shared.files.get(source_of(places[slot])), lines[slot] or None
                claims[id + slot] = uris[slot], Claim(id + slot if id >= first else None, *where, hash(content))
        self._own = set(claims)
        for chain in chains:
            if len(rivals := [claims.pop(number) for number in chain if number in claims]) > 1:
                yield rivals[0][0], [claim for _, claim in rivals]

    def settle(self, withdrawn: Collection[int]) -> int:
        if (first := self._first) is None:
            return 0
        replaced, doomed, unindexed, restored = 0, array("q", withdrawn), set(withdrawn), []
        if not withdrawn and not self._own:
            doomed = self._clashes[0::2]
            replaced = len(doomed)
        else:
            for chain in self._chains():
                left = [number for number in chain if number not in withdrawn]
                doomed.extend(left[:-1])
                replaced += len(left) > 1 and left[0] < first and left[0] not in self._own
                # The index has the last of a chain.
                unindexed.difference_update(chain if left else chain[:-1])
                if left and left[-1] != chain[-1]:
                    restored.append(left[-1])
        self._unindex(unindexed)
        self.db.executemany("UPDATE uris SET id = ? WHERE uri = ?", self._with_uris(restored))
        self.db.execute("UPDATE totals SET documents = documents + ?", [self._count])
        self._delete(doomed)
        self._merger.close()
        self._first, self._count, self._merger, self._clashes, self._own = None, 0, Merger(), array("q"), set()
        return replaced

    def _with_uris(self, numbers: Iterable[int]) -> Iterator[tuple[int, str]]:
        for id, _, _, own in self._by_pack(numbers):
            uris = self._pack(id).uri_list()
            yield from ((number, uris[number - id]) for number in own)

    def _unindex(self, numbers: Iterable[int]) -> None:
        rest = (uri for _, uri in self._with_uris(numbers))
        while uris := list(islice(rest, 500_000)):
            self.db.execute(f"DELETE FROM uris WHERE uri {AMONG}", [as_json(uris)])

    def _by_pack(self, numbers: Iterable[int]) -> Iterator[tuple[int, int, int, list[int]]]:
        """The id, batch and live count of each pack that holds some of the documents, and their numbers."""
        statement = f"SELECT id, batch, live, length(places) / 8 FROM packs p WHERE {PACK_OF.format(number='?')}"
        # Sorted range by range, as a list of millions takes five times the memory of an array.
        ranges: dict[int, array[int]] = defaultdict(lambda: array("q"))
        for number in numbers:
            ranges[number >> 18].append(number)
        for ordered in (sorted(own) for _, own in sorted(ranges.items())):
            start = 0
            while start < len(ordered):
                id, batch, live, slots = self.db.execute(statement, [ordered[start]]).fetchone()
                stop = bisect_left(ordered, id + slots, start + 1)
                yield id, batch, live, ordered[start:stop]
                start = stop

    def _pack(self, id: int) -> Pack:
        return Pack(*self.db.execute(f"SELECT {PACK} FROM packs p WHERE id = ?", [id]).fetchone())

    def _delete(self, numbers: Sequence[int]) -> None:
        db, losses = self.db, Counter[int]()
        db.execute("UPDATE totals SET documents = documents - ?", [len(numbers)])
        for id, batch, live, own in self._by_pack(numbers):
            losses[batch] += len(own)
            rest = self._pack(id).without({number - id for number in own}) if live > len(own) else None
            db.execute("DELETE FROM packs WHERE id = ?", [id])
            if rest:
                db.execute(INSERT_PACK, (id, batch, live - len(own), *structs.astuple(rest)))
        db.executemany("UPDATE batches SET live = live - ?2 WHERE id = ?1", losses.items())
        emptied, among = f"batches.id {AMONG} AND live = 0", [as_json(list(losses))]
        db.execute(
            "DELETE FROM memberships WHERE (collection, batch) IN"
            f" (SELECT value, batches.id FROM batches, json_each(collections) WHERE {emptied})",
            among,
        )
        # The newest batch stays, even if empty, to keep the highest number in use.
        db.execute(f"DELETE FROM batches WHERE {emptied} AND id < (SELECT max(id) FROM batches)", among)

    def remove(self, scope: Scope) -> int:
        self._begin()
        numbers = array("q", (number for (number,) in self._select("{number}", scope, "{}")))
        self._unindex(numbers)
        self._delete(numbers)
        return len(numbers)

    def commit(self) -> None:
        self._begin()
        self.db.commit()
        if self._draft:
            self._draft.publish()
            self._drop_draft()
        self._checkpoints.after_commit()

    def close(self) -> None:
        self._merger.close()
        self._checkpoints.wait()
        self._drop_draft()
        self.db.close()
