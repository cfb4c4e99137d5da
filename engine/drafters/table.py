"""Every drafter by name, and the choice of drafters for a request."""

from collections.abc import Callable
from dataclasses import dataclass

from mlx_lm.tokenizer_utils import TokenizerWrapper

from engine.drafters.draft import load_draft
from engine.drafters.ngram import NgramDrafter
from engine.drafters.protocol import Drafter
from engine.request import Speculation
from engine.target.model import Model, Shape
from models.checkpoint import Checkpoint
from models.defaults import default_drafter
from models.errors import HunchError
from models.local import is_installed
from models.locate import locate
from models.progress import OnProgress, Progress

# Drafters that need no weights; `auto` runs them all.
FREE: dict[str, Callable[[Model], Drafter]] = {
    "ngram": lambda _: NgramDrafter(),
}

# Drafters with weights; `auto` adds the first of them that is installed.
NEURAL: dict[str, Callable[[Checkpoint, Model, TokenizerWrapper], Drafter]] = {
    "draft": load_draft,
}


@dataclass
class Stable:
    """The drafters loaded for one target."""

    target: Model
    tokenizer: TokenizerWrapper
    on_progress: OnProgress

    def __post_init__(self) -> None:
        self.loaded: dict[tuple[str, str | None], Drafter] = {}

    def choose(self, speculation: Speculation) -> list[Drafter]:
        """The free drafters first. One that is asked for by name runs, or is an error."""
        kind, source = speculation.drafter, speculation.drafter_model
        if kind == "none" or (self.target.shape == Shape.NONE and (kind, source) == ("auto", None)):
            return []
        if self.target.shape == Shape.NONE:
            raise HunchError(
                f"{self.target.checkpoint.name} cannot speculate, as {self.target.limit}; "
                "choose the drafter none."
            )
        if kind in FREE and source:
            raise HunchError(f"The {kind} drafter has no weights; leave the drafter model out.")
        if kind in FREE:
            return [self._free(kind)]
        if kind != "auto":
            return [self._neural(kind, source or self._default_source(kind))]
        neural = [self._neural(kind, source)] if source else self._installed()
        return [*map(self._free, FREE), *neural]

    def _free(self, kind: str) -> Drafter:
        if (kind, None) not in self.loaded:
            self.loaded[kind, None] = FREE[kind](self.target)
        return self.loaded[kind, None]

    def _neural(self, kind: str, source: str) -> Drafter:
        if ("draft", source) not in self.loaded:
            checkpoint = locate(source, self.on_progress)
            self.on_progress(Progress("load", source))
            self.loaded["draft", source] = NEURAL["draft"](checkpoint, self.target, self.tokenizer)
        return self.loaded["draft", source]

    def _default_source(self, kind: str) -> str:
        name = self.target.checkpoint.name
        source = default_drafter(name, kind)
        if source is None:
            raise HunchError(f"No {kind} drafter is known for {name}; name a drafter model.")
        return source

    def _installed(self) -> list[Drafter]:
        for kind in NEURAL:
            source = default_drafter(self.target.checkpoint.name, kind)
            if source and is_installed(source):
                return [self._neural(kind, source)]
        return []
