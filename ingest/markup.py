"""Writing XML as plain text, which needs no parser."""

import re

from ingest.errors import BadRecord

NAME_START = (
    "A-Z_a-z\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u200c\u200d\u2070-\u218f\u2c00-\u2fef"
    "\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd\U00010000-\U000effff"
)
NAME_PART = NAME_START + "0-9\xb7\u0300-\u036f\u203f\u2040.-"
_ILLEGAL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_ROOT = re.compile(r"""(?:<!--.*?-->|<\?.*?\?>)*+<[^\s/>]+(?P<rest>(?:\s[^\s=]+="[^"]*")*)""", re.DOTALL)


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")


def check_characters(xml: str) -> str:
    if not xml.isprintable() and (found := _ILLEGAL.search(xml)):
        raise BadRecord(f"XML cannot hold the character U+{ord(found[0]):04X}", "remove it, or write JSON instead")
    return xml


def attribute(text: str) -> str:
    return '"' + escape(text).replace('"', "&quot;") + '"'


def with_namespace(xml: str, namespace: str) -> str:
    """With this default namespace, unless its root declares one."""
    root = _ROOT.match(xml)
    if not root or ' xmlns="' in root["rest"]:
        return xml
    return f"{xml[: root.start('rest')]} xmlns={attribute(namespace)}{xml[root.start('rest') :]}"
