"""The one decoding loop. Every draft is a tree, and plain decoding is the empty one."""

from collections.abc import Iterable
from dataclasses import dataclass

import mlx.core as mx

from engine.context import Context
from engine.governor.governor import Governor
from engine.records import Round
from engine.reply import Reply
from engine.sampling import Sampler
from engine.scoring import Pass, launch
from engine.tree import Tree
from engine.verify import accepted_path


@dataclass(eq=False)
class Sequence:
    """All that changes while one reply is written."""

    context: Context
    sampler: Sampler
    governor: Governor
    reply: Reply
    ahead: Pass | None = None  # a plain step launched before its anchor was known
    at_work: bool = False  # stays set if its own part of a round fails


def play_round(sequences: Iterable[Sequence]) -> list[tuple[Sequence, Round]]:
    """Give each sequence one pass of the target, and wait for them all at once."""
    flights = [(sequence, _start(sequence)) for sequence in sequences]
    mx.eval([flight.readback for _, flight in flights])
    return [(sequence, _settle(sequence, flight)) for sequence, flight in flights]


def _start(sequence: Sequence) -> Pass:
    context, sampler, governor = sequence.context, sequence.sampler, sequence.governor
    governor.open(context.anchor, sequence.reply.room, under_way=sequence.ahead is not None)
    for drafter in context.drafters:
        if budget := governor.budget(drafter):
            governor.offer(drafter, context.guesser(drafter).propose(budget, sampler))
    tree = governor.trim()
    flight = sequence.ahead or launch(context, sampler, tree)
    sequence.ahead = None
    if governor.pipelines:
        context.cache.commit([0])
        sequence.ahead = launch(context, sampler, Tree.of(), anchor=flight.verdict.picks)
    return flight


def _settle(sequence: Sequence, flight: Pass) -> Round:
    context, reply = sequence.context, sequence.reply
    path = accepted_path(flight.tree, flight.verdict)
    tokens = reply.extend(flight.tree, flight.verdict, path)
    rows = (0, *(node + 1 for node in path))[: len(tokens)]
    if sequence.ahead is None:
        context.cache.commit(rows)
    context.advance(tokens, flight.hidden_at(rows), flight.successors())
    return reply.close_round(sequence.governor.close(tokens))
