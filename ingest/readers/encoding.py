"""Bytes to UTF-8. chardet names the encoding; where it is in doubt, records are rejected rather than garbled."""

import codecs
import re
from collections.abc import Iterable, Iterator

from ingest.errors import BadRecord

# Stands for bytes that mean nothing in their encoding. It is not UTF-8 either, so it rejects just its own record.
DAMAGE = b"\xfc"
MARK_DAMAGE = "ingest.damage"
codecs.register_error(MARK_DAMAGE, lambda error: ("\udcfc", error.end))

UNDECODABLE = (
    "it has bytes that are not text in the file's encoding",
    "correct them, or name the encoding with --encoding",
)
_LATIN = ("cp1252", "cp1250", "cp1254", "cp1257", "mac-roman", "utf-8")
_ACCENTED_WORD = re.compile(rb"[A-Za-z]{0,30}[\x80-\xff][\x40-\xff]*")


def detect(start: bytes, sample: bytes, declared: str | None = None) -> str:
    """`start` is how the file starts, `sample` its non-ASCII lines."""
    wide = b"\0" in start or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if start.startswith(codecs.BOM_UTF8) or (not wide and (not sample or _is_utf8(sample))):
        return "utf-8"
    if declared and not wide:
        return declared
    import chardet

    # The words with accents alone: digits, markup and English around them only blur chardet's statistics. A lone sign
    # such as £ says nothing, and other alphabets than Latin come in runs of such bytes.
    words = [word for word in dict.fromkeys(_ACCENTED_WORD.findall(sample)) if len(word) > 1]
    evidence = start if wide else b" ".join([b"", *words])
    if not words and not wide:
        return "utf-8" if _only_damage(sample) else "cp1252"
    guesses = chardet.detect_all(
        evidence,
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_MAC,
        exclude_encodings=("mac-cyrillic", "mac-greek", "mac-iceland", "mac-latin2", "mac-turkish"),
        prefer_superset=True,
        compat_names=False,
        include_encodings=None if wide or re.search(rb"[\x80-\xff]{2}", evidence) else _LATIN,
    )
    odds = {guess["encoding"]: guess["confidence"] for guess in guesses if guess["encoding"]}
    best = next(iter(odds), "utf-8")
    if wide and best.startswith(("utf-16", "utf-32")):
        return best
    if wide:
        return detect(start.replace(b"\0", b" "), sample, declared) if b"\0" in start else "utf-8"
    # Western files are by far the most common, so another reading has to beat theirs clearly.
    western = odds.get("cp1252", 0) / (odds.get(best) or 1)
    rivals = ["cp1252"] if western >= 0.75 else [name for name in odds if odds[name] >= odds[best] * 0.75]
    rivals += ["cp1252"] * (western >= 0.3)
    readings = {evidence.decode(name, "replace") for name in rivals}
    return rivals[-1] if len(readings) == 1 and not _only_damage(sample) else "utf-8"


def _only_damage(sample: bytes) -> bool:
    return sample.translate(None, b"\xfe\xff").isascii()


def _is_utf8(sample: bytes) -> bool:
    """chardet takes UTF-8 with one damaged byte for a code page, which would garble every sound accent in it."""
    text = sample.decode("utf-8", "replace")
    damaged = text.count("\ufffd") - sample.count("\ufffd".encode())
    lines = text.split("\n")
    sound_lines = sum(not line.isascii() and "\ufffd" not in line for line in lines)
    return len(text) - len(text.encode("ascii", "ignore")) >= 2 * damaged or sound_lines * 10 >= len(lines)


def to_utf8(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    if encoding in ("utf-8", "utf-8-sig"):
        yield from blocks
        return
    decoder = codecs.getincrementaldecoder(encoding)(MARK_DAMAGE)
    for block in blocks:
        yield decoder.decode(block).encode("utf-8", "surrogateescape")
    yield decoder.decode(b"", True).encode("utf-8", "surrogateescape")


def text_of(data: bytes) -> str:
    """An error's line counts from the start of the data."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise BadRecord(*UNDECODABLE, line=len(data[: error.start + 1].splitlines())) from None
