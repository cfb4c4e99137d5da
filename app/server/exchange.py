"""One request for a completion, from its body to its last byte."""

import asyncio
from collections.abc import Callable

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from app.server.answer import Answer
from app.server.bodies import Body
from app.server.errors import ApiError
from app.server.records import Limits
from app.server.wire import END_OF_STREAM, Form, event

STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
]


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send, limits: Limits) -> None:
        self._http = HttpRequest(scope, receive)
        self._send_raw, self._limits = send, limits
        self._streaming = False

    @property
    def client(self) -> str:
        return self._http.headers.get("user-agent", "").partition("/")[0][:40]

    async def read(self) -> bytes:
        headers = self._http.headers
        # A web page can send the other types without asking first.
        if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            message = "Send the body with `Content-Type: application/json`."
            raise ApiError(415, message, "unsupported_media_type")
        self._check_size(int(headers.get("content-length", 0)))
        data = bytearray()
        try:
            async with asyncio.timeout(self._limits.stall_seconds):
                async for chunk in self._http.stream():
                    data += chunk
                    self._check_size(len(data))  # a chunked body declares no length
        except TimeoutError as error:
            raise ApiError(408, "The body took too long to arrive; send it again.") from error
        return bytes(data)

    async def reply(self, body: Body, answer: Answer, form: Form) -> None:
        """Raises ClientDisconnect if the client leaves, or stops reading."""
        watch = asyncio.create_task(self._on_leaving(answer.abandon))
        try:
            if body.stream:
                await self._stream(answer, form, body.stream_options.include_usage)
            else:
                await self._respond(JSONResponse(form.whole(await answer.whole(), answer.tally)))
        finally:
            watch.cancel()

    async def refuse(self, error: ApiError) -> None:
        if self._streaming:
            await self._write(event(error.body()), last=True)
        else:
            await self._respond(error.response())

    async def _stream(self, answer: Answer, form: Form, with_usage: bool) -> None:
        piece = await answer.next()  # until the first round, a refusal can have its own status
        await self._send({"type": "http.response.start", "status": 200, "headers": STREAM_HEADERS})
        self._streaming = True
        while not piece.finish_reason:
            await self._write(b"".join(map(event, form.chunks(piece))))
            piece = await answer.next()
        closing = form.chunks(piece) + ([form.usage_chunk(answer.tally)] if with_usage else [])
        await self._write(b"".join(map(event, closing)) + END_OF_STREAM, last=True)

    async def _on_leaving(self, act: Callable[[], None]) -> None:
        while (await self._http.receive())["type"] != "http.disconnect":
            pass
        act()

    async def _respond(self, response: JSONResponse) -> None:
        await response(self._http.scope, self._http.receive, self._send)

    async def _write(self, data: bytes, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def _send(self, message: Message) -> None:
        """Waits while the connection's buffers are full, but not for ever."""
        try:
            async with asyncio.timeout(self._limits.stall_seconds):
                await self._send_raw(message)
        except TimeoutError as error:
            raise ClientDisconnect from error

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_bytes:
            message = f"The body is over {self._limits.body_bytes:,} bytes; shorten it."
            raise ApiError(413, message, "request_too_large")
