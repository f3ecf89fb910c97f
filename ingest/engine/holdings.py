"""Which versions of a file hold the numbered URIs that it would get."""

import functools
from collections import defaultdict
from collections.abc import Callable

from ingest.engine.stage import Stage
from ingest.jobs.history import History, Version
from ingest.readers import versions
from ingest.readers.sources import Source
from ingest.readers.uris import numbered_stem
from ingest.stores import Scope
from ingest.stores.hub import Hub


class Holdings:
    def __init__(self, hub: Hub, history: History, stage: Stage) -> None:
        self._hub, self._history, self._reading, self._databases = hub, history, stage.reading, stage.databases
        self.exist = stage.reading.numbered and history.has_versions()

    def of(self, source: Source, digest: Callable[[], str]) -> list[Version]:
        """`digest` is only called where it matters, as it reads the file."""
        if not self.exist:
            return []
        stem, found = numbered_stem(source, self._reading), self._history.versions(source.name)
        if self._reading.rewrite and self._reading.rewrite.replace:
            # This can give the files of several folders the same URIs.
            found += [version for version in self._by_prefix.get(stem, ()) if version.name != source.name]

        def is_apart(version: Version) -> bool:
            """Whether it is another kind of record of this file, which was given other URIs."""
            if source.format(self._reading) not in ("json", "xml") or versions.same_numbering(version.digest, digest()):
                return False
            return version.prefix != stem or versions.differ_in_suffix(version.digest, digest())

        return [version for version in found if self._is_there(version) and not is_apart(version)]

    def are_taken(self, source: Source, own: list[str], replacing: bool) -> bool:
        """Whether another import has given the numbers to a version that none of these digests names."""
        held = [version.digest for version in self.of(source, lambda: own[0])]
        # A replacement that is under way leaves the digest empty.
        kept = (versions.same_version(old, new) if old else replacing for old in held for new in own)
        return bool(held) and not any(kept)

    @functools.cached_property
    def _by_prefix(self) -> dict[str, list[Version]]:
        found = defaultdict(list)
        for version in self._history.versions(None):
            found[version.prefix].append(version)
        return found

    def _is_there(self, version: Version) -> bool:
        if version.database not in self._databases:
            return False
        return next(self._hub.read(version.database).uris(Scope(prefixes=[version.prefix])), None) is not None
