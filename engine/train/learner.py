"""A head, its optimizer and the corpus: one step of learning at a time."""

from collections.abc import Iterator
from itertools import count, islice
from typing import Any

import mlx.core as mx
import numpy as np
from mlx import nn, optimizers
from mlx.utils import tree_flatten, tree_map, tree_unflatten

from engine.cpu.fit import reroute_attention
from engine.cpu.lanes import lanes, own_lane
from engine.heads.borrowed import Borrowed
from engine.heads.head import Head
from engine.target.model import Model
from engine.target.wiring import FINAL, wire_positions
from engine.train.blur import Blur
from engine.train.corpus import Batch, Corpus
from engine.train.objective import DEPTH_WEIGHTS, Lesson, Unrolled, first_guesses, gradients
from engine.train.start import start_well

CONVERSATIONS_A_STEP = 8
HELD_OUT = 12  # conversations, at most
SAMPLE = 8  # conversations, from which the scale of each feature is taken
MATRIX_RATE = 0.015
GAIN_RATE = 0.004
WARM_UP, SHALLOW_SHARE, COOL_DOWN = 0.01, 0.25, 0.8  # shares of the time
COMMON, RARE = 2048, 900  # output rows in a lesson, beside those of its own tokens

Place = tuple[Batch, int]


class _Muon(optimizers.Muon):
    """Hidden states are far from isotropic, so whitened updates need much less text than Adam's."""

    _turn = count()

    def apply_single(self, gradient: mx.array, parameter: mx.array, state: dict[str, Any]) -> Any:
        with own_lane(next(self._turn)):
            return super().apply_single(gradient, parameter, state)


class Learner:
    def __init__(
        self, head: Head, target: Model, corpus: Corpus, ranked: list[int], skip: int, seed: int
    ) -> None:
        """`ranked` is the draft vocabulary, the commonest first."""
        self.head, self._target, self._corpus, self._skip = head, target, corpus, skip
        self._network: nn.Module = head
        self._ranked = np.array(ranked)
        self._chance = np.random.default_rng(seed)
        self._held_out, self._taught = _divide(corpus, skip)
        self._places = self._shuffled()
        self._answers: list[mx.array] = []
        # MLX's Muon adds decay to the gradient before whitening it, where it would drown it.
        self._matrices = _Muon(MATRIX_RATE, momentum=0.9, weight_decay=0)
        self._gains = optimizers.Adam(GAIN_RATE, [0.9, 0.95], bias_correction=True)
        self._optimizer = optimizers.MultiOptimizer(
            [self._matrices, self._gains], [lambda _, weight: weight.ndim == 2]
        )
        wire_positions(head)
        for module in head.modules():  # type: ignore[no-untyped-call]
            reroute_attention(module)
        sample = [corpus.read(*place).states for place in self._taught[:SAMPLE]]
        states = {
            tap: mx.concatenate([one[tap][skip:] for one in sample]).astype(mx.float32)
            for tap in corpus.taps
        }
        self._blur = Blur(states, corpus.longest)
        start_well(head, states)

    def step(self, progress: float) -> None:
        """`progress` is the share of the time for learning that has gone."""
        pace = min((progress + 1e-3) / WARM_UP, (1 - progress) / COOL_DOWN, 1)
        self._matrices.learning_rate = mx.array(MATRIX_RATE * pace)
        self._gains.learning_rate = mx.array(GAIN_RATE * pace)
        # Deeper guesses start from the head's own states, which mean little at first.
        depth = len(DEPTH_WEIGHTS) if progress > SHALLOW_SHARE else 1
        totals: dict[int, Any] = {}
        for job, place in enumerate(islice(self._places, CONVERSATIONS_A_STEP)):
            lane = job % len(lanes())
            with own_lane(lane):
                found = gradients(self.head, self._lesson(place, depth))
                totals[lane] = tree_map(mx.add, totals[lane], found) if lane in totals else found
            if lane == len(lanes()) - 1:
                mx.eval(totals)  # so that only one lesson a lane is in memory
        self._optimizer.update(self.head, tree_map(lambda *g: sum(g[1:], g[0]), *totals.values()))
        mx.eval(self._network.parameters(), self._optimizer.state)

    def acceptance(self) -> float:
        """How often the head's first guess is the target's likeliest token, on held-out replies."""
        self._answers = self._answers or [self._answer(place) for place in self._held_out]
        hits, rows = [], []
        for job, (place, answers) in enumerate(zip(self._held_out, self._answers, strict=True)):
            with own_lane(job):
                conversation = self._corpus.read(*place)
                cache = Unrolled(mx.arange(answers.size - 1))
                outputs, _ = first_guesses(self.head, conversation, cache)
                logits = self.head.logits(outputs[0, :-1].astype(self._target.dtype))
                columns = logits.argmax(axis=-1)
                guesses = columns if self.head.token_ids is None else self.head.token_ids[columns]
                hits.append(((guesses == answers[1:-1]) & conversation.replying[2:]).sum())
                rows.append(conversation.replying[2:].sum())
            if (job + 1) % len(lanes()) == 0:
                mx.eval(hits)
        return float(mx.stack(hits).sum() / mx.maximum(mx.stack(rows).sum(), 1))

    @property
    def arrays(self) -> dict[str, mx.array]:
        """All that `restore` needs."""
        state = {"head": self._network.trainable_parameters(), "optimizer": self._optimizer.state}
        return dict(tree_flatten(state, destination={}))

    def restore(self, arrays: dict[str, mx.array]) -> None:
        state = tree_unflatten(list(arrays.items()))
        self.head.update(state["head"])
        self._optimizer.state = state["optimizer"]
        mx.eval(arrays)

    def _lesson(self, place: Place, depth: int) -> Lesson:
        """A softmax over the likely tokens and a sample of the others costs a fraction of all."""
        conversation = self._corpus.read(*place)
        rare = self._chance.choice(self._ranked, RARE)
        tokens = np.unique(np.concatenate([self._ranked[:COMMON], conversation.tokens, rare]))
        rows = self._target.output_rows(mx.array(tokens)).astype(mx.float32)
        blurred = self._blur(conversation, self.head.taps, self._chance)
        return Lesson(blurred, conversation.states[FINAL], rows, self._skip, depth, self._chance)

    def _answer(self, place: Place) -> mx.array:
        final = self._corpus.read(*place).states[FINAL].astype(self._target.dtype)
        answers = Borrowed(self._target).logits(final).argmax(axis=-1)
        mx.eval(answers)
        return answers

    def _shuffled(self) -> Iterator[Place]:
        while True:
            yield from (self._taught[at] for at in self._chance.permutation(len(self._taught)))


def is_teachable(batch: Batch, skip: int) -> bool:
    return batch.length >= skip + 32


def _divide(corpus: Corpus, skip: int) -> tuple[list[Place], list[Place]]:
    """Those held out, and the rest. The former stay the same as the corpus grows."""
    batches = [batch for batch in corpus.batches if is_teachable(batch, skip)]
    longest = max(batches, key=lambda batch: batch.length)
    held_out = [(longest, row) for row in range(min(HELD_OUT, -(-longest.conversations // 8)))]
    places = [(batch, row) for batch in batches for row in range(batch.conversations)]
    return held_out, [place for place in places if place not in held_out]
