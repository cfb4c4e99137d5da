"""Endless conversations for the target to fill in: forced tokens, and gaps that it generates."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from engine.text.prompt import Template
from models.base.stored import Format

SLOT = re.compile(r"\{(\w+)\}")
GAP = re.compile(r" ?\{\.\.\.(\d+)-(\d+)\}")  # a token carries the space before it
OWN_SHARE = 0.5  # of the turns, when the user brings prompts or text
PASSAGE = 600  # characters of the user's text that one turn quotes
ABOUT_A_PASSAGE = ("Summarize this:\n\n", "Continue this:\n\n", "Explain this:\n\n", "")
# Temperature and presence penalty: greedy, and as the catalog's models recommend. A penalty
# steers a reply away from repeating itself, into text that greedy replies never show.
REPLY_SAMPLING = ((0.0, 0.0), (0.0, 0.0), (0.7, 0.0), (0.7, 1.5), (0.7, 1.5))
REPLY_TOKENS = 130, 170


class Forced(NamedTuple):
    tokens: list[int]


class Generated(NamedTuple):
    """The target writes until it ends its turn; or, once past `enough` tokens, a sentence."""

    enough: int
    most: int
    temperature: float
    presence_penalty: float = 0
    is_reply: bool = False


@dataclass(frozen=True)
class _Opening:
    text: str
    weight: float


@dataclass(frozen=True)
class _Openings:
    openings: list[_Opening]
    words: dict[str, list[str]]


class PromptGenerator:
    def __init__(self, template: Template, prompts: Sequence[str], texts: Sequence[str]) -> None:
        bundled = Format(_Openings).read_resource("training_openings.json")
        self._openings = [opening.text for opening in bundled.openings]
        self._weights = [opening.weight for opening in bundled.openings]
        self._words = bundled.words
        self._template = template
        self._frames = [template.frame(thinking) for thinking in (None, False)]
        self._prompts, self._texts = prompts, texts
        self.preamble = len(self._frames[0].opening)  # tokens that all conversations start with

    def parts(self, rng: random.Random) -> Iterator[Forced | Generated]:
        frame = rng.choice(self._frames)
        yield Forced(frame.opening)
        while True:
            yield from self._question(rng)
            yield Forced(frame.to_reply)
            yield Generated(*REPLY_TOKENS, *rng.choice(REPLY_SAMPLING), is_reply=True)
            yield Forced(frame.to_question)

    def _question(self, rng: random.Random) -> Iterator[Forced | Generated]:
        if (self._prompts or self._texts) and rng.random() < OWN_SHARE:
            yield Forced(self._template.typed(self._own_question(rng)))
            return
        (opening,) = rng.choices(self._openings, self._weights)
        filled = SLOT.sub(lambda slot: rng.choice(self._words[slot[1]]), opening)
        start = 0
        for gap in GAP.finditer(filled):
            yield Forced(self._template.typed(filled[start : gap.start()]))
            least, most = int(gap[1]), int(gap[2])
            yield Generated(rng.randint(least, (least + most) // 2), most, 0.9)
            start = gap.end()
        yield Forced(self._template.typed(filled[start:]))

    def _own_question(self, rng: random.Random) -> str:
        if self._prompts and (not self._texts or rng.random() < 0.5):
            return rng.choice(self._prompts)[:PASSAGE]
        (text,) = rng.choices(self._texts, [len(text) for text in self._texts])
        start = rng.randrange(max(len(text) - PASSAGE, 0) + 1)
        return rng.choice(ABOUT_A_PASSAGE) + text[start : start + PASSAGE]
