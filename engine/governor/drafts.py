"""One sequence's draft tokens in the current round, and how its drafters have been doing."""

from collections.abc import Callable, Sequence

import numpy as np

from engine.drafters import grammar
from engine.drafters.protocol import MAX_DEPTH, Budget, Drafter
from engine.drafters.suffix_automaton import SuffixAutomaton
from engine.governor.acceptance import AcceptanceTracker
from engine.governor.allocation import Chances, Prices
from engine.governor.costs import Costs, cheapest_row
from engine.governor.gate import Merged
from engine.governor.parking import PARKED_AFTER, Probes
from engine.governor.statistics import DrafterStatistics
from engine.sampling.constraint import Constraint
from engine.tree import Node, Tree, best_branch, best_first, check_finite, path_chances, subtree

TIMED_ROUNDS, TIMED_EVERY = 4, 32  # the host waits for a lazy chain in so many rounds of so many


class Drafts:
    """At most one of the drafters is neural. A `budget` takes the governor's place."""

    def __init__(
        self,
        drafters: Sequence[Drafter],
        costs: Costs,
        statistics: DrafterStatistics,
        *,
        budget: int | None,
        forks: bool,
        greedy: bool,
        constraint: Constraint | None = None,
        prediction: SuffixAutomaton | None = None,
    ) -> None:
        self.constraint, self._prediction = constraint, prediction
        # A grammar's mask needs the token that a pipelined step does not wait for.
        self.pipelines = costs.pipelines and not constraint
        self.drafters, self.costs, self.forks = drafters, costs, forks
        self.is_governed = bool(drafters) and budget is None
        self.nodes = budget or 0  # the most that its tree may have
        self.neural = next((drafter for drafter in drafters if drafter.neural), None)
        mode = "greedy" if greedy else "sampled"
        self.trackers = {d: statistics.tracker(f"{d.key} {mode}") for d in drafters}
        self._gate, self._gated = statistics.gate(drafters, mode), drafters
        self.round = -1
        self._probes = Probes()
        self._plain_rounds = 0  # in a row
        self.offers: dict[Drafter, Tree] = {}
        self._is_unread = False

    def begin(self, position: int, room: int) -> None:
        """Start a round that may give up to `room` tokens."""
        self.round += 1
        self.position = position
        # The first token comes alone: it ends the prefill, and decoding is timed from it.
        self.max_depth = room - 1 if self.round else 0
        self.offers = {}
        self.lookahead: list[Node] = []
        self.depth = 0  # that the governor has bought of the neural drafter
        self.rows = 0  # that it has given to this sequence's tree
        self.verifies_forks = self.forks  # the governor may find them too dear
        self._is_probing = False
        self.neural_seconds = 0.0
        self._neural_budget = None if self.is_governed else self._budget(self.nodes)
        self._merged: Merged | None = None
        self._orders: dict[bool, list[Node]] = {}  # with forks and without
        self._expected: dict[bool, Chances] = {}
        self._added: Chances | None = None
        self._is_unread = False

    def drop(self, drafter: Drafter) -> None:
        """Go on without a drafter, from any point in a round. Nothing learns from its offer."""
        self.drafters = [each for each in self.drafters if each is not drafter]
        self.trackers.pop(drafter, None)
        self.offers.pop(drafter, None)
        self._merged, self._orders = None, {}
        if drafter is self.neural:
            self.neural, self._is_unread = None, False
        if not self.drafters:
            self.is_governed, self.nodes = False, 0

    @property
    def unread(self) -> Drafter | None:
        """The drafter whose lazy chain goes into this round's pass unchecked."""
        return self.neural if self._is_unread else None

    @property
    def may_draft(self) -> bool:
        return bool(self.max_depth and self.nodes)

    @property
    def reach(self) -> int:
        """The deepest neural draft to consider."""
        return min(self._tracker.prior.reach, self.max_depth)

    def budget(self, drafter: Drafter) -> Budget | None:
        return self._neural_budget if drafter.neural else self._budget(self.nodes)

    def draft_cost(self, depth: int) -> float:
        return self.costs.draft(self.neural.key, depth, self.position) if self.neural else 0.0

    def grant(self, depth: int, prices: Prices, rows: int) -> None:
        """Have the neural drafter go `depth` deep, for a pass that may take `rows` draft tokens."""
        assert self.neural
        needs, self.depth = self.neural.needs, depth
        if not depth:
            self._is_probing = self._probes.is_due
            self._neural_budget = self._budget(int(self._is_probing))
        elif needs.stops_early and self.forks:
            self._neural_budget = self._budget(self.reach, self._floors(prices, rows))
        else:
            # A block may be longer than the prior, whose last level seldom pays for a step.
            is_whole = needs.whole_blocks and depth >= MAX_DEPTH - 1
            self._neural_budget = self._budget(self.nodes if is_whole else depth)

    def offer(self, drafter: Drafter, tree: Tree, stopwatch: Callable[[], float]) -> None:
        """Take a proposal. `stopwatch` gives the seconds since it was asked for.

        It raises if the proposal is not finite. An `unread` one is for the caller to check.
        """
        if self.constraint or not drafter.neural:
            check_finite(node.chance for node in tree.nodes)
        if tree.lookahead_rows:
            self.lookahead, tree = tree.lookahead, Tree.of(tree.guesses)
        if self.constraint:
            tree = self.constraint.prune(tree)
        if len(tree):
            self.offers[drafter] = tree
            self._merged, self._orders = None, {}
            if drafter.neural:
                self._time_draft(drafter, tree, stopwatch)
        elif drafter.neural:  # it took its time, though it showed nothing
            self.neural_seconds = stopwatch()

    def expected(self, depth: int, forks: bool) -> Chances:
        """The chances that there would probably be after a neural draft of this depth."""
        if not depth:
            return np.array(path_chances(self._ranked(forks)))
        chances = self.expected_by_depth(forks)[depth]
        return np.asarray(chances[chances >= 0])

    def expected_by_depth(self, forks: bool) -> Chances:
        """The same for depths 0 to `reach`, a row each, filled with minus infinity."""
        forks &= self.forks
        if forks not in self._expected:
            if self._added is None:
                self._added = self._tracker.expected([] if self._is_either_or else self._ranked())
            offered, added = self.expected(0, forks), self._added[:, : None if forks else 1]
            depths, levels = np.arange(self.reach + 1)[:, None], np.indices(added.shape)[0].ravel()
            free = np.where((depths > 0) & self._is_either_or, -np.inf, offered)
            neural = np.where(levels < depths, added.ravel(), -np.inf)
            self._expected[forks] = np.hstack([free, neural])
        return self._expected[forks]

    def best(self, count: int) -> Tree:
        return Tree.of(self._ranked(self.verifies_forks)[:count])

    def given_tree(self) -> Tree | None:
        """The tree, if the governor has no say in it: a fixed budget's, or an unread chain."""
        if self._is_unread and self.neural:
            return self.offers[self.neural]
        if self.is_governed:
            return None
        trees = list(self.offers.values())
        fits = len(trees) == 1 and len(trees[0]) <= self.nodes
        return trees[0] if fits else self.best(self.nodes)

    def unread_tokens(self) -> float:
        """What an unread chain is expected to bring."""
        return float(self._tracker.expected()[: self.depth, 0].sum()) if self._is_unread else 0

    def settle(self, tokens: Sequence[int], seconds: float) -> bool:
        """Learn from the round's `tokens`, which took `seconds`. Returns whether it is parked."""
        if len(self.offers) > 1:
            self._gate.saw(self._merge(), tokens)
        for drafter, tree in self.offers.items():
            if drafter.neural:
                self.trackers[drafter].saw_proposal(tree.nodes)
            self.trackers[drafter].saw_outcome(tree.nodes, tokens)
        for tracker in self.trackers.values():
            tracker.saw_tokens(len(tokens))
        if self.neural and self.is_governed and self.nodes:
            self._follow_idleness(seconds / max(len(tokens), 1))
        self._plain_rounds = 0 if self.rows else self._plain_rounds + 1
        return self.is_governed and self._plain_rounds >= PARKED_AFTER

    @property
    def _tracker(self) -> AcceptanceTracker:
        assert self.neural
        return self.trackers[self.neural]

    @property
    def _is_either_or(self) -> bool:
        """A target that takes one chain gets the neural drafter's or the free ones', unmerged.

        Merging would make the host wait for the draft. A block is worth that wait, since its
        length is not what it cost, and it can be cut where the drafter is unsure.
        """
        return not self.forks and not (self.neural and self.neural.needs.whole_blocks)

    def _follow_idleness(self, seconds: float) -> None:
        """Only one token's `seconds` earn probes, which matter little while others guess well."""
        if self.max_depth:
            self._tracker.prior.is_idle = not self.depth
        if self.depth or self._is_probing:
            self._probes.saw_draft(self._tracker.is_surprising)
        self._probes.saw_time(seconds / self.draft_cost(1), self._tracker.variance())

    def _budget(self, depth: int, floors: Sequence[float] = ()) -> Budget | None:
        depth, merged = min(depth, self.max_depth), len(self.drafters) > 1
        # The gate ranks the nodes afresh, so a fixed budget's are chosen from twice as many.
        nodes = self.nodes * (2 if merged and self.forks and not self.is_governed else 1)
        budget = Budget(nodes, depth, self.forks, merged, floors, self._prediction)
        return budget if depth else None

    def _floors(self, prices: Prices, rows: int) -> list[float]:
        """A level must pay for its step and for a row: past the depth bought, for an extra row."""
        passes = prices.passes[: self.nodes + 1]
        within, beyond = (cheapest_row(passes[min(n, self.nodes - 1) :]) for n in (1, rows))
        row = np.where(np.arange(2, MAX_DEPTH + 1) <= self.depth, within, beyond)
        step = self.draft_cost(2) - self.draft_cost(1)
        yields = np.maximum(self._tracker.yields(self._ranked()), 1e-6)
        return list(prices.rate * (step + row) / yields)

    def _time_draft(self, drafter: Drafter, tree: Tree, stopwatch: Callable[[], float]) -> None:
        """A chain that is verified as it stands stays lazy, so its cost is mostly presumed."""
        assert self._neural_budget
        is_lazy_chain = tree.is_chain and not tree.levels and not drafter.needs.whole_blocks
        is_lazy_chain &= not self.constraint  # which has read it
        stands = len(self.offers) == 1 or (self.is_governed and self._is_either_or)
        self._is_unread = is_lazy_chain and stands and not self._is_probing
        is_timed = self.is_governed and self.round % TIMED_EVERY < TIMED_ROUNDS
        if self._is_unread and not is_timed:
            self.neural_seconds = self.draft_cost(len(tree))
        elif tree.nodes:  # which waits for the device
            self.neural_seconds = stopwatch()
            check_finite(node.chance for node in tree.nodes)
            levels = tree.levels or max(min(self._neural_budget.depth, MAX_DEPTH), *tree.depths)
            if not self._is_probing:  # a probe may have waited behind the target's pass
                self.costs.saw_draft(drafter.key, levels, self.position, self.neural_seconds)
                self.depth = tree.levels or self.depth

    def _merge(self) -> Merged:
        if self._merged is None:
            offers = {d: self.trackers[d].calibrate(tree.nodes) for d, tree in self.offers.items()}
            self._merged = self._gate.merge([offers.get(drafter, []) for drafter in self._gated])
        return self._merged

    def _ranked(self, forks: bool = True) -> list[Node]:
        """All the proposals as one tree, or its best branch, with the likeliest nodes first."""
        if True not in self._orders:
            nodes = self._merge().nodes
            if self.constraint and any(each.name == grammar.NAME for each in self.drafters):
                nodes = grammar.with_forced(nodes, self.constraint, self.max_depth)
            self._orders[True] = subtree(nodes, best_first(nodes))
        forks &= self.forks
        if forks not in self._orders:
            self._orders[False] = subtree(self._orders[True], best_branch(self._orders[True]))
        return self._orders[forks]
