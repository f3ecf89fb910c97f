"""A version of a file is its bytes, and which of its records has which number.

A digest names one: the hash, and after a space the numbering. A file that is one document has no numbering, and hubs
of format version 1 kept none.
"""

from ingest.readers.records import Findings

_RENUMBERED = "+"


def digest(hash: str, findings: Findings) -> str:
    return f"{hash} {findings.numbering}{_RENUMBERED * findings.renumbered}" if findings.numbering else hash


def same_bytes(stored: str, today: str) -> bool:
    return stored.partition(" ")[0] == today.partition(" ")[0]


def same_numbering(stored: str, today: str) -> bool:
    old, new = stored.partition(" ")[2], today.partition(" ")[2]
    if old and new:
        return old.removesuffix(_RENUMBERED) == new.removesuffix(_RENUMBERED)
    return not new.endswith(_RENUMBERED)


def same_version(stored: str, today: str) -> bool:
    return same_bytes(stored, today) and same_numbering(stored, today)
