"""What replies teach later ones: how far to trust each drafter, and what follows each token."""

import copy
import io
import json
import zipfile
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from engine.governor.odds import Odds
from models.home import write_atomically

FORMAT = 1
FOLLOWERS = 6
MAX_TRIALS = 512

Followers = dict[int, tuple[tuple[int, float], ...]]


@dataclass
class Learnt:
    odds: Odds = field(default_factory=Odds)
    followers: Followers = field(default_factory=dict)

    def fork(self) -> Self:
        return type(self)(copy.deepcopy(self.odds), dict(self.followers))


class Memory:
    """A reply that is being timed must not gain from an earlier run of its prompt.

    So such trials start from nothing, and each prompt always starts from what was known when it was
    first tried. A trial learns only from those of its own arm, whose figure thus does not depend on
    its rivals. It runs alone, so `current` is right for every sequence that is running.
    """

    def __init__(self, file: Path, vocabulary: int) -> None:
        self._file = file
        self._lasting = self.current = _read(file, vocabulary)
        self._unsaved = False
        self._latest: dict[Hashable, Learnt] = {}  # by arm
        self._before: dict[tuple[Hashable, int], Learnt] = {}  # by arm and prompt

    def begin(self) -> None:
        self.current = self._lasting

    def begin_trial(self, arm: Hashable, prompt: Sequence[int]) -> None:
        if len(self._before) >= MAX_TRIALS:
            self._before, self._latest = {}, {}
        trial = arm, hash(tuple(prompt))
        is_first = trial not in self._before
        self.current = self._before.setdefault(trial, self._latest.get(arm, Learnt())).fork()
        if is_first:
            self._latest[arm] = self.current

    def end(self) -> None:
        self._unsaved |= self.current is self._lasting

    def save(self) -> None:
        if self._unsaved:
            self._unsaved = False
            with suppress(OSError):  # a full or read-only disk must not cost the user a reply
                write_atomically(self._file, _pack(self._lasting))


def _pack(learnt: Learnt) -> bytes:
    entries = [(token, *entry) for token, row in learnt.followers.items() for entry in row]
    buffer = io.BytesIO()
    np.savez(
        buffer,
        version=FORMAT,
        odds=json.dumps(learnt.odds.bins),
        followers=np.array(entries, dtype="i4,i4,f2"),
    )
    return buffer.getvalue()


def _read(file: Path, vocabulary: int) -> Learnt:
    """What is missing or damaged is simply learnt again."""
    followers: Followers = {}
    try:
        with np.load(file, allow_pickle=False) as stored:
            if stored["version"] != FORMAT:
                return Learnt()
            for token, follower, chance in stored["followers"].tolist():
                if 0 <= follower < vocabulary:
                    followers[token] = (*followers.get(token, ()), (follower, chance))
            return Learnt(Odds(json.loads(str(stored["odds"]))), followers)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        return Learnt()
