"""The governor that maximises expected tokens a second.

Time is priced at the reply's recent rate: a row or a draft step is bought when the tokens it is
expected to bring exceed those that its seconds would bring anyway.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engine.drafters.protocol import MAX_DEPTH, Drafter
from engine.governor.governor import Governor, Report, Setting
from engine.governor.outlook import by_level
from engine.tree import Tree, path_chances

RATE_MEMORY = 0.85
GAIN_MEMORY = 0.9
PROBE_SHARE = 0.005  # of the time, that may go on checking whether a parked drafter pays again
EARLY_SHARE = 0.08  # the same for a reply's first probe, while little is known; it falls from there
PARK_MARGIN = 0.05  # of a plain step: a gain below it is not worth the risk
OVERLAP_MARGIN = 0.3  # more, for what pipelining saves, which each change of mind forfeits
CAUTION = 0.08  # more of that margin, for each plain step that guessing has lost in this reply
ALLOWANCE = 0.015  # of each round's time, that is forgiven so that guessing can be tried again
MAX_CREDIT = 4.0  # plain steps; what was won long ago must not excuse losing now
CHECK_EVERY = 12  # rounds; so often at most, one is given up to time a plain step
PARKED_AFTER = 4  # rounds without a guess


class AdaptiveGovernor(Governor):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting, nodes=setting.costs.steps[-1].rows - 1)
        self._outlooks = {d: judge.outlook for d, judge in self.judges.items() if d.neural}
        self._idle_seconds = dict.fromkeys(self._outlooks, 0.0)
        self._tokens = self._seconds = 0.0
        self._gain: float | None = None  # seconds that guessing has lately saved in a round
        self._balance = 0.0  # plain steps that it has really saved, or lost, in this reply
        self._plain_rounds = self._probes = 0

    def open(self, position: int, room: int, under_way: bool) -> None:
        super().open(position, room, under_way)
        if self._costs.in_doubt and self._round % CHECK_EVERY == CHECK_EVERY // 2:
            self._depth = 0
        self._passes = self._costs.passes(position)
        self._plain = self._costs.plain(position)
        self._rate = max(self._tokens / self._seconds if self._seconds else 0, 1 / self._plain)
        self._draft_seconds = 0.0
        self._promise = 0.0  # what a neural drafter would have saved, had it been asked

    def close(self, tokens: Sequence[int]) -> Report:
        for drafter, outlook in self._outlooks.items():
            self._idle_seconds[drafter] += self._passes[self._rows - 1]
            if drafter in self._offers:
                outlook.saw(self.judges[drafter].calibrate(self._offers[drafter].nodes))
                self._idle_seconds[drafter] = 0.0
        saved = self._saving(len(tokens) - 1, self._rows - 1) if self._rows > 1 else 0
        self._balance += (saved - self._draft_seconds) / self._plain + ALLOWANCE
        self._balance = min(self._balance, MAX_CREDIT)
        self._plain_rounds = self._plain_rounds + 1 if self._rows == 1 else 0
        self._parked = self._reason() if self._plain_rounds >= PARKED_AFTER else None
        return super().close(tokens)

    def _depth_for(self, drafter: Drafter) -> int:
        if not drafter.neural:
            return self._nodes
        depth, worth = self._best_depth(drafter)
        if self._under_way or self._is_too_little(worth / self._rate + self._saving(0, 0)):
            depth, self._promise = 0, worth / self._rate
        probe = self._costs.draft(drafter.key, 1)
        share = max(EARLY_SHARE / (1 + self._probes), PROBE_SHARE)
        if not depth and share * self._idle_seconds[drafter] >= probe:
            self._probes += 1
            return 1
        self._draft_seconds += self._costs.draft(drafter.key, depth)
        # The outlook ends there, but a block may be longer.
        return self._nodes if depth == MAX_DEPTH and drafter.needs.whole_blocks else depth

    def _best_depth(self, drafter: Drafter) -> tuple[int, float]:
        """The depth that adds most to what is already on offer, and the tokens it adds, net."""
        offered = self._candidates()
        given = np.array(path_chances(offered))
        uncovered = 1 - np.minimum(by_level(offered).sum(axis=1), 1)
        added = self._outlooks[drafter].chances() * uncovered[:, None]
        worths = [
            self._worths(-np.sort(-np.concatenate([given, added[:depth].ravel()]))).max()
            - self._rate * self._costs.draft(drafter.key, depth)
            for depth in range(min(self._outlooks[drafter].reach, self._depth) + 1)
        ]
        best = int(np.argmax(worths))
        return best, float(worths[best] - worths[0])

    def _worths(self, chances: NDArray[np.float64]) -> NDArray[np.float64]:
        """Expected tokens, less the price of the pass, for the best 0, 1, 2… nodes."""
        expected = 1 + np.concatenate([[0], np.cumsum(chances[: self._nodes])])
        return np.asarray(expected - self._rate * self._passes[: expected.size])

    def _choose(self) -> Tree:
        chain = self._whole_chain()
        if chain is not None:
            (drafter,) = self._offers
            self._account(self._outlooks[drafter].chances()[: len(chain), 0].sum(), len(chain))
            return chain
        nodes = self._candidates()
        chances = np.array(path_chances(nodes))
        size = int(np.argmax(self._worths(chances)))
        self._account(chances[:size].sum(), size)
        saving = self._saving(chances[:size].sum(), size)
        return Tree.of(() if self._is_too_little(saving) else nodes[:size])

    def _scouts_pay(self, guesses: int) -> bool:
        """Without guesses, the alternative to them is a pipelined step."""
        without = self._passes[guesses] if guesses else min(self._plain, self._passes[0])
        price = self._passes[guesses + len(self._scouts)] - without
        return bool(sum(scout.chance for scout in self._scouts) > self._rate * price)

    def _whole_chain(self) -> Tree | None:
        """A lone neural chain was sized beforehand, and goes to the target without being read.

        A block's depth was not what it cost, so it is worth reading, to cut it where it wavers.
        """
        if len(self._offers) != 1 or not self._draft_seconds:
            return None
        ((drafter, tree),) = self._offers.items()
        is_lazy = drafter.neural and not drafter.needs.whole_blocks
        return tree if is_lazy and tree.is_chain else None

    def _account(self, accepted: float, size: int) -> None:
        """Expectations rather than outcomes set the rate, as they are far less noisy."""
        if not self._depth:
            return
        seconds = self._draft_seconds + self._passes[size]
        self._tokens = RATE_MEMORY * self._tokens + 1 + accepted
        self._seconds = RATE_MEMORY * self._seconds + seconds
        gain = self._saving(accepted, size) - self._draft_seconds + self._promise
        self._gain = gain if self._gain is None else gain + GAIN_MEMORY * (self._gain - gain)

    def _saving(self, accepted: float, size: int) -> float:
        """Seconds, against pipelined plain steps. A pass without guesses loses the overlap."""
        return float((1 + accepted) * min(self._plain, self._passes[0]) - self._passes[size])

    def _stays_plain(self) -> bool:
        return self._is_too_little(0)

    def _is_too_little(self, saving: float) -> bool:
        """Running ahead forfeits the next round's guesses too, so recent rounds also count."""
        overlap = max(self._passes[0] / self._plain - 1, 0)
        margin = PARK_MARGIN + OVERLAP_MARGIN * overlap + CAUTION * max(-self._balance, 0)
        return bool(max(saving, self._gain or 0) < margin * self._plain)

    def _reason(self) -> str:
        if not self._outlooks and not self._offers:
            return "Nothing in this text repeats, so there is nothing to guess from."
        return "Too few guesses are being kept to pay for checking them."
