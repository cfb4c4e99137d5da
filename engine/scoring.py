"""One pass of the target and its verdict, as a single lazy graph."""

from dataclasses import dataclass
from typing import cast

import mlx.core as mx

from engine.context import Context
from engine.drafters.protocol import Successors
from engine.ranking import top
from engine.sampling import PENALTY_WINDOW, History, Sampler
from engine.tree import Tree, ints
from engine.verify import Verdict, verify


@dataclass(frozen=True)
class Pass:
    """Work that the device has been given and may not have finished."""

    tree: Tree
    rows: mx.array  # the tokens that were read: the anchor, then the tree's
    verdict: Verdict
    hidden: dict[int, mx.array]
    favourites: tuple[mx.array, ...]  # the best tokens at each row and their probabilities

    @property
    def readback(self) -> list[mx.array]:
        return [self.rows, self.tree.chances, *self.verdict.arrays, *self.favourites]

    def hidden_at(self, rows: tuple[int, ...]) -> dict[int, mx.array]:
        return {tap: states[mx.array(rows)] for tap, states in self.hidden.items()}

    def successors(self) -> Successors | None:
        if not self.favourites:
            return None
        tokens, probabilities = (array.tolist() for array in self.favourites)
        return Successors(
            ints(self.rows), cast(list[list[int]], tokens), cast(list[list[float]], probabilities)
        )


def launch(context: Context, sampler: Sampler, tree: Tree, anchor: mx.array | None = None) -> Pass:
    """Start scoring `tree`. A lazy `anchor` is the token after the context's, not yet known."""
    position = context.cache.length
    if anchor is None:
        anchor = mx.array(context.tokens[-1:])
    rows = mx.concatenate([anchor, tree.tokens])
    logits, hidden = context.target.score(rows, context.cache, tree, context.taps)
    before = context.tokens[max(0, position - PENALTY_WINDOW) : position]
    logprobs = sampler.process(logits, History(before, rows, tree.lineages))
    verdict = verify(logprobs, tree, sampler, position)
    flight = Pass(tree, rows, verdict, hidden, _favourites(logprobs, context.top))
    mx.async_eval(flight.readback)
    return flight


def _favourites(logprobs: mx.array, count: int) -> tuple[mx.array, ...]:
    if not count:
        return ()
    tokens, values = top(logprobs, count)
    return tokens, mx.exp(values)
