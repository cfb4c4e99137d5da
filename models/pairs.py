"""A model together with its drafter: what the pair would cost, and fetching it."""

from dataclasses import dataclass

from models.catalog import default_model, entry_for, recommendations
from models.control import Control
from models.download import download
from models.errors import HunchError
from models.hub.failures import UnavailableError
from models.hub.manifest import Manifest, read_config, read_manifest
from models.inventory import local_footprint
from models.local import is_installed
from models.memory import Fit, Footprint, fit, footprint
from models.progress import OnProgress, ignore_progress

__all__ = ["Quote", "fetch_default", "pull", "quote"]


@dataclass(frozen=True, slots=True)
class Quote:
    """What the Hub says of a pair, before any of it is downloaded."""

    model: str
    drafter: str | None
    manifests: tuple[Manifest, ...]  # of the parts that are not installed
    fit: Fit
    notes: tuple[str, ...] = ()

    @property
    def needed(self) -> int:
        """The bytes that have yet to arrive."""
        return sum(manifest.total - manifest.bytes_here() for manifest in self.manifests)


def quote(model: str, drafter: str | None = None, *, alone: bool = False) -> Quote:
    """With no `drafter` named, the catalog's comes too, unless its repo is gone."""
    target, manifests = _part(model, is_drafter=False)
    entry = entry_for(model)
    partner = drafter or (entry.drafter if entry and not alone else None)
    if partner is None:
        return Quote(model, None, manifests, fit(target))
    try:
        head, more = _part(partner, is_drafter=True)
    except UnavailableError:
        if drafter:
            raise
        note = (
            f"The drafter {partner} is no longer available, so {model} comes without it. "
            "Hunch still guesses from the text, and you can train a drafter for it."
        )
        return Quote(model, None, manifests, fit(target), (note,))
    # The small part first: whenever the model is installed, its drafter is too.
    return Quote(model, partner, (*more, *manifests), fit(target, head))


def pull(
    pair: Quote, on_progress: OnProgress = ignore_progress, control: Control | None = None
) -> None:
    if pair.manifests:
        download(pair.manifests, pair.model, on_progress, control or Control())


def fetch_default(on_progress: OnProgress = ignore_progress) -> tuple[str, tuple[str, ...]]:
    """The default model, fetched with its drafter on first use, and notes for the user.

    If its repo is gone, the next that the catalog recommends is taken. An installed model needs
    no network.
    """
    default = default_model()
    ranked = [entry.id for entry in recommendations()]
    fallbacks = ranked[ranked.index(default) + 1 :] if default in ranked else ranked
    for model in (default, *fallbacks):
        notes = () if model == default else (f"{default} is not available, so {model} is used.",)
        if is_installed(model):
            return model, notes
        try:
            pair = quote(model)
        except UnavailableError:
            continue
        pull(pair, on_progress)
        return model, (*notes, *pair.notes)
    raise HunchError(f"{default} is no longer on Hugging Face; name another with --model.")


def _part(name: str, is_drafter: bool) -> tuple[Footprint, tuple[Manifest, ...]]:
    if installed := local_footprint(name, is_drafter):
        return installed, ()
    manifest = read_manifest(name, is_drafter)
    return footprint(read_config(manifest), manifest.weight_bytes), (manifest,)
