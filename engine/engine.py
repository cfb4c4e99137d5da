"""The engine's front door: load a model once, then ask it for replies."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import mlx.core as mx

from engine import blas
from engine.context import Context
from engine.cpu.lanes import on_cpu
from engine.drafters.protocol import Drafter
from engine.drafters.stable import Stable
from engine.drafters.watch import Watch
from engine.governor.adaptive import AdaptiveGovernor
from engine.governor.calibration import Calibration, fingerprint
from engine.governor.governor import Governor, Setting
from engine.loop import Sequence, play_round
from engine.memory import Memory
from engine.records import CostCurve, ModelInfo, Notice, Round
from engine.reply import Reply
from engine.request import Request, Speculation
from engine.sampling import Sampler, model_defaults
from engine.target.load import KV_BITS, load_model, load_tokenizer
from engine.target.model import Shape
from engine.text.prompt import Prompt, Template
from engine.train.job import TrainingJob, TrainingProgress
from engine.train.scripts import Playwright
from engine.train.trainer import Trainer
from engine.train.writer import Writer
from models.checkpoint import Checkpoint
from models.errors import HunchError
from models.home import hunch_home
from models.locate import locate
from models.progress import OnProgress, Progress, ignore_progress

__all__ = ["Engine"]

CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
UNSTATED_CONTEXT = 32768


class Engine:
    """One target model. Use it from one thread: MLX's lazy arrays belong to their maker."""

    def __init__(
        self, model: str, *, kv_bits: int | None = None, on_progress: OnProgress = ignore_progress
    ) -> None:
        if kv_bits is not None and kv_bits not in KV_BITS:
            raise HunchError(f"kv-bits must be 4 or 8, not {kv_bits}.")
        checkpoint = locate(model, on_progress)
        on_progress(Progress("load", model))
        self._on_progress = on_progress
        self._target = load_model(checkpoint, kv_bits)
        self._tokenizer = load_tokenizer(checkpoint)
        self._template = Template(self._tokenizer, _context_length(checkpoint))
        learnt = hunch_home() / "learnt" / f"{fingerprint(checkpoint)}.npz"
        self._memory = Memory(learnt, self._target.vocabulary)
        self._stable = Stable(self._target, self._tokenizer, self._memory, on_progress)
        self._watch = Watch()
        self._context = Context(self._target)
        self._calibration = Calibration(
            self._target, lambda *steps: on_progress(Progress("measure", model, *steps))
        )
        self.info = ModelInfo(
            name=model,
            context_length=_context_length(checkpoint),
            sampling=model_defaults(checkpoint.generation_config),
            can_think=self._template.can_think,
            notices=tuple(self._limits()),
        )

    def prepare(self, speculation: Speculation) -> tuple[Notice, ...]:
        """Load and time what `speculation` needs, or refuse it. `generate` does so too."""
        with self._explaining_memory():
            self._calibration.costs(self._stable.choose(speculation))
        notices, self._stable.notices = self._stable.notices, []
        return tuple(notices)

    def generate(
        self, request: Request, cancelled: Callable[[], bool] = lambda: False
    ) -> Iterator[Round | Notice]:
        """The rounds of one reply. `cancelled` is polled every round and prefill chunk."""
        prompt = self._template.prompt(request)
        yield from self.prepare(request.speculation)
        self._memory.begin(prompt.tokens, request.isolated)
        try:
            with self._explaining_memory():
                sequence = self._begin(request, prompt, cancelled)
                while sequence and not sequence.reply.finish_reason:
                    yield from play_round([sequence])
                    yield from self._watch.review(sequence.governor.judges)
        finally:
            self._memory.end()
            self._calibration.save()

    def train(
        self, job: TrainingJob, cancelled: Callable[[], bool] = lambda: False
    ) -> Iterator[TrainingProgress]:
        """Train a head for this model. `cancelled` pauses it; the same job resumes it."""
        if problem := self._target.head_limit:
            raise HunchError(f"No head can be trained for {self.info.name}, as {problem}.")
        self._context = Context(self._target)  # the memory is needed, and a head is replaced
        self._stable.unload()
        playwright = Playwright(self._template, job.prompts, job.texts)
        writer = Writer(self._target, self._tokenizer, playwright, self.info.context_length)
        with self._explaining_memory():
            yield from Trainer(self._target, writer, job, cancelled).run()

    def costs(self) -> CostCurve:
        drafters = set(self._stable.loaded.values())
        costs = self._calibration.costs(drafters)
        passes = costs.passes(0)
        return CostCurve(
            plain_seconds=costs.plain(0),
            passes=tuple((step.rows, float(passes[step.rows - 1])) for step in costs.steps[1:]),
            draft_steps=tuple(sorted((d.name, costs.draft(d.key, 4) / 4) for d in drafters)),
        )

    def shed(self) -> Notice | None:
        """Between replies, free the next thing that can be spared. None if nothing is left."""
        had_cache, self._context = bool(self._context.tokens), Context(self._target)
        if had_cache:
            freed = "this chat's cache, so the next reply starts later"
        elif self._stable.unload():
            self._stable.frugal = True
            freed = "the drafter's weights; choose the drafter by name to load them again"
        else:
            return None
        gc.collect()
        mx.clear_cache()
        return Notice(f"Memory is short, so Hunch let go of {freed}.")

    def close(self) -> None:
        """Free the weights and caches now, before another model is loaded."""
        vars(self).clear()
        gc.collect()
        mx.clear_cache()

    def _begin(
        self, request: Request, prompt: Prompt, cancelled: Callable[[], bool]
    ) -> Sequence | None:
        """Read the prompt. None if that was cancelled."""
        started = time.perf_counter()
        speculation = request.speculation
        drafters = self._stable.choose(speculation)
        context = Context(self._target) if request.isolated else self._context
        cached = context.open(prompt, drafters)
        for position in context.prefill(prompt):
            total = len(prompt.tokens) - 1 - cached
            self._on_progress(Progress("prefill", self.info.name, position - cached, total))
            if cancelled():
                return None
        room = self.info.context_length - len(prompt.tokens)
        reply = Reply(
            request,
            prompt,
            self._tokenizer,
            limit=min(room, request.max_tokens or room),
            cached_tokens=cached,
            started=started,
            cancelled=cancelled,
        )
        vocabulary = self._target.vocabulary
        sampler = Sampler(request.sampling, self.info.sampling, speculation.acceptance, vocabulary)
        governor = self._governor(drafters, speculation.budget, sampler.process.greedy)
        return Sequence(context, sampler, governor, reply)

    def _governor(self, drafters: list[Drafter], budget: int | None, greedy: bool) -> Governor:
        costs, odds = self._calibration.costs(drafters), self._memory.current.odds
        setting = Setting(costs, odds, drafters, self._target.shape == Shape.TREE, greedy)
        if drafters and budget is None:
            return AdaptiveGovernor(setting)
        return Governor(setting, budget or 0)

    @contextmanager
    def _explaining_memory(self) -> Iterator[None]:
        try:
            yield
        except (RuntimeError, MemoryError) as error:
            self._context = Context(self._target)
            if isinstance(error, RuntimeError) and not _is_out_of_memory(error):
                raise
            raise HunchError(
                "Out of memory; shorten the chat or choose a smaller model."
            ) from error

    def _limits(self) -> Iterator[Notice]:
        if blas.PROBLEM and on_cpu():
            yield Notice(blas.PROBLEM)
        if self._target.shape == Shape.NONE:
            yield Notice(f"This model decodes plainly, as {self._target.limit}.")
        elif self._target.shape == Shape.CHAIN:
            yield Notice(f"This model checks guesses as chains, not trees: {self._target.limit}.")


def _context_length(checkpoint: Checkpoint) -> int:
    config = checkpoint.text_config
    return next((int(config[key]) for key in CONTEXT_KEYS if config.get(key)), UNSTATED_CONTEXT)


def _is_out_of_memory(error: RuntimeError) -> bool:
    return any(word in str(error).lower() for word in ("memory", "malloc", "allocate"))
