"""The one downloader: repos from the Hub into its standard cache."""

from collections.abc import Sequence
from functools import partial

from rich.filesize import decimal

from models.checkpoint import CONFIG, check_needs_no_code, read_settings
from models.control import Control
from models.errors import HunchError
from models.home import write_atomically
from models.hub.failures import explaining_failures
from models.hub.manifest import Manifest
from models.hub.transfer import Report, fetch_file
from models.local import free_disk, partial_files, repo_cache
from models.progress import OnProgress, Progress

__all__ = ["download"]


def download(
    manifests: Sequence[Manifest], subject: str, on_progress: OnProgress, control: Control
) -> None:
    """Fetch several repos in turn, reported as one download of `subject`."""
    if not manifests:
        return
    here = {file: file.bytes_here() for manifest in manifests for file in manifest.files}
    total = sum(file.size for file in here)
    _check_room(subject, total - sum(here.values()))

    def report(elsewhere: int, done: int) -> None:
        on_progress(Progress("download", subject, elsewhere + done, total))

    done = sum(here.values())
    report(done, 0)
    for manifest in manifests:
        elsewhere = done - manifest.bytes_here()
        with explaining_failures(manifest.repo):
            _fetch_repo(manifest, partial(report, elsewhere), control)
        done = elsewhere + manifest.total


def _fetch_repo(manifest: Manifest, report: Report, control: Control) -> None:
    for outdated in set(partial_files(manifest.repo)) - {file.partial for file in manifest.files}:
        outdated.unlink(missing_ok=True)
    for file in manifest.files:
        control.check()
        elsewhere = manifest.bytes_here() - file.bytes_here()
        fetch_file(file, partial(_add, report, elsewhere), control)
        report(elsewhere + file.size)
        if file.name == CONFIG:
            check_needs_no_code(manifest.repo, read_settings(file.link))
    # Written last, so that an interrupted download is never taken for the model.
    write_atomically(repo_cache(manifest.repo) / "refs" / "main", manifest.commit.encode())


def _add(report: Report, elsewhere: int, done: int) -> None:
    report(elsewhere + done)


def _check_room(subject: str, needed: int) -> None:
    if (free := free_disk()) < needed:
        raise HunchError(
            f"{subject} needs {decimal(needed)} more, but the disk has {decimal(free)} free; "
            "make room, or set HF_HOME to another disk."
        )
