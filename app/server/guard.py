"""Turns away web pages, and callers without the key, before a byte of their body is read."""

import hashlib
import hmac
import re
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from app.server.endpoint import Endpoint, is_loopback
from app.server.errors import ApiError

HOST = re.compile(r"(?:\[(?P<six>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
OPEN_PATH = "/health"


class Guard:
    def __init__(self, app: ASGIApp, endpoint: Endpoint, note: Callable[[ApiError], None]) -> None:
        self._app, self._endpoint, self._note = app, endpoint, note

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._refusal(Headers(scope=scope), scope["path"]):
            self._note(refusal)
            await refusal.response()(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, headers: Headers, path: str) -> ApiError | None:
        host, key = headers.get("host", ""), self._endpoint.api_key
        # A page can point a name of its own at 127.0.0.1. Beyond loopback, the key stops it.
        if is_loopback(self._endpoint.host) and not _names_loopback(host):
            message = "This server answers only to localhost and 127.0.0.1; use one of them."
            return ApiError(403, message, "host_not_allowed")
        if headers.get("origin") not in (None, f"http://{host}"):
            message = "Web pages may not use this server; call it without an Origin header."
            return ApiError(403, message, "origin_not_allowed")
        if key and path != OPEN_PATH and not _carries(headers.get("authorization", ""), key):
            message = "The API key is missing or wrong; send `Authorization: Bearer KEY`."
            return ApiError(401, message, "invalid_api_key")
        return None


def _names_loopback(host: str) -> bool:
    match = HOST.fullmatch(host)
    return bool(match and is_loopback(match["six"] or match["name"]))


def _carries(authorization: str, key: str) -> bool:
    """Compares digests, so that the time taken tells nothing, not even the key's length."""
    scheme, _, offered = authorization.partition(" ")
    digests = (hashlib.sha256(text.encode()).digest() for text in (offered.strip(), key))
    return hmac.compare_digest(*digests) and scheme.lower() == "bearer"
