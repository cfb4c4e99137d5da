"""Runs a plan: every arm is warmed, and then they take turns."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from datetime import UTC, datetime

from engine.bench.llama_cpp import LlamaCppArms
from engine.bench.machine import describe_machine
from engine.bench.ours import OurArms, precision
from engine.bench.peer import PeerArms
from engine.bench.plan import BenchPlan, PlannedRun
from engine.bench.prompts import BenchPrompt
from engine.bench.results import BenchEvent, BenchProgress, BenchSetting
from engine.bench.trials import Trials
from engine.compare.comparison import WARM_UP
from engine.engine import Engine
from engine.records import Notice
from models.base.errors import HunchError

WARM_UP_TOKENS = 8


def run_bench(
    engine: Engine,
    plan: BenchPlan,
    cancelled: Callable[[], bool] = lambda: False,
    trials: Trials | None = None,
) -> Iterator[BenchEvent]:
    """A reply that was cancelled gives no result, and ends the run."""
    plan = plan.settled(engine.info.sampling)
    _check_prompts(plan, engine)
    with ExitStack() as servers:
        llama_cpp = LlamaCppArms(engine, servers)
        llama_cpp.load(plan, [arm for arm in plan.arms if arm.llama_cpp])
        yield from _run(engine, plan, cancelled, OurArms(engine, trials or Trials()), llama_cpp)


def _run(
    engine: Engine,
    plan: BenchPlan,
    cancelled: Callable[[], bool],
    ours: OurArms,
    llama_cpp: LlamaCppArms,
) -> Iterator[BenchEvent]:
    mlx_lm = PeerArms(engine)
    ours.load([arm for arm in plan.arms if not arm.peer])
    mlx_lm.load([arm for arm in plan.arms if arm.peer and not arm.llama_cpp])
    yield _setting(engine)
    told: set[Notice] = set()
    for progress, part, turn in _schedule(plan):
        if cancelled():
            return
        yield progress
        arms = llama_cpp if turn.arm.llama_cpp else mlx_lm if turn.arm.peer else ours
        result = arms.answer(part, turn, cancelled)
        yield from (notice for notice in dict.fromkeys(ours.notices) if notice not in told)
        told.update(ours.notices)
        if result is None:
            return
        if part is plan:
            yield result


def _setting(engine: Engine) -> BenchSetting:
    facts = {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "precision": precision(engine),
        "kv_bits": engine.target.kv_bits,
        "ranks": [asdict(state) for state in engine.cluster.states()] if engine.cluster else None,
    }
    return BenchSetting(describe_machine() | facts)


def _schedule(plan: BenchPlan) -> Iterator[tuple[BenchProgress, BenchPlan, PlannedRun]]:
    prompt = BenchPrompt("warm-up", WARM_UP.messages[0].content, max_tokens=WARM_UP_TOKENS)
    warm_up = replace(plan, prompts=(prompt,), repeats=1, system=None, attachments=())
    for turn in warm_up.turns():
        yield BenchProgress(0, plan.runs, turn.arm.name, None), warm_up, turn
    for done, turn in enumerate(plan.turns()):
        task = plan.prompts[turn.prompt].task
        yield BenchProgress(done, plan.runs, turn.arm.name, task), plan, turn


def _check_prompts(plan: BenchPlan, engine: Engine) -> None:
    """Refuse one that is too long now, not an hour in."""
    for number, prompt in enumerate(plan.prompts, start=1):
        try:
            engine.template.prompt(plan.request(prompt, plan.arms[0]))
        except HunchError as error:
            raise HunchError(f"In {prompt.origin or f'prompt {number}'}: {error}") from error
