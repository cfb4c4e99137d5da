"""A lazy chain of guesses from any network that maps a token to the next one's logits."""

from collections.abc import Callable, Sequence

import mlx.core as mx

from engine.cpu.functions import logsumexp
from engine.sampling import PENALTY_WINDOW, History, Purpose, Sampler
from engine.tree import Tree, chain_parents


def draft_chain(
    logits: mx.array,
    step: Callable[[mx.array], mx.array],
    depth: int,
    text: Sequence[int],
    sampler: Sampler,
    source: str,
) -> Tree:
    """`logits` [1, vocabulary] follow `text`; `step` feeds a token and gives the next ones."""
    anchor = len(text) - 1
    tokens = mx.array([text[anchor]])
    context = text[max(0, anchor - PENALTY_WINDOW) : anchor]
    chances, distributions = [], []
    for level in range(depth):
        if level:
            logits = step(tokens[-1:])
        logprobs = sampler.process(logits, History(context, tokens, [range(level + 1)]))
        scores = sampler.perturb(logprobs, anchor, [level], Purpose.DRAFT)
        tokens = mx.concatenate([tokens, mx.argmax(scores, axis=-1).astype(mx.int32)])
        chances.append(mx.exp(scores.max(axis=-1) - logsumexp(scores)[:, 0]))
        distributions.append(mx.exp(logprobs))
        # The device starts on this step while the host builds the next.
        mx.async_eval(tokens)
    return Tree(
        tokens[1:],
        mx.concatenate(chances),
        chain_parents(depth),
        (source,) * depth,
        drawn_from=mx.concatenate(distributions) if sampler.draws_drafts else None,
    )
