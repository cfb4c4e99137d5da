"""One sequence's governor for the rounds that it shares: it spends what `Share` grants it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engine.drafters.protocol import Drafter
from engine.governor.governor import Governor, Report, Setting
from engine.governor.parking import Parking, Probes
from engine.governor.tariff import MAX_GUESSES
from engine.tree import Tree, path_chances

FEWEST_NODES = 6  # that a drafter is asked for; a larger tree is host time, mostly thrown away
EARLY_SHARE = 0.04  # of its time, for a reply's first probe


class Seat(Governor):
    """It keeps the same record of the drafters as `own`, which governs the rounds played alone."""

    def __init__(self, setting: Setting, own: Governor, budget: int | None) -> None:
        super().__init__(setting, budget or FEWEST_NODES)
        self.judges = own.judges
        self.costs = setting.costs
        # A seat that does not bid takes its budget, or nothing.
        self.bids = bool(setting.drafters) and budget is None
        self.insists = bool(setting.drafters) and not self.bids
        self.neural = next((d for d in setting.drafters if d.neural and self.bids), None)
        self._parking, self._probes = Parking(), Probes(EARLY_SHARE)

    def open(self, position: int, room: int, under_way: bool) -> None:
        super().open(position, room, under_way)
        self.position, self.under_way = position, under_way
        self.asks = False  # whether its free drafters are worth asking
        self.levels = 0  # granted to its neural drafter
        self.rows = 0  # granted to its guesses
        self.rests = False  # whether the batch as a whole would rather decode plainly
        self.reason: str | None = None  # why, if it goes on being granted nothing
        self._probing = False

    def close(self, tokens: Sequence[int]) -> Report:
        if self.neural in self._offers:
            self.judges[self.neural].saw_offer(self._offers[self.neural].nodes)
        if self.bids:
            self._parked = self.reason if self._parking.after(self._rows) else None
            if self.asks:
                wanted = max(2 * self.rows, 3 * self._nodes // 4, FEWEST_NODES)
                self._nodes = min(wanted, MAX_GUESSES // 2)
        return super().close(tokens)

    def chances(self) -> NDArray[np.float64]:
        """Of each guess on offer being kept, in the order in which rows would go to them."""
        return np.array(path_chances(self._candidates()))

    def hopes(self) -> NDArray[np.float64]:
        """By level and rank, the chances that its neural drafter would probably add."""
        if self.neural is None:
            return np.zeros((0, 1))
        outlook = self.judges[self.neural].outlook
        ranks = None if self._setting.forks else 1
        return outlook.added_to(self._candidates())[: min(outlook.reach, self._depth), :ranks]

    def draft_seconds(self, levels: int) -> float:
        return self.costs.draft(self.neural.key, levels) if self.neural else 0.0

    def grant_levels(self, levels: int, seconds: float) -> None:
        """`seconds` is its part of the time since the last grant. A parked drafter earns probes."""
        self._probes.idle_seconds += seconds
        trust = self.judges[self.neural].outlook.trust if self.neural else 0
        may_probe = not levels and self._depth > 0
        self._probing = may_probe and self._probes.take(self.draft_seconds(1), trust)
        self.levels = levels or int(self._probing)
        if self.levels:
            self._probes.idle_seconds = 0.0

    def whole_chain(self) -> Tree | None:
        return None if self._probing else self._lone_chain()

    def chain_tokens(self, length: int) -> float:
        return self.judges[self.neural].outlook.chain_tokens(length) if self.neural else 0.0

    def _depth_for(self, drafter: Drafter) -> int:
        if not self.bids:
            return self._nodes
        return self.levels if drafter.neural else self._nodes * self.asks

    def _choose(self) -> Tree:
        if not self.bids:
            return super()._choose()
        return self.whole_chain() or Tree.of(self._candidates()[: self.rows])

    def _scouts_pay(self, guesses: int) -> bool:
        """In company a row is too dear to spend on later rounds."""
        return not self.bids

    def _stays_plain(self) -> bool:
        return self.rests if self.bids else not self.insists

    def _time_pass(self) -> None:
        """A shared pass says nothing about what a lone one costs."""
