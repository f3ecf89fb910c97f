"""A version of a file is its bytes, and which of its records has which number.

A digest names one in up to three lines: the hash, the numbering, and MLCP's URI suffix. A file that is one document has
no numbering, and hubs of format version 1 kept the hash alone.
"""

from ingest.readers.options import Reading
from ingest.readers.records import Findings

_RENUMBERED = "+"


def digest(hash: str, findings: Findings, reading: Reading) -> str:
    suffix = (reading.rewrite and reading.rewrite.suffix) or ""
    return f"{hash}\n{findings.numbering}{_RENUMBERED * findings.renumbered}\n{suffix}" if findings.numbering else hash


def _lines(digest: str) -> list[str]:
    return [*digest.split("\n"), "", ""][:3]


def same_bytes(stored: str, today: str) -> bool:
    return _lines(stored)[0] == _lines(today)[0]


def same_numbering(stored: str, today: str) -> bool:
    old, new = _lines(stored)[1], _lines(today)[1]
    if old and new:
        return old.removesuffix(_RENUMBERED) == new.removesuffix(_RENUMBERED)
    return not new.endswith(_RENUMBERED)


def same_version(stored: str, today: str) -> bool:
    return same_bytes(stored, today) and same_numbering(stored, today)


def differ_in_suffix(stored: str, today: str) -> bool:
    """Only said of the same bytes: a prefix remembers one suffix, and must still guard the others from a new file."""
    return same_bytes(stored, today) and _lines(stored)[2] != _lines(today)[2]
