"""Runs a plan: every arm is warmed, and then they take turns."""

from collections.abc import Callable, Iterator

from engine.bench.ours import OurArms
from engine.bench.plan import BenchPlan
from engine.bench.results import BenchEvent, BenchProgress
from engine.engine import Engine

__all__ = ["run_bench"]


def run_bench(
    engine: Engine, plan: BenchPlan, cancelled: Callable[[], bool] = lambda: False
) -> Iterator[BenchEvent]:
    """A reply that was cancelled gives no result, and ends the run."""
    ours = OurArms(engine)
    for done, turn in enumerate(plan.turns()):
        prompt = plan.prompts[turn.prompt]
        yield BenchProgress(done, plan.runs, turn.arm.name, prompt.task)
        result = ours.answer(plan, turn, cancelled)
        if result is None:
            return
        yield result
