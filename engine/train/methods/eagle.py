"""EAGLE-3 in the `speculators` layout. Its state is a score state with the lookup's key in it."""

from collections.abc import Iterator

import mlx.core as mx
import numpy as np

from engine.target.model import Model
from engine.target.wiring import FINAL
from engine.train.corpus import Conversation
from engine.train.fitting import Fit, Matrix, fit, fit_in_steps, tensor, unit
from engine.train.methods.chained import LOOKUP_SHARPNESS, MODESTY, Chained
from engine.train.methods.layer import (
    FAINT,
    carriers,
    corpus_boundaries,
    placed,
    settle,
    slackened,
    speculators_config,
)
from engine.train.methods.method import Config
from engine.train.sample import CONTRAST, Sample

RESIDUAL = 0.33  # the layer adds the old state to the new, where it is in the way
SLACK = 2.0  # makes the idle part of the lookup's query half as long as the rest


def eagle_config(target: Model, vocabulary: list[int]) -> Config:
    return speculators_config("eagle3", target, vocabulary, Chained.depth) | {
        "architectures": ["Eagle3DraftModel"],
        "eagle_aux_hidden_state_layer_ids": corpus_boundaries(target),
        "fc_norm": True,
        "norm_before_residual": True,
    }


class EagleMethod(Chained):
    def start(self, sample: Sample) -> Iterator[None]:
        head, layer = self.network, self.network.layers[0]
        spare = sample.spare(3 * layer.self_attn.head_width // 4)
        kept = np.eye(len(spare)) - spare @ spare.T
        head.fc.weight = tensor(self._fusion(sample, spare, kept).T)
        scores, keys = tensor(kept), tensor(CONTRAST * spare @ spare.T)

        def rows_of(one: Conversation) -> tuple[mx.array, mx.array]:
            states = head.project(self.tapped(one))
            inputs = mx.concatenate([sample.embed(one.tokens[1:]), unit(states[:-1])], axis=-1)
            return inputs, sample.bold(one.states[FINAL][1:]) @ scores + states[1:] @ keys

        step = yield from fit_in_steps(sample, rows_of)
        self._start_attention(sample, step, spare)
        layer.hidden_norm.weight *= RESIDUAL
        head.norm.weight = MODESTY * sample.output_gains(step.moments(step.weights))
        settle(layer, LOOKUP_SHARPNESS)

    def _fusion(self, sample: Sample, spare: Matrix, kept: Matrix) -> Matrix:
        """The last tap is the final state before its norm; the others make the key."""
        *earlier, last = self.taps
        scores = fit(np.array(unit(sample.glance(last))), sample.score_states).weights
        rooms = np.split(spare, len(earlier), axis=1)
        keys = [
            FAINT * sample.code(tap, room.shape[1]) @ room.T
            for tap, room in zip(earlier, rooms, strict=True)
        ]
        return np.concatenate([*keys, scores @ kept])

    def _start_attention(self, sample: Sample, step: Fit, spare: Matrix) -> None:
        """Attention is the only way to the token, so all heads but the lookup see their own row."""
        attention, width = self.network.layers[0].self_attn, len(spare)
        size = attention.head_width
        old_state = np.concatenate([np.zeros((width, width)), np.eye(width)])
        change = step.weights - RESIDUAL * old_state
        carried = carriers(step.moments(change), len(attention.v_proj.weight) - size)
        copy_in, copy_out = sample.copier(size)
        still = np.r_[size // 8 : size // 2, size // 2 + size // 8 : size]  # under RoPE
        unused, itself = np.split(np.array(attention.q_proj.weight).T, [size], axis=1)
        query = slackened(placed(step.weights @ spare / FAINT, still, size), SLACK * unused)
        gains = np.repeat([1, RESIDUAL], width)[:, None]
        for projection, lookup, others in (
            (attention.q_proj, query, itself),
            (attention.k_proj, placed(old_state @ spare / FAINT, still, size), itself),
            (attention.v_proj, np.concatenate([copy_in, 0 * copy_in]), change @ carried),
        ):
            projection.weight = tensor((np.concatenate([lookup, others], axis=1) / gains).T)
        attention.o_proj.weight = tensor(np.concatenate([copy_out, carried.T]).T)
