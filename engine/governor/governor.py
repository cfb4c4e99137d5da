"""Chooses what to draft and verify, for the most expected tokens a second over the whole batch.

Time is priced at the batch's recent rate: a row or a draft step is bought if the tokens that it is
expected to bring exceed those that its seconds would bring anyway. A request alone is a batch of
one, and a request with a fixed budget takes its rows before the rest are shared out.

The governor cannot bias the output. A sampled chain is verified whole or not at all, and a tree
that is pruned or merged counts as chosen tokens, which the target's own draw never depends on.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from engine.governor.allocation import Chances, Prices, allot_rows
from engine.governor.batch_costs import MAX_DRAFT_ROWS, BatchCosts
from engine.governor.costs import cheapest_row
from engine.governor.drafts import Drafts
from engine.governor.parking import Parking
from engine.tree import Tree

RATE_MEMORY = 0.85
SATURATED = 0.85  # tokens that the cheapest rows cost, each; few draft tokens are as likely as that
CHECK_EVERY = 12  # rounds; so often at most, one is given up to time a plain step


class RoundReport(NamedTuple):
    draft_seconds: float
    plain_seconds: float
    parked: str | None


class Governor:
    """A round calls `begin`, `choose_depths`, `choose_trees`, `time_pass`, `settle` and `end`."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._clock = clock
        self.pipelines = False  # whether to launch the next plain step before this one is read
        self._costs = BatchCosts()
        self._size = 0
        self._last_pass_end: float | None = None
        self._forget_recent_rounds()

    def begin(self, batch: Sequence[Drafts], *, pending: bool, interrupted: bool) -> None:
        """If the pass is `pending` already, drafts only teach. A prompt's chunk interrupts."""
        if not any(drafts.round for drafts in batch):
            self._forget_recent_rounds()
        if interrupted or len(batch) != self._size or not all(drafts.round for drafts in batch):
            self._last_pass_end = None
        self._batch, self._size, self._pending = batch, len(batch), pending
        self._governed = [drafts for drafts in batch if drafts.is_governed]
        self._forgone = 0.0  # seconds that neural drafters would have saved, had they been asked
        self._set_prices()
        self._limit_drafts()
        self._began = self._clock()

    def stopwatch(self) -> Callable[[], float]:
        started = self._clock()
        return lambda: self._clock() - started

    def choose_depths(self) -> None:
        """Decide how deep each neural drafter goes, given what the free ones have proposed."""
        asking = [drafts for drafts in self._governed if drafts.neural and drafts.may_draft]
        if not asking:
            return
        depths, gain = self._best_depths(asking)
        if self._pending or self._is_too_little(gain + self._saving(0, 0)):
            depths, self._forgone = dict.fromkeys(asking, 0), gain
        rows = self._prices.best(self._expected(depths)).rows
        for drafts, depth in depths.items():
            drafts.grant(depth, self._prices, rows)

    def choose_trees(self) -> list[Tree]:
        """Each sequence's tree to verify."""
        trees = {drafts: drafts.given_tree() for drafts in self._batch}
        given = sum(len(tree or ()) for tree in trees.values())
        offers = {drafts: drafts.chances() for drafts, tree in trees.items() if tree is None}
        rows, accepted, _ = self._prices.best(list(offers.values()), after=given)
        accepted += sum(drafts.unread_tokens() for drafts in self._governed)
        self._follow_expectations(accepted, given + rows)
        if not given and self._is_too_little(self._saving(accepted, rows)):
            rows = 0
        trees |= {drafts: drafts.best(count) for drafts, count in allot_rows(offers, rows).items()}
        chosen = self._with_lookahead([tree or Tree.of() for tree in trees.values()])
        self._commit_to(chosen)
        return chosen

    def time_pass(self) -> None:
        """Learn from the time since the last pass, unless the round began or ended pipelining."""
        previous, now = self._last_pass_end, self._clock()
        self._last_pass_end = now
        if self._size == 1 and not self._pending:
            (drafts,) = self._batch
            drafts.costs.saw_at_most(1 + self._rows, drafts.position, now - self._launched)
        drafting = sum(drafts.neural_seconds for drafts in self._batch)
        if previous is None or self._pending != self.pipelines or (self._pending and drafting):
            return
        rows = None if self._pending else self._rows
        self._costs.saw(self._batch, self._quote, rows, now - previous - drafting)

    def settle(self, drafts: Drafts, tokens: Sequence[int]) -> RoundReport:
        """End the round of a sequence that gained `tokens`."""
        is_parked = drafts.settle(tokens, self._quote.passes[self._rows] / self._size)
        reason = self._reason(drafts) if is_parked else None
        return RoundReport(
            self._launched - self._began, drafts.costs.plain(drafts.position), reason
        )

    def end(self) -> None:
        self._batch = self._governed = []  # they would keep a drafter's weights alive

    def _forget_recent_rounds(self) -> None:
        self._parking = Parking()
        self._tokens = self._plain_tokens = 0.0  # lately expected, and what plain steps would give

    def _set_prices(self) -> None:
        self._quote = self._costs.quote(self._batch)
        self._plain_rate = self._size / self._quote.plain
        speedup = self._tokens / self._plain_tokens if self._plain_tokens else 1
        # A reply's last few tokens cannot come at the rate of long drafts, so time is cheaper.
        passes = self._quote.passes[: sum(drafts.max_depth for drafts in self._batch) + 1]
        fastest = float(((self._size + np.arange(passes.size)) / passes).max())
        rate = max(min(self._plain_rate * speedup, fastest), self._plain_rate)
        self._prices = Prices(self._quote.passes, rate)
        self._is_saturated = self._plain_rate * cheapest_row(self._quote.passes) > SATURATED

    def _limit_drafts(self) -> None:
        for drafts in self._governed:
            drafts.nodes = min(drafts.costs.steps[-1].rows - 1, MAX_DRAFT_ROWS // self._size)
            is_check = drafts.costs.in_doubt and drafts.round % CHECK_EVERY == CHECK_EVERY // 2
            if is_check and self._size == 1:
                drafts.max_depth = 0
            elif self._is_saturated:
                drafts.nodes = 0

    def _best_depths(self, asking: list[Drafts]) -> tuple[dict[Drafts, int], float]:
        """The depths, and the seconds that they are expected to save.

        All start at their deepest and give way in turn, the weakest first. Starting from nothing
        would miss a step of the cost staircase that only several sequences together fill.
        """
        depths = {drafts: drafts.reach for drafts in asking}
        for drafts in sorted(asking, key=lambda drafts: drafts.expected(drafts.reach).sum()):
            worths = [self._worth(depths | {drafts: depth}) for depth in range(drafts.reach + 1)]
            depths[drafts] = int(np.argmax(worths))
        return depths, (max(worths) - self._worth({})) / self._prices.rate

    def _worth(self, depths: dict[Drafts, int]) -> float:
        seconds = sum(drafts.draft_cost(depth) for drafts, depth in depths.items())
        return self._prices.best(self._expected(depths)).worth - self._prices.rate * seconds

    def _expected(self, depths: dict[Drafts, int]) -> list[Chances]:
        return [drafts.expected(depths.get(drafts, 0)) for drafts in self._governed]

    def _with_lookahead(self, trees: list[Tree]) -> list[Tree]:
        """A drafter's lookahead rows go all together, or not at all."""
        for index, drafts in enumerate(self._batch):
            rows, extra = sum(map(len, trees)), drafts.lookahead
            if 0 < len(extra) <= drafts.nodes - len(trees[index]):
                seconds = self._saving(0, rows) if rows else 0.0
                price = self._prices.rate * (seconds - self._saving(0, rows + len(extra)))
                if not drafts.is_governed or sum(node.chance for node in extra) > price:
                    trees[index] = Tree.of(trees[index].nodes, extra)
        return trees

    def _commit_to(self, trees: list[Tree]) -> None:
        for drafts, tree in zip(self._batch, trees, strict=True):
            drafts.rows = 0 if self._pending else len(tree)
        self._rows = sum(drafts.rows for drafts in self._batch)
        has_lookahead = any(tree.lookahead_rows for tree in trees)
        goes_on = all(drafts.max_depth and drafts.pipelines for drafts in self._batch)
        stays_plain = not any(drafts.drafters for drafts in self._batch) or self._is_too_little(0)
        self.pipelines = goes_on and stays_plain and not self._rows and not has_lookahead
        self._launched = self._clock()

    def _follow_expectations(self, accepted: float, rows: int) -> None:
        """Expected tokens set the recent rate and gain, being far less noisy than real ones."""
        if not any(drafts.max_depth for drafts in self._governed):
            return
        seconds = self._draft_seconds() + self._quote.passes[rows]
        self._tokens = RATE_MEMORY * self._tokens + self._size + accepted
        self._plain_tokens = RATE_MEMORY * self._plain_tokens + self._plain_rate * seconds
        gain = self._saving(accepted, rows) - self._draft_seconds() + self._forgone
        self._parking.saw_expectation(gain / self._quote.plain, self._pending)

    def _draft_seconds(self) -> float:
        return sum(drafts.draft_cost(drafts.depth) for drafts in self._governed)

    def _saving(self, accepted: float, rows: int) -> float:
        """Seconds, against pipelined plain steps. A pass without drafts loses the overlap."""
        plain = min(self._quote.plain, self._quote.passes[0])
        return float((1 + accepted / self._size) * plain - self._quote.passes[rows])

    def _is_too_little(self, saving: float) -> bool:
        if any(drafts.drafters and not drafts.is_governed for drafts in self._batch):
            return False  # a fixed budget rules out pipelining, so any gain is worth taking
        return self._parking.is_too_little(saving / self._quote.plain)

    def _reason(self, drafts: Drafts) -> str:
        if self._is_saturated and self._size > 1:
            return "Several replies keep this computer busy, so guessing would slow them."
        if self._rows:
            return "Other replies get to guess first, as their guesses are likelier to be kept."
        if drafts.may_draft and not drafts.neural and not drafts.offers:
            return "Nothing in this text repeats, so there is nothing to guess from."
        return "Too few guesses would be kept here to save time."
