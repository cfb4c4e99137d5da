"""`recycle`: what the target favoured after a token, it will favour again (Luo et al. 2024).

Every row of every pass teaches it, rejected rows too, so it costs no work of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from engine.drafters.growth import grow
from engine.drafters.protocol import Budget, Needs, Seen
from engine.memory import FOLLOWERS, Memory
from engine.sampling import Sampler
from engine.tree import Tree

NEWS = 0.4  # the weight of the newest sighting, beside all before it
FIRST_SIGHT = 0.6  # one context says only so much about the next


@dataclass(frozen=True, eq=False)
class RecycleDrafter:
    memory: Memory
    name = key = "recycle"
    needs = Needs(top=FOLLOWERS)
    neural = False

    def start(self) -> "RecycleGuesser":
        return RecycleGuesser(self.memory)


class RecycleGuesser:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._anchor = 0

    def observe(self, seen: Seen) -> None:
        self._anchor = seen.tokens[-1]
        if seen.successors is None:
            return
        table = self._memory.current.followers
        for token, followers, probabilities in zip(*seen.successors, strict=True):
            news = NEWS if token in table else FIRST_SIGHT
            blend = {follower: (1 - news) * p for follower, p in table.get(token, ())}
            for follower, p in zip(followers, probabilities, strict=True):
                blend[follower] = blend.get(follower, 0) + news * p
            table[token] = tuple(sorted(blend.items(), key=lambda item: -item[1])[:FOLLOWERS])

    def propose(self, budget: Budget, sampler: Sampler) -> Tree:
        return grow(self._anchor, self._followers, budget, RecycleDrafter.name)

    def _followers(self, token: int) -> Iterator[tuple[int, float, int]]:
        for follower, chance in self._memory.current.followers.get(token, ()):
            yield follower, chance, follower
