"""Keeps other web pages and other machines out."""

import hmac
import ipaddress

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def admit(headers: Headers, token: str | None) -> None:
    """We serve no pages, so a request that a browser makes for a page comes from someone else's."""
    if "origin" in headers or headers.get("sec-fetch-site", "none") != "none":
        raise HTTPException(403, "requests from web pages are refused")
    if token is not None:
        if not hmac.compare_digest(headers.get("authorization", "").encode("latin-1"), f"Bearer {token}".encode()):
            raise HTTPException(401, "send the token as Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})
        return
    # A page can reach loopback under its own host name, by changing what that name resolves to.
    host = headers.get("host", "")
    if not is_loopback(host if host.endswith("]") else host.rpartition(":")[0] or host):
        raise HTTPException(403, "without a token, the Host must be a loopback address")
