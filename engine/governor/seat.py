"""One sequence's governor for the rounds that it shares: it spends what `Share` grants it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engine.drafters.protocol import Drafter
from engine.governor.governor import Governor, Report, Setting
from engine.governor.outlook import by_level
from engine.governor.tariff import MAX_GUESSES
from engine.tree import Node, Tree, path_chances

FEWEST_NODES = 6  # that a drafter is asked for; a larger tree is host time, mostly thrown away
PROBE_SHARE = 0.005  # of the time, that may go on checking whether a parked drafter pays again
EARLY_SHARE = 0.04  # the same for a reply's first probe; it falls from there
PARKED_AFTER = 4  # rounds without a guess


class Seat(Governor):
    """It keeps the same record of the drafters as `own`, which governs the rounds played alone."""

    def __init__(self, setting: Setting, own: Governor, budget: int | None) -> None:
        super().__init__(setting, budget or FEWEST_NODES)
        self.judges = own.judges
        self.costs = setting.costs
        self.bids = (
            bool(setting.drafters) and budget is None
        )  # else it takes its budget, or nothing
        self.insists = bool(setting.drafters) and not self.bids
        self.neural = next((d for d in setting.drafters if d.neural and self.bids), None)
        self._idle_seconds = 0.0
        self._probes = self._plain_rounds = 0

    def open(self, position: int, room: int, under_way: bool) -> None:
        super().open(position, room, under_way)
        self.position, self.under_way = position, under_way
        self.asks = False  # whether its free drafters are worth asking
        self.levels = 0  # granted to its neural drafter
        self.rows = 0  # granted to its guesses
        self.rests = False  # whether the batch as a whole would rather decode plainly
        self.reason: str | None = None  # why, if it goes on being granted nothing
        self._probing = False
        self._bid: list[Node] | None = None

    def offer(self, drafter: Drafter, tree: Tree) -> None:
        super().offer(drafter, tree)
        self._bid = None

    def close(self, tokens: Sequence[int]) -> Report:
        if self.neural in self._offers:
            judge = self.judges[self.neural]
            judge.outlook.saw(judge.calibrate(self._offers[self.neural].nodes))
        if self.bids:
            self._plain_rounds = self._plain_rounds + 1 if self._rows == 1 else 0
            self._parked = self.reason if self._plain_rounds >= PARKED_AFTER else None
            if self.asks:
                wanted = max(2 * self.rows, 3 * self._nodes // 4, FEWEST_NODES)
                self._nodes = min(wanted, MAX_GUESSES // 2)
        return super().close(tokens)

    def chances(self) -> NDArray[np.float64]:
        """Of each guess on offer being kept, in the order in which rows would go to them."""
        return np.array(path_chances(self._offered()))

    def hopes(self) -> NDArray[np.float64]:
        """By level and rank, the chances that its neural drafter would probably add."""
        if self.neural is None:
            return np.zeros((0, 1))
        outlook = self.judges[self.neural].outlook
        uncovered = 1 - np.minimum(by_level(self._offered()).sum(axis=1), 1)
        ranks = None if self._setting.forks else 1
        added = np.asarray(outlook.chances() * uncovered[:, None])
        return added[: min(outlook.reach, self._depth), :ranks]

    def draft_seconds(self, levels: int) -> float:
        return self.costs.draft(self.neural.key, levels) if self.neural else 0.0

    def grant_levels(self, levels: int, seconds: float) -> None:
        """`seconds` is its part of the time since the last grant. A parked drafter earns probes."""
        self._idle_seconds += seconds
        share = max(EARLY_SHARE / (1 + self._probes), PROBE_SHARE)
        due = 0 < self.draft_seconds(1) <= share * self._idle_seconds
        self._probing = due and not levels and self._depth > 0
        self._probes += self._probing
        self.levels = levels or int(self._probing)
        if self.levels:
            self._idle_seconds = 0.0

    def whole_chain(self) -> Tree | None:
        """A lone neural chain was sized beforehand, and goes to the target without being read."""
        tree = self._offers.get(self.neural) if self.neural else None
        lone = len(self._offers) == 1 and not self._probing
        return tree if tree is not None and lone and tree.is_chain else None

    def chain_tokens(self, length: int) -> float:
        """What such a chain is expected to bring."""
        outlooks = [judge.outlook for d, judge in self.judges.items() if d is self.neural]
        return sum(float(outlook.chances()[:length, 0].sum()) for outlook in outlooks)

    def _offered(self) -> list[Node]:
        if self._bid is None:
            self._bid = self._candidates() if self._offers else []
        return self._bid

    def _depth_for(self, drafter: Drafter) -> int:
        if not self.bids:
            return self._nodes
        return self.levels if drafter.neural else self._nodes * self.asks

    def _choose(self) -> Tree:
        if not self.bids:
            return super()._choose()
        return self.whole_chain() or Tree.of(self._offered()[: self.rows])

    def _scouts_pay(self, guesses: int) -> bool:
        """In company a row is too dear to spend on later rounds."""
        return not self.bids

    def _stays_plain(self) -> bool:
        return self.rests if self.bids else not self.insists

    def _time_pass(self) -> None:
        """A shared pass says nothing about what a lone one costs."""
