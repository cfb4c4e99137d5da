"""From the name that a user typed to a checkpoint on disk."""

from pathlib import Path

from models.checkpoint import Checkpoint, read_checkpoint
from models.errors import HunchError
from models.local import cached_folder, is_repo_id, named_folder
from models.progress import OnProgress, ignore_progress

__all__ = ["locate"]


def locate(
    name: str,
    on_progress: OnProgress = ignore_progress,
    *,
    download: bool = True,
    drafter: bool = False,
) -> Checkpoint:
    """Find a folder or a repo id. Only a repo that is incomplete in the cache uses the network.

    During a download, `on_progress` may be called from another thread. Only a `drafter` may have
    pickled weights.
    """
    folder = named_folder(name) or cached_folder(name, drafter)
    if folder is None:
        _check_repo_id(name)
        if not download:
            raise HunchError(f"{name} is not downloaded; choose it by name to download it.")
        from models.download import download_model  # its HTTP client is slow to import

        folder = download_model(name, on_progress, drafter)
    return read_checkpoint(folder, name, drafter=drafter)


def _check_repo_id(name: str) -> None:
    try:
        is_file = Path(name).expanduser().is_file()
    except (OSError, RuntimeError):
        is_file = False
    if is_file:
        raise HunchError(f"{name} is a file; give the folder that holds the model's config.json.")
    if not is_repo_id(name):
        raise HunchError(
            f"There is no model {name!r}; give a model's folder, or a repo id such as owner/name."
        )
