"""`logit_bias`: fixed amounts added to some tokens' scores."""

from collections.abc import Sequence

import mlx.core as mx

from models.base.errors import RequestError


def logit_bias(biases: Sequence[tuple[int, float]], vocabulary: int) -> mx.array:
    """What is added to each token's score."""
    tokens, amounts = zip(*biases, strict=True)
    if max(tokens) >= vocabulary:
        raise RequestError(
            f"logit-bias names token {max(tokens)}, but this model's last is {vocabulary - 1}."
        )
    return mx.zeros(vocabulary).at[mx.array(tokens)].add(mx.array(amounts, mx.float32))
