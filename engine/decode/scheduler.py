"""Continuous batching: which requests run, whose prompt is read next, and what a failure ends."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from engine.decode.loop import play_round
from engine.decode.scoring import ModelRunner
from engine.decode.sequence import Sequence, SequenceFactory
from engine.governor.governor import Governor
from engine.governor.mismatch import MismatchDetector
from engine.governor.statistics import DrafterStatistics
from engine.records import Notice, Round
from engine.request import Request
from engine.text.prompt import Prompt
from models.base.errors import HunchError
from models.base.faults import FAULTS, explain, is_out_of_memory
from models.base.progress import OnProgress, Progress


@dataclass(eq=False)
class ScheduledRequest:
    request: Request
    prompt: Prompt
    cancelled: Callable[[], bool]
    on_progress: OnProgress
    on_event: Callable[[Round | Notice | HunchError | None], object]  # None is the last
    statistics: DrafterStatistics | None = None  # its own, in place of the engine's
    keeps_context: bool = True  # for later requests
    sequence: Sequence = field(init=False)
    chunks: Iterator[Progress] | None = None  # of the prompt, while some are unread

    @property
    def shares_context(self) -> bool:
        return self.keeps_context and not self.statistics


class Scheduler:
    def __init__(self, factory: SequenceFactory, runner: ModelRunner) -> None:
        self.waiting: deque[ScheduledRequest] = deque()
        self.running: list[ScheduledRequest] = []
        self.factory, self._runner = factory, runner
        self._governor, self._mismatches = Governor(), MismatchDetector()

    def step(self, slots: int) -> None:
        """Admit what fits, read at most one chunk of one prompt, and play one round."""
        try:
            self._note_load()
            self._admit(slots)
            prefilling = any(each.chunks for each in self.running)
            self._prefill()
            self._decode(prefilling)
        except BaseException as error:
            # Any cache may be half written, and going on from one would change the answer.
            for each in list(self.running):
                self.end(each, explain(RuntimeError(repr(error))))
            raise

    def end(self, scheduled: ScheduledRequest, error: HunchError | None = None) -> None:
        if scheduled in self.running:
            self.running.remove(scheduled)
            if scheduled.shares_context and not error:
                scheduled.sequence.context.store_reply(scheduled.prompt)
                self.factory.keep(scheduled.request, scheduled.sequence)
        elif scheduled in self.waiting:
            self.waiting.remove(scheduled)
        else:
            return
        if error:
            scheduled.on_event(error)
        scheduled.on_event(None)
        self._note_load()

    def _note_load(self) -> None:
        self.factory.target.set_busy(bool(self.running or self.waiting))

    def _admit(self, slots: int) -> None:
        for new in list(self.waiting):
            if len(self.running) >= slots:
                break
            try:
                is_open = self._open(new)
            except FAULTS as error:
                self._fail(new, error)
                continue
            if is_open:
                self.waiting.remove(new)
                self.running.append(new)
                self._begin_prefill(new, new.prompt)
        for each in [each for each in self.waiting if each.cancelled()]:
            self.end(each)

    def _open(self, new: ScheduledRequest) -> bool:
        """False while another request reads the start of its prompt. Later ones may pass it."""
        for notice in self.factory.prepare(new.request.speculation):
            new.on_event(notice)
        running = [each.sequence.context for each in self.running if each.shares_context]
        if new.shares_context and self.factory.should_wait(new.request, new.prompt, running):
            return False
        waiting = [each.prompt for each in self.waiting if each is not new]
        new.sequence = self.factory.open(
            new.request, new.prompt, new.cancelled, new.statistics, running, waiting
        )
        return True

    def _begin_prefill(self, scheduled: ScheduledRequest, prompt: Prompt) -> None:
        context, name = scheduled.sequence.context, self.factory.info.name
        cached = context.root
        if total := len(prompt.tokens) - 1 - cached:
            scheduled.on_progress(Progress("prefill", name, 0, total))
            ends = context.prefill(prompt)
            scheduled.chunks = (Progress("prefill", name, end - cached, total) for end in ends)

    def _prefill(self) -> None:
        """Prompts take turns, so that a long one does not keep a short one waiting."""
        unread = [(each, each.chunks) for each in self.running if each.chunks]
        for first, chunks in unread[:1]:
            self.running.remove(first)
            self.running.append(first)
            try:
                first.on_progress(progress := next(chunks))
            except FAULTS as error:
                self._fail(first, error)
            else:
                first.chunks = None if progress.done == progress.total else chunks
        for each, _ in unread:
            if each.cancelled():
                self.end(each)

    def _decode(self, prefilling: bool) -> None:
        unsettled = {each.sequence: each for each in self.running if not each.chunks}
        if not unsettled:
            return
        try:
            for sequence, round_ in play_round(
                list(unsettled), self._governor, self._runner, prefilling
            ):
                scheduled = unsettled.pop(sequence)
                scheduled.on_event(round_)
                for notice in self._mismatches.review(sequence.drafts.trackers):
                    scheduled.on_event(notice)
                if round_.finish_reason:
                    self.end(scheduled)
        except FAULTS as error:
            self._recover(list(unsettled.values()), error)

    def _recover(self, unsettled: list[ScheduledRequest], error: Exception) -> None:
        """The request at fault ends, or the longest if the shared pass failed. The rest reread."""
        unsettled.sort(key=lambda each: (each.sequence.is_current, each.sequence.context.root))
        self._fail(unsettled.pop(), error)
        for each in unsettled:
            sequence = each.sequence
            text = replace(each.prompt, tokens=sequence.context.tokens)
            sequence.context = sequence.context.afresh(text)
            sequence.pending, sequence.is_current = None, False
            self._begin_prefill(each, text)

    def _fail(self, scheduled: ScheduledRequest, error: Exception) -> None:
        if is_out_of_memory(error):
            self.factory.prefixes.clear()
        self.end(scheduled, explain(error))
