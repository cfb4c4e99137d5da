"""Times the engine's own arms."""

import time
from collections.abc import Callable

import mlx.core as mx

from engine.bench.plan import BenchPlan, Turn
from engine.bench.results import RunResult
from engine.engine import Engine
from engine.records import Round
from engine.summary import summarise


class OurArms:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def answer(
        self, plan: BenchPlan, turn: Turn, cancelled: Callable[[], bool]
    ) -> RunResult | None:
        prompt = plan.prompts[turn.prompt]
        events = self._engine.generate(plan.request(prompt, turn.arm), cancelled)
        mx.reset_peak_memory()
        marked = [(event, time.thread_time()) for event in events if isinstance(event, Round)]
        if cancelled():
            return None
        summary = summarise([round_ for round_, _ in marked])
        return RunResult(
            turn.arm.name,
            prompt.task,
            turn.prompt,
            turn.repeat,
            summary.prompt_tokens,
            summary.text,
            summary.token_ids,
            summary.rounds,
            len(summary.token_ids) - 1,
            summary.first_token_seconds,
            summary.decode_seconds,
            marked[-1][1] - marked[0][1],
            mx.get_peak_memory(),
        )
