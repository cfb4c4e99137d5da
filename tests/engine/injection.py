"""Finds the calls that the engine's steps make, by tracing them, and makes any one of them raise.

`python -m tests.engine.injection` tries every call in `engine/`, which takes minutes.
"""

import os
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from engine import batch as batch_module
from engine.batch import End
from engine.doctor.weights import write_head
from engine.engine import Engine
from engine.records import Notice, Round
from engine.summary import summarise
from models.base.errors import HunchError
from tests import tiny
from tests.engine.helpers import mlx_lm_greedy, request

ENGINE = str(Path(batch_module.__file__).parent)
LENGTH = 3
MAX_STEPS = 40


class InjectedError(Exception):
    """Of a type that no handler can have listed."""


class Call(NamedTuple):
    file: str  # the caller's, within engine/
    line: int
    callee: str


class Tracer:
    """Records each call of a Python function from these files. `faulty` raises at its `turn`."""

    def __init__(self, files, faulty=None, turn=1):
        self.calls, self.fired = defaultdict(int), False
        self._files = tuple(f"{ENGINE}/{file}" for file in files)
        self._faulty, self._turn = faulty, turn

    def __call__(self, frame, *_):
        caller = frame.f_back
        if not caller.f_code.co_filename.startswith(self._files):
            return
        file = caller.f_code.co_filename.removeprefix(f"{ENGINE}/")
        call = Call(file, caller.f_lineno, frame.f_code.co_qualname)
        self.calls[call] += 1
        if call == self._faulty and self.calls[call] == self._turn:
            self.fired = True
            raise InjectedError

    def step(self, batch):
        previous = sys.gettrace()
        sys.settrace(None if self.fired else self)
        try:
            return batch.step()
        finally:
            sys.settrace(previous)


class Scene:
    """A request with a drafter, and a plain one beside it that goes on after it."""

    def __init__(self, engine, **speculation):
        self._engine = engine
        self._requests = [
            request("abab abab", max_tokens=LENGTH, **speculation),
            request("c", max_tokens=LENGTH + 1, drafter="none"),
        ]
        self._expected = [
            mlx_lm_greedy(engine, each.messages[0].content, max_tokens=each.max_tokens)
            for each in self._requests
        ]
        self.play(Tracer(()))  # loads, measures and probes

    def calls(self, files):
        self.play(tracer := Tracer(files))
        return tracer.calls

    def play(self, tracer):
        """Checks that each request ends once, and rightly. Returns the errors and the notices."""
        self._engine.prefixes.clear()
        batch, events = self._engine.batch(), defaultdict(list)
        batch.save, batch._saved = lambda: None, float("-inf")
        tickets = [batch.add(each) for each in self._requests]
        for _ in range(MAX_STEPS):
            with suppress(InjectedError):  # as the dispatcher, which logs it and steps again
                for ticket, event in tracer.step(batch) if batch.busy else ():
                    events[ticket].append(event)
        assert not batch.busy
        for ticket, expected in zip(tickets, self._expected, strict=True):
            _check(events[ticket], expected)
        every = [event for own in events.values() for event in own]
        errors = [event for event in every if isinstance(event, HunchError)]
        assert len(errors) <= 1
        return errors, [event.text for event in every if isinstance(event, Notice)]


def _check(events, expected):
    assert events.count(End()) == 1 and events[-1] == End()
    rounds = [event for event in events if isinstance(event, Round)]
    outcomes = [each for each in rounds if each.finish_reason]
    outcomes += [event for event in events if isinstance(event, HunchError)]
    assert len(outcomes) == 1
    tokens = summarise(rounds).token_ids if rounds else ()
    assert tokens == (expected if isinstance(outcomes[0], Round) else expected[: len(tokens)])


def inject_everywhere(scene, files, turns):
    """`turns` chooses among the times that a call is made. Yields what came of each fault."""
    for call, count in scene.calls(files).items():
        for turn in turns(count):
            tracer = Tracer(files, call, turn)
            try:
                errors, notices = scene.play(tracer)
            except AssertionError as error:
                raise AssertionError(f"After a fault in {call}, at turn {turn}") from error
            if tracer.fired:
                yield call, errors, notices


def main():
    with TemporaryDirectory() as folder:
        os.environ["HUNCH_HOME"] = f"{folder}/home"
        model = tiny.write_model(Path(folder, "model"))
        head = write_head(Path(folder, "head"), model, "eagle")
        for speculation in (
            {"drafter": "auto", "drafter_model": head},
            {"drafter": "draft", "drafter_model": model, "budget": 2},
        ):
            scene = Scene(Engine(model), **speculation)
            outcomes = list(inject_everywhere(scene, [""], lambda count: {1, count}))
            calls, failed = {call for call, *_ in outcomes}, sum(bool(o[1]) for o in outcomes)
            print(f"{len(outcomes)} faults at {len(calls)} calls; {failed} ended one request")


if __name__ == "__main__":
    main()
