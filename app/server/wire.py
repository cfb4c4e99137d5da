"""Replies in OpenAI's two forms, whole or in chunks."""

import json
import time
import uuid
from dataclasses import dataclass, field
from typing import Any

from app.server.records import Tally
from engine.request import ToolCall

Json = dict[str, Any]
END_OF_STREAM = b"data: [DONE]\n\n"


@dataclass(slots=True)
class Piece:
    """What a reply has gained since its client last took some."""

    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    finish_reason: str | None = None


class Form:
    PREFIX: str
    WHOLE: str
    CHUNK: str

    def __init__(self, model: str) -> None:
        id_ = f"{self.PREFIX}-{uuid.uuid4().hex}"
        self._head = {"id": id_, "created": int(time.time()), "model": model}

    def whole(self, piece: Piece, tally: Tally) -> Json:
        choice = _choice(self._message(piece), piece.finish_reason)
        return {**self._head, "object": self.WHOLE, "choices": [choice], "usage": _usage(tally)}

    def chunks(self, piece: Piece) -> list[Json]:
        """The reason for finishing has a chunk to itself, as it has with OpenAI."""
        gained = piece.text or piece.reasoning or piece.calls
        choices = [_choice(self._delta(piece), None)] if gained else []
        if piece.finish_reason:
            choices.append(_choice(self._delta(Piece()), piece.finish_reason))
        return [{**self._head, "object": self.CHUNK, "choices": [choice]} for choice in choices]

    def usage_chunk(self, tally: Tally) -> Json:
        return {**self._head, "object": self.CHUNK, "choices": [], "usage": _usage(tally)}

    def _message(self, piece: Piece) -> Json:
        raise NotImplementedError

    def _delta(self, piece: Piece) -> Json:
        return self._message(piece)


class TextForm(Form):
    PREFIX, WHOLE, CHUNK = "cmpl", "text_completion", "text_completion"

    def _message(self, piece: Piece) -> Json:
        return {"text": piece.text}


class ChatForm(Form):
    PREFIX, WHOLE, CHUNK = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, model: str) -> None:
        super().__init__(model)
        self._opening: Json = {"role": "assistant", "content": ""}  # in the first chunk alone
        self._calls_sent = 0

    def _message(self, piece: Piece) -> Json:
        empty = {"role": "assistant", "content": None if piece.calls else "", "refusal": None}
        return {"message": empty | _fields(piece)}

    def _delta(self, piece: Piece) -> Json:
        delta, self._opening = self._opening | _fields(piece), {}
        for call in delta.get("tool_calls", ()):
            call["index"] = self._calls_sent
            self._calls_sent += 1
        return {"delta": delta}


def event(data: Json) -> bytes:
    """ASCII alone, since some readers end a line at Unicode's separators too."""
    return f"data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


def _choice(content: Json, finish_reason: str | None) -> Json:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}


def _fields(piece: Piece) -> Json:
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
        for c in piece.calls
    ]
    fields = {"content": piece.text, "reasoning_content": piece.reasoning, "tool_calls": calls}
    return {name: value for name, value in fields.items() if value}


def _usage(tally: Tally) -> Json:
    return {
        "prompt_tokens": tally.prompt_tokens,
        "completion_tokens": tally.tokens,
        "total_tokens": tally.prompt_tokens + tally.tokens,
        "prompt_tokens_details": {"cached_tokens": tally.cached_tokens},
        "completion_tokens_details": {
            "accepted_prediction_tokens": tally.accepted,
            "rejected_prediction_tokens": tally.drafted - tally.accepted,
        },
    }
