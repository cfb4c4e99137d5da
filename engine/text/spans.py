"""Holds spans back until it is safe to show them: stop texts, reasoning marks, joined emoji."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

import regex

from engine.records import Kind, Span
from engine.text.harmony import Channels
from engine.text.repetition import LoopDetector

_CLUSTER = regex.compile(r"\X")
_MAY_BE_JOINED = ("So", "Sk", "Mn", "Mc", "Cf")  # Unicode categories of emoji, marks and joiners


class SpanStream:
    def __init__(
        self,
        stops: Sequence[str] = (),
        reasoning_marks: tuple[str, str] | None = None,
        in_reasoning: bool = False,
        channels: Channels | None = None,
        continued: bool = False,  # whether text precedes it, so that leading space counts
        loops: LoopDetector | None = None,
    ) -> None:
        self.looped, self._loops = False, loops
        self.stopped: str | None = None  # the stop text that ended the answer
        self._stops = stops  # they end the answer, never the reasoning
        self._channels = channels
        # The marks that may still come, in order: reasoning opens before the answer or never.
        self._marks = list(reasoning_marks or ())[in_reasoning:]
        self._in_reasoning = in_reasoning
        self._after_mark = in_reasoning and not continued
        self._held: list[Span] = []
        self._ready: list[Span] = []

    def add(self, span: Span) -> None:
        if not span.text:
            return
        if span.kind == Kind.REJECTED:
            if not (self._channels and self._channels.in_header):
                self._held.append(span)
            return
        parts = self._channels.add(span.text) if self._channels else [(span.text, None)]
        for text, reasoning in parts:
            if self.stopped:
                return
            if reasoning is not None and reasoning != self._in_reasoning:
                self._release(len(self._text), everything=True)
                self._in_reasoning = reasoning
            self._join(replace(span, text=text))
            self._follow_marks()
            self._cut_at_stop()
            # Token by token, so that where a loop is cut does not depend on what was drafted.
            if self._loops and self._loops.add(text, self._in_reasoning):
                self.looped = True

    def take(self, last: bool = False) -> tuple[Span, ...]:
        """All that can be shown now or, on the `last` call, all that is left."""
        if last:
            self._marks = []  # what might have opened the reasoning was the answer
            self._cut_at_stop()
        self._release(len(self._text) if last else self._safe_length(), everything=last)
        ready, self._ready = self._ready, []
        return tuple(ready)

    @property
    def _text(self) -> str:
        return "".join(span.text for span in self._held if span.kind != Kind.REJECTED)

    def _join(self, span: Span) -> None:
        """Append, but leave a character that runs over two tokens in one span."""
        kept = [index for index, held in enumerate(self._held) if held.kind != Kind.REJECTED]
        if kept and not span.text.isascii():
            previous = self._held[kept[-1]]
            ends = (cluster.end() for cluster in _CLUSTER.finditer(previous.text + span.text))
            overlap = next(end for end in ends if end >= len(previous.text)) - len(previous.text)
            self._held[kept[-1]] = replace(previous, text=previous.text + span.text[:overlap])
            span = replace(span, text=span.text[overlap:])
        if span.text:
            self._held.append(span)

    def _cut_at_stop(self) -> None:
        if self._in_reasoning or self._marks:
            return
        text = self._text
        start = len(text) - len(text.lstrip()) if self._after_mark else 0  # not of the answer
        if found := [(at, stop) for stop in self._stops if (at := text.find(stop, start)) >= 0]:
            at, self.stopped = min(found)
            self._held, _ = _split(self._held, at)

    def _follow_marks(self) -> None:
        while self._marks:
            text, mark = self._text, self._marks[0]
            if not self._in_reasoning and not mark.startswith(text.lstrip()[: len(mark)]):
                self._marks = []
            elif mark in text:
                before, rest = _split(self._held, text.index(mark))
                if self._in_reasoning:
                    self._emit(before)
                _, self._held = _split(rest, len(mark))
                self._in_reasoning, self._after_mark = not self._in_reasoning, True
                del self._marks[0]
            else:
                return

    def _safe_length(self) -> int:
        text = self._text
        if self._marks and not self._in_reasoning:
            return 0
        unsure = [
            length
            for pattern in (self._marks if self._in_reasoning else self._stops)
            for length in range(1, min(len(pattern), len(text) + 1))
            if text.endswith(pattern[:length])
        ]
        if text and not text[-1].isascii() and unicodedata.category(text[-1]) in _MAY_BE_JOINED:
            unsure.append(1)
        return len(text) - max(unsure, default=0)

    def _release(self, length: int, everything: bool) -> None:
        """Pass on whole spans up to `length`. A rejected token waits for the text after it."""
        count = seen = 0
        for index, span in enumerate(self._held):
            if span.kind != Kind.REJECTED:
                seen += len(span.text)
                count = index + 1 if seen <= length else count
        count = len(self._held) if everything else count
        self._emit(self._held[:count])
        del self._held[:count]

    def _emit(self, spans: list[Span]) -> None:
        for span in spans:
            text = span.text.lstrip() if self._after_mark else span.text
            if text:
                self._after_mark = self._after_mark and span.kind == Kind.REJECTED
                self._ready.append(replace(span, text=text, reasoning=self._in_reasoning))


def _split(spans: list[Span], length: int) -> tuple[list[Span], list[Span]]:
    """The spans of the first `length` characters of the answer, and the others."""
    for index, span in enumerate(spans):
        if length == 0:
            return spans[:index], spans[index:]
        if span.kind == Kind.REJECTED:
            continue
        if len(span.text) > length:
            head, tail = (replace(span, text=t) for t in (span.text[:length], span.text[length:]))
            return [*spans[:index], head], [tail, *spans[index + 1 :]]
        length -= len(span.text)
    return list(spans), []
