"""What the gauge reads."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.records import Round

RECENT_SECONDS = 2.0
RECENT_ROUNDS = 8  # at least: on a slow machine two seconds hold too few to be steady


@dataclass(frozen=True, slots=True)
class Pace:
    tokens_per_second: float
    plain_tokens_per_second: float

    @property
    def speedup(self) -> float:
        return self.tokens_per_second / self.plain_tokens_per_second


def pace(rounds: Sequence[Round]) -> Pace | None:
    """Wall-clock speed against plain decoding's, from the first token to the last."""
    decoding = [round_ for round_ in rounds if round_.index > 0]
    while decoding and not decoding[-1].tokens:
        decoding.pop()
    tokens = sum(len(round_.tokens) for round_ in decoding)
    seconds = sum(round_.seconds for round_ in decoding)
    plain_seconds = sum(len(round_.tokens) * round_.plain_seconds for round_ in decoding)
    if not seconds or not plain_seconds:
        return None
    return Pace(tokens / seconds, tokens / plain_seconds)


def recent(rounds: Sequence[Round]) -> Sequence[Round]:
    seconds = 0.0
    for count, round_ in enumerate(reversed(rounds), start=1):
        seconds += round_.seconds
        if seconds >= RECENT_SECONDS and count >= RECENT_ROUNDS:
            return rounds[-count:]
    return rounds
