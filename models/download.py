"""Fetching a repo from the Hugging Face Hub into its cache, and saying why that failed."""

import errno
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import HfApi, RepoFile, errors, hf_hub_download

from models.checkpoint import CONFIG, check_layout, check_needs_no_code, read_settings
from models.errors import HunchError
from models.home import write_atomically
from models.local import repo_cache
from models.progress import OnProgress, Progress
from models.weights import is_looked_at, weight_files

__all__ = ["download_model"]

ANSWER_SECONDS = 8  # how long the Hub has for its first answer before the network counts as down
SETTINGS_SUFFIXES = (".jinja", ".model", ".tiktoken", "config.json", ".safetensors.index.json")
SETTINGS_FILES = {
    "added_tokens.json",
    "chat_template.json",
    "merges.txt",
    "special_tokens_map.json",
    "tekken.json",
    "tokenizer.json",
    "vocab.json",
    "vocab.txt",
}


def download_model(repo: str, on_progress: OnProgress, drafter: bool = False) -> Path:
    """Fetch the files that loading needs, keeping those already there, and return their folder."""
    with _explaining_failures(repo):
        commit, listing = _list_repo(repo)
        check_layout(repo, listing, drafter)
        sizes = {file: listing[file] for file in _files_to_load(listing, drafter)}
        folder = repo_cache(repo) / "snapshots" / commit
        absent = [file for file in sizes if not (folder / file).is_file()]
        needed, total = sum(sizes[file] for file in absent), sum(sizes.values())
        _check_room(repo, needed)

        def report(done: int) -> None:
            on_progress(Progress("download", repo, done, total))

        done = total - needed
        report(done)
        for file in sizes:
            if file in absent:
                bar = _byte_counter(report, done, sizes[file])
                hf_hub_download(repo, file, revision=commit, tqdm_class=bar)
                done += sizes[file]
                report(done)
            if file == CONFIG:
                check_needs_no_code(repo, read_settings(folder / CONFIG))
        # Written last, so that an interrupted download is never taken for the model.
        write_atomically(repo_cache(repo) / "refs" / "main", commit.encode())
    return folder


def _list_repo(repo: str) -> tuple[str, dict[str, int]]:
    """The newest commit, and the size of each of its files that loading may use."""
    api = HfApi()
    commit = api.model_info(repo, timeout=ANSWER_SECONDS).sha
    if not commit:
        raise HunchError(f"{repo} is an empty repository; choose another model.")
    entries = api.list_repo_tree(repo, revision=commit, recursive=True)
    files = (entry for entry in entries if isinstance(entry, RepoFile))
    return commit, {file.path: file.size for file in files if is_looked_at(file.path)}


def _files_to_load(listing: Mapping[str, int], drafter: bool) -> list[str]:
    """The config first, so that a refusal comes before the gigabytes; the weights last."""
    settings = [
        file
        for file in listing
        if file != CONFIG and (file in SETTINGS_FILES or file.endswith(SETTINGS_SUFFIXES))
    ]
    return [CONFIG, *settings, *sorted(weight_files(listing, drafter), key=listing.__getitem__)]


def _check_room(repo: str, needed: int) -> None:
    cache = repo_cache(repo).parent
    cache.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(cache).free
    if free < needed:
        raise HunchError(
            f"{repo} needs {needed / 1e6:,.0f} MB, but the disk of {cache} has "
            f"{free / 1e6:,.0f} MB free; make room, or set HF_HOME to another disk."
        )


def _byte_counter(report: Callable[[int], None], before: int, size: int) -> type[Any]:
    """A stand-in for one file's tqdm bar, which reports its bytes as part of the whole."""

    class ByteCounter(AbstractContextManager["ByteCounter"]):
        def __init__(self, initial: int = 0, **_: object) -> None:
            self.total, self.n = size, initial

        def update(self, count: int = 1) -> None:
            self.n += count
            report(before + min(self.n, size))

        def ignore(self, *_: object, **__: object) -> None:
            """The rest of the bar's interface."""

        __exit__ = close = refresh = set_postfix_str = ignore
        # Given a class without these, Xet makes a second bar, and every byte would count twice.
        update_transfer = set_transfer_postfix_str = ignore

    return ByteCounter


@contextmanager
def _explaining_failures(repo: str) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError as error:
        raise HunchError(f"{repo!r} is not a valid repo id; use the form owner/name.") from error
    except (OSError, httpx2.HTTPError, errors.XetDownloadError, RuntimeError) as error:
        raise HunchError(_explain(repo, error)) from error  # Xet fails with a bare RuntimeError


def _explain(repo: str, error: BaseException) -> str:
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__  # the Hub's client fell back on the cache, in vain
    if isinstance(error, errors.HfHubHTTPError):
        return _explain_refusal(repo, error)
    if isinstance(error, errors.OfflineModeIsEnabled):
        return f"{repo} is not downloaded and HF_HUB_OFFLINE is set; unset it and try again."
    if isinstance(error, httpx2.TransportError):
        return (
            f"Cannot reach Hugging Face to download {repo}; "
            "check the network, or choose a model that is already downloaded."
        )
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space" in str(error):
        return f"The disk filled up while downloading {repo}; make room and try again."
    if isinstance(error, OSError) and error.filename:
        return (
            f"Cannot write {error.filename}: {error.strerror}; "
            "set HF_HOME to a folder that you can write to."
        )
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return f"The download of {repo} failed ({cause}); try again."


def _explain_refusal(repo: str, error: errors.HfHubHTTPError) -> str:
    status = error.response.status_code
    if isinstance(error, errors.GatedRepoError):
        return f"{repo} is gated; accept its terms on Hugging Face, then run `hf auth login`."
    if isinstance(error, errors.RepositoryNotFoundError) or status == HTTPStatus.NOT_FOUND:
        return (
            f"There is no folder or Hugging Face model named {repo}; "
            "check the spelling, or run `hf auth login` if it is private."
        )
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return (
            f"Hugging Face is rate-limiting the download of {repo}; "
            "wait a few minutes, or run `hf auth login` for a higher limit."
        )
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return (
            f"Access to the model {repo} was refused (HTTP {status}); "
            "check its name, your login (`hf auth login`) and any proxy."
        )
    return f"Hugging Face could not serve {repo} (HTTP {status}); try again later."
