"""The objects that users' modules get and return."""

from __future__ import annotations

import copy
from typing import Any

from ingest import jsontext
from ingest.model import Batch, Context

UNSET: Any = object()


class _Keyed:
    """Lets code written for dicts, as Data Hub's JavaScript is, use `content["uri"]` too."""

    __slots__ = ()

    def __getitem__(self, key: str) -> Any:
        try:
            return getattr(self, key)
        except AttributeError:
            raise KeyError(key) from None

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, value)

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key, default)


class ContentContext(_Keyed):
    """A document's context as a module may change it. Permissions are `{"role": ..., "capability": ...}` dicts."""

    # Slots, so that a misspelt attribute raises instead of vanishing.
    __slots__ = (
        "_original",
        "collections",
        "metadata",
        "permissions",
        "properties",
        "quality",
        "transform_param",
        "uri",
    )
    collections: list[str]
    metadata: dict[str, Any]
    permissions: list[dict[str, str]]
    quality: int
    properties: str | None
    transform_param: str | None
    uri: str | None

    def __init__(self, context: Context) -> None:
        self.collections = context.collections.copy()
        self.metadata = context.metadata.copy()
        self.permissions = [{"role": p.role, "capability": p.capability} for p in context.permissions]
        self.quality = context.quality
        self.transform_param = self.uri = None
        self.properties = context.properties
        self._original = context.collections if context.original_collections is None else context.original_collections

    @property
    def originalCollections(self) -> list[str]:
        return self._original.copy()

    def __repr__(self) -> str:
        return f"context(collections={self.collections}, metadata={self.metadata}, permissions={self.permissions})"


class Content(_Keyed):
    """A document inside a step. Its value and context are only built when a module asks for them."""

    __slots__ = ("_batch", "_body", "_context", "_extra", "_place", "_value", "uri")
    _batch: Batch | None
    _body: Any
    _place: int | None
    _extra: dict[str, Any] | None

    def __init__(self, uri: str, value: Any = None, context: Any = None) -> None:
        self.uri, self._value, self._context = uri, value, context
        self._batch = self._body = self._place = self._extra = None

    def __getitem__(self, key: str) -> Any:
        return self.delete if key == "$delete" else super().__getitem__(key)

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key.removeprefix("$"), value)

    @property
    def delete(self) -> bool:
        """Set it, or `content["$delete"]`, to delete the URI from the target database."""
        return bool(self._extra and self._extra.get("delete"))

    @delete.setter
    def delete(self, value: bool) -> None:
        self._extra = (self._extra or {}) | {"delete": value}

    @property
    def provenance(self) -> Any:
        """False for none; for fine provenance, `{source URI: {property: {"destination": ..., "value": ...}}}`."""
        return self._extra and self._extra.get("provenance")

    @provenance.setter
    def provenance(self, value: Any) -> None:
        self._extra = (self._extra or {}) | {"provenance": value}

    @property
    def value(self) -> Any:
        """Dicts and lists for JSON, an lxml element for XML, `str` for text, `bytes` for binary."""
        if self._value is UNSET:
            batch: Batch = self._batch  # type: ignore[assignment]
            text = batch.head.encode() + self._body + batch.tail.encode() if batch.head else self._body
            if batch.format == "json":
                self._value = jsontext.decode_whole(text) if batch.shape == "foreign" else jsontext.decode(text)
            elif batch.format == "xml":
                from ingest import xmltext

                self._value = xmltext.parse(text)
            else:
                self._value = text if batch.format == "binary" else text.decode()
        return self._value

    @value.setter
    def value(self, value: Any) -> None:
        self._value = value

    @property
    def context(self) -> Any:
        if self._context is None:
            self._context = ContentContext(self._batch.context if self._batch else Context())
        return self._context

    @context.setter
    def context(self, context: Any) -> None:
        self._context = context

    def __copy__(self) -> Content:
        twin = Content(self.uri, self._value, None if self._context is None else copy.deepcopy(self._context))
        twin._batch, twin._body, twin._place, twin._extra = self._batch, self._body, self._place, self._extra
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Content:
        twin = self.__copy__()
        if twin._value is not UNSET:
            twin._value = copy.deepcopy(twin._value, memo)
        return twin

    def copy(self) -> Content:
        """A twin that shares nothing with this one."""
        return copy.deepcopy(self)

    def __repr__(self) -> str:
        return f"Content(uri={self.uri!r}, value={self.value!r})"


def contents_of(batch: Batch) -> list[Content]:
    contents = []
    new = Content.__new__
    for uri, body, place in zip(batch.uris, batch.bodies, batch.places):
        content = new(Content)
        content.uri, content._body, content._place = uri, body, place
        content._batch, content._value, content._context, content._extra = batch, UNSET, None, None
        contents.append(content)
    return contents
