"""MLCP archives."""

import base64

from ingest import jsontext
from ingest.errors import BadRecord
from ingest.exporting import Export
from ingest.exporting.zips import Zips
from ingest.markup import check_characters, escape
from ingest.model import Context, Format
from ingest.readers.archive import EXACT, METADATA, PERMISSION, ROOT

_FORMAT_NAMES = {"xml": "xml", "json": "json", "text": "text()", "binary": "binary()"}


def _metadata(format: Format, context: Context) -> bytes:
    exact = all(isinstance(value, str) for value in context.metadata.values())

    def element(name: str, text: object) -> str:
        nonlocal exact
        try:
            return (
                f"<{name}>{escape(check_characters(text if isinstance(text, str) else jsontext.encode(text)))}</{name}>"
            )
        except BadRecord:
            exact = False
            return element(name, ascii(text))

    collections = "".join(element("string", name) for name in context.collections)
    permissions = "".join(
        f"<{PERMISSION}><capability>{element('name', p.capability)}{element('symbol', p.capability[:1].upper())}"
        f"</capability>{element('role', p.role)}</{PERMISSION}>"
        for p in context.permissions
    )
    entries = "".join(
        f"<entry>{element('string', k)}{element('string', v)}</entry>" for k, v in context.metadata.items()
    )
    parts = [
        f"<format><name>{_FORMAT_NAMES[format]}</name></format>",
        f'<collectionsList class="vector">{collections}</collectionsList>',
        f'<permissionsList class="vector">{permissions}</permissionsList>',
        element("quality", context.quality),
        f"<meta>{entries}</meta>" if entries else "",
        "" if context.properties is None else element("properties", context.properties),
        "<isNakedProps>false</isNakedProps>",
    ]
    # MLCP's metadata holds only text. It passes over an instruction, where it would refuse an unknown element.
    parts += [] if exact else [f"<?{EXACT} {base64.b64encode(jsontext.dump(context)).decode()}?>"]
    return f"<{ROOT}>{''.join(parts)}</{ROOT}>".encode()


def write_archive(export: Export) -> None:
    with Zips(export) as zips:
        for batch in export.batches():
            metadata = _metadata(batch.format, batch.context)
            for uri, content in zip(batch.uris, batch.contents()):
                zips.add(
                    batch.format,
                    {uri + METADATA: metadata, uri: content.encode() if isinstance(content, str) else content},
                )
            export.exported += len(batch)
