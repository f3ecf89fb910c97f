"""Matching and merging: Data Hub's Smart Mastering."""

import hashlib
from collections.abc import Iterable

from ingest.project.entities import Model

BASE = "/com.marklogic.smart-mastering/"
MERGED, NOTIFICATIONS, BLOCKS = BASE + "merged/", BASE + "matcher/notifications/", BASE + "blocks/"
SUMMARY_FOLDER = "/datahub/5/mastering/match-summary/"
NAMESPACE = "http://marklogic.com/smart-mastering"


def collection(model: Model | str | None, state: str) -> str:
    """`state` is mastered, merged, archived, notification or auditing."""
    title = model.title if isinstance(model, Model) else model
    return f"sm-{title}-{state}" if title else "mdm-content" if state == "mastered" else f"mdm-{state}"


def md5(parts: Iterable[str], glue: str) -> str:
    return hashlib.md5(glue.join(parts).encode(), usedforsecurity=False).hexdigest()
