"""From the name that a user typed to a checkpoint on disk."""

from models.checkpoint import Checkpoint, read_checkpoint
from models.errors import HunchError
from models.local import cached_folder, named_folder
from models.names import model_name
from models.progress import OnProgress, ignore_progress

__all__ = ["locate"]


def locate(
    name: str,
    on_progress: OnProgress = ignore_progress,
    *,
    download: bool = True,
    drafter: bool = False,
) -> Checkpoint:
    """Find a folder, a repo id or a Hub link. Only a repo that is not installed uses the network.

    Only a `drafter` may have pickled weights.
    """
    name = model_name(name)
    folder = named_folder(name) or cached_folder(name, drafter)
    if folder is None:
        if not download:
            raise HunchError(f"{name} is not downloaded; choose it by name to download it.")
        from models.download import download_model  # its HTTP client is slow to import

        folder = download_model(name, on_progress, drafter)
    return read_checkpoint(folder, name, drafter=drafter)
