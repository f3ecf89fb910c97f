"""A bulk file loader with Data Hub flows and local databases."""

from ingest.errors import IngestError
from ingest.steps.content import Content

__all__ = ["Content", "IngestError"]
