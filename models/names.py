"""From what a user typed or pasted to the name of a model."""

from pathlib import Path
from urllib.parse import urlsplit

from models.catalog import entry_for
from models.errors import HunchError
from models.local import is_repo_id, named_folder

__all__ = ["is_link", "model_name"]

HUB_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")
OTHER_PAGES = {"blog", "collections", "datasets", "docs", "models", "papers", "settings", "spaces"}
REVISION_PAGES = ("tree", "blob", "resolve", "commit")


def model_name(text: str) -> str:
    """A folder as it was typed, or a repo id, which may be given as a link to its page."""
    if named_folder(text):
        return text
    name = _repo_of_link(text.strip()) if is_link(text) else text.strip()
    if not is_repo_id(name):
        _refuse(name)
    entry = entry_for(name)  # the Hub ignores case, but the cache's folders need not
    return entry.id if entry else name


def is_link(text: str) -> bool:
    return text.strip().lower().startswith(("http://", "https://", *(f"{h}/" for h in HUB_HOSTS)))


def _repo_of_link(link: str) -> str:
    try:
        parts = urlsplit(link if "://" in link else f"https://{link}")
        path = parts.path.strip("/").split("/") if parts.hostname in HUB_HOSTS else []
    except ValueError:
        path = []
    if len(path) < 2 or path[0] in OTHER_PAGES:
        raise HunchError(
            "That link is not to a model on Hugging Face; "
            "use one such as https://huggingface.co/owner/name."
        )
    if len(path) > 3 and path[2] in REVISION_PAGES and path[3] != "main":
        raise HunchError(
            f"That link is to the revision {path[3]}, and Hunch downloads only the main branch; "
            "fetch it with `hf download --revision` and choose its folder."
        )
    return f"{path[0]}/{path[1].removesuffix('.git')}"


def _refuse(name: str) -> None:
    try:
        is_file = Path(name).expanduser().is_file()
    except (OSError, RuntimeError):
        is_file = False
    if is_file:
        raise HunchError(f"{name} is a file; give the folder that holds the model's config.json.")
    raise HunchError(
        f"There is no model {name!r}; give a model's folder, or a repo id such as owner/name."
    )
