"""The short replies on which each installed head is timed, once, so that `auto` can rank them."""

from collections.abc import Iterator

from engine.request import Message, Request, Sampling, Speculation

PROMPTS = (
    "Explain why bread rises, for someone who has never baked.",
    "Write a Python function that merges two sorted lists.",
    "A tank holds 240 litres and loses 15 an hour. Work out, step by step, when it is half full.",
)
TOKENS = 48  # of each reply
SECONDS = 10.0  # after so long no further head is begun; the rest wait for the next launch


def trial_requests(source: str) -> Iterator[Request]:
    """Sampled as the model recommends, and seeded, so that every head drafts for the same text."""
    speculation = Speculation("auto", drafter_model=source)
    for prompt in PROMPTS:
        asked = (Message("user", prompt),)
        yield Request(asked, Sampling(seed=0), speculation, TOKENS, drops_drafters=False)
