"""The figures of a reply, worked out from its rounds."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from engine.records import ANCHOR, FinishReason, Kind, Round

__all__ = ["Summary", "acceptance_by_depth", "summarise"]


@dataclass(frozen=True, slots=True)
class Summary:
    text: str
    reasoning: str
    token_ids: tuple[int, ...]
    finish_reason: FinishReason | None
    drafter: str
    prompt_tokens: int
    cached_tokens: int
    rounds: int  # target passes after the prefill
    drafted: int
    accepted: int
    first_token_seconds: float
    decode_seconds: float  # from the first token to the last
    tokens_per_second: float  # the tokens after the first, over decode_seconds
    tokens_per_pass: float  # the same tokens, over the passes that gave them


def summarise(rounds: Sequence[Round]) -> Summary:
    """Sum up a reply, finished or not, from its first round on."""
    first = rounds[0]
    token_ids = tuple(token.id for round_ in rounds for token in round_.tokens)
    # A last pass that gave only the end token lies after the last token.
    last = next((round_ for round_ in reversed(rounds) if round_.tokens), first)
    decode_seconds = last.elapsed - first.elapsed
    decoded = len(token_ids) - len(first.tokens)
    shown = [span for round_ in rounds for span in round_.spans if span.kind != Kind.REJECTED]
    return Summary(
        text="".join(span.text for span in shown if not span.reasoning),
        reasoning="".join(span.text for span in shown if span.reasoning),
        token_ids=token_ids,
        finish_reason=rounds[-1].finish_reason,
        drafter=first.drafter,
        prompt_tokens=first.prompt_tokens,
        cached_tokens=first.cached_tokens,
        rounds=len(rounds) - 1,
        drafted=sum(len(round_.guesses) for round_ in rounds),
        accepted=sum(len(round_.path) for round_ in rounds),
        first_token_seconds=first.elapsed,
        decode_seconds=decode_seconds,
        tokens_per_second=decoded / decode_seconds if decode_seconds else 0.0,
        tokens_per_pass=decoded / last.index if last.index else 0.0,
    )


def acceptance_by_depth(rounds: Sequence[Round]) -> list[float]:
    """For each depth, how often a guess was kept there when one was on offer."""
    return kept_by_depth(({guess.parent for guess in r.guesses}, r.path) for r in rounds)


def kept_by_depth(drafts: Iterable[tuple[Collection[int], Sequence[int]]]) -> list[float]:
    """The same from each draft's parents and accepted path."""
    offered: Counter[int] = Counter()
    kept: Counter[int] = Counter()
    for parents, path in drafts:
        offered.update(depth for depth, node in enumerate((ANCHOR, *path)) if node in parents)
        kept.update(range(len(path)))
    return [kept[depth] / offered[depth] for depth in range(len(offered))]
