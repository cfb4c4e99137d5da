"""What a benchmark runs: plain data, checked when it is made."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from engine.bench.prompts import BenchPrompt, bundled_prompts, select_prompts
from engine.request import Acceptance, Message, Request, Sampling, Speculation, check_range
from models.errors import HunchError

__all__ = ["OUR_PLAIN", "PEER_PLAIN", "Arm", "BenchPlan", "Turn"]

# The names of the two arms that speedups are measured over.
OUR_PLAIN = "none"
PEER_PLAIN = "mlx-lm"

MAX_REPEATS = 1000


@dataclass(frozen=True, slots=True)
class Arm:
    """One way to decode. A peer is mlx-lm's own: `none`, or `draft` with its chain's length."""

    drafter: str
    budget: int | None = None
    drafter_model: str | None = None
    peer: bool = False

    def __post_init__(self) -> None:
        Speculation(self.drafter, self.drafter_model, self.budget)  # checks them
        if self.drafter == "none" and self.budget is not None:
            raise HunchError("Plain decoding makes no guesses; leave its budget out.")
        if self.peer and self.drafter not in ("none", "draft"):
            raise HunchError(f"mlx-lm has no {self.drafter} drafter; choose plain or draft.")

    @classmethod
    def parse(cls, text: str, *, peer: bool = False) -> Self:
        """From `NAME[:BUDGET][@DRAFTER_MODEL]`, such as `eagle:15`."""
        method, _, source = text.strip().partition("@")
        name, colon, budget = method.partition(":")
        if colon and not (budget.isdecimal() and len(budget) < 10):
            raise HunchError(f"{text!r} has no number for its budget; write it like {name}:4.")
        drafter = "none" if name == "plain" else name
        return cls(drafter, int(budget) if colon else None, source or None, peer)

    @property
    def name(self) -> str:
        ours = self.drafter if self.budget is None else f"{self.drafter}:{self.budget}"
        if not self.peer:
            return ours
        return PEER_PLAIN if self.drafter == "none" else f"{PEER_PLAIN} {ours}"


class Turn(NamedTuple):
    """One timed reply."""

    repeat: int
    prompt: int  # an index into the plan's prompts
    arm: Arm


@dataclass(frozen=True, slots=True)
class BenchPlan:
    """Every arm answers every prompt, `repeats` times."""

    prompts: tuple[BenchPrompt, ...] = field(
        default_factory=lambda: select_prompts(bundled_prompts(), per_task=1)
    )
    arms: tuple[Arm, ...] = (Arm("none"), Arm("auto"))
    repeats: int = 1
    max_tokens: int = 96
    sampling: Sampling = field(default_factory=lambda: Sampling(temperature=0, seed=0))
    acceptance: Acceptance = "coupled"
    system: str | None = None

    def __post_init__(self) -> None:
        if not self.prompts or not self.arms:
            raise HunchError("There is nothing to time; give at least one prompt and one drafter.")
        names = [arm.name for arm in self.arms]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise HunchError(f"The arm {twice} is named twice; name it once.")
        check_range("repeats", self.repeats, 1, MAX_REPEATS)
        check_range("max-tokens", self.max_tokens, 2)  # speed is timed from the first token
        for prompt in self.prompts:
            self.request(prompt, self.arms[0])

    def request(self, prompt: BenchPrompt, arm: Arm) -> Request:
        opening = () if self.system is None else (Message("system", self.system),)
        return Request(
            (*opening, Message("user", prompt.text)),
            self.sampling,
            Speculation(arm.drafter, arm.drafter_model, arm.budget, self.acceptance),
            self.max_tokens,
            isolated=True,
        )

    @property
    def runs(self) -> int:
        return self.repeats * len(self.prompts) * len(self.arms)

    def turns(self) -> Iterator[Turn]:
        """The arms answer a prompt back to back, so that drift cancels in their ratio.

        Who goes first moves on with each prompt, and with each repeat of a prompt.
        """
        for repeat in range(self.repeats):
            for prompt in range(len(self.prompts)):
                first = (repeat + prompt) % len(self.arms)
                for arm in (*self.arms[first:], *self.arms[:first]):
                    yield Turn(repeat, prompt, arm)
