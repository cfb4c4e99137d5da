"""The engine's front door: load a model once, then ask it for replies."""

import gc
import time
from collections.abc import Callable, Iterator

import mlx.core as mx

from engine import blas
from engine.context import Context
from engine.cpu.lanes import on_cpu
from engine.drafters.protocol import Drafter
from engine.drafters.table import Stable
from engine.governor.adaptive import AdaptiveGovernor
from engine.governor.calibration import (
    Calibration,
    calibration_file,
    read_calibration,
    write_calibration,
)
from engine.governor.governor import Governor, Setting
from engine.governor.measure import measure_costs, measure_draft
from engine.governor.odds import Odds
from engine.loop import Sequence, play_round
from engine.records import ModelInfo, Notice, Round
from engine.reply import Reply
from engine.request import Request, Speculation
from engine.sampling import Sampler, model_defaults
from engine.target.load import KV_BITS, load_model, load_tokenizer
from engine.target.model import Shape
from engine.text.prompt import Prompt, Template
from models.checkpoint import Checkpoint
from models.errors import HunchError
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
        self._stable = Stable(self._target, self._tokenizer, on_progress)
        self._context = Context(self._target)
        self._calibration_file = calibration_file(self._target)
        self._calibration = read_calibration(self._calibration_file)
        self.info = ModelInfo(
            name=model,
            context_length=_context_length(checkpoint),
            sampling=model_defaults(checkpoint.generation_config),
            can_think=self._template.can_think,
            notices=tuple(self._limits()),
        )

    def prepare(self, speculation: Speculation) -> tuple[Notice, ...]:
        """Load and time what `speculation` needs, or refuse it. `generate` does so too."""
        self._calibrated(self._stable.choose(speculation))
        return ()

    def generate(
        self, request: Request, cancelled: Callable[[], bool] = lambda: False
    ) -> Iterator[Round | Notice]:
        """The rounds of one reply. `cancelled` is polled every round and prefill chunk."""
        prompt = self._template.prompt(request)
        yield from self.prepare(request.speculation)
        try:
            sequence = self._begin(request, prompt, cancelled)
            while sequence and not sequence.reply.finish_reason:
                yield from play_round([sequence])
        except (RuntimeError, MemoryError) as error:
            self._context = Context(self._target)
            if isinstance(error, RuntimeError) and not _is_out_of_memory(error):
                raise
            raise HunchError(
                "Out of memory; shorten the chat or choose a smaller model."
            ) from error
        finally:
            if self._calibration:
                write_calibration(self._calibration_file, self._calibration)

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
        cached = self._context.open(prompt, drafters)
        for position in self._context.prefill(prompt):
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
        return Sequence(self._context, sampler, governor, reply)

    def _governor(self, drafters: list[Drafter], budget: int | None, greedy: bool) -> Governor:
        learnt = self._calibrated(drafters)
        forks = self._target.shape == Shape.TREE
        setting = Setting(learnt.costs, learnt.odds, drafters, forks, greedy)
        if drafters and budget is None:
            return AdaptiveGovernor(setting)
        return Governor(setting, budget or 0)

    def _calibrated(self, drafters: list[Drafter]) -> Calibration:
        def report(done: int, total: int) -> None:
            self._on_progress(Progress("measure", self.info.name, done, total))

        if self._calibration is None:
            self._calibration = Calibration(measure_costs(self._target, report), Odds())
        timed = self._calibration.costs.drafts
        for drafter in drafters:
            if drafter.neural and drafter.key not in timed:
                report(0, 0)
                timed[drafter.key] = measure_draft(self._target, drafter)
        return self._calibration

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
