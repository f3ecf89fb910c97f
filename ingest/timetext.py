"""Times that users write."""

import datetime


def parse(text: str) -> datetime.datetime:
    """ISO 8601. Without a zone it is UTC, so that the result does not depend on the machine."""
    moment = datetime.datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)
