"""Who may call, and how much they may send."""

import asyncio
import ipaddress
import secrets

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from tickpack.common.files import MEGABYTE

MAX_BODY_BYTES = 4 * MEGABYTE
BODY_SECONDS = 30


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def authorise(request: Request, api_key: str | None) -> None:
    if api_key:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(offered.encode("latin-1"), api_key.encode()):
            raise HTTPException(401, "send the API key as `Authorization: Bearer KEY`", {"WWW-Authenticate": "Bearer"})
    # A web page can reach a loopback port from the user's own browser; it cannot hide its name or origin.
    elif not is_loopback(request.url.hostname or "") or "origin" in request.headers:
        raise HTTPException(403, "without an API key, only programs on this machine may call, by a loopback address")


async def read_body(request: Request) -> bytearray:
    too_large = HTTPException(413, f"the body is larger than the limit of {MAX_BODY_BYTES // MEGABYTE} MB")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > MAX_BODY_BYTES:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"the body did not arrive within {BODY_SECONDS} s") from None
    return body
