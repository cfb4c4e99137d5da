"""One file with the licence of everything that the app carries."""

import platform
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from models.base.errors import HunchError

NAME = "THIRD-PARTY-LICENSES.txt"
TEXTS = Path(__file__).with_name("licence_texts")
LICENCE_FILE = re.compile(r"licen[sc]e|copying|notice", re.IGNORECASE)
# Licences whose text a wheel does not carry. The LGPL is a set of additions to the GPL.
UNSTATED = {
    "firecrawl-anydoc": ["anydoc-MIT"],
    "kernels": ["Apache-2.0"],
    "latex2mathml": ["latex2mathml-MIT"],
    "ziamath": ["STIX-OFL-1.1"],  # its font
    "sentencepiece": ["Apache-2.0"],
    "tokenizers": ["Apache-2.0"],
    "pi-heif": ["LGPL-3.0", "GPL-3.0"],  # libheif and libde265
    "pyside6-essentials": ["LGPL-3.0", "GPL-3.0"],
    "shiboken6": ["LGPL-3.0", "GPL-3.0"],
}
PREFACE = """\
Hunch carries the software below, each part under its own licence.

Qt and PySide6 are used under the LGPL 3. They are separate, unmodified libraries inside the app,
and you may replace them. Their source is at https://download.qt.io/official_releases/.
So are libheif and libde265, whose source is at https://github.com/strukturag.
"""
SYSTEM_FOLDERS = ("/lib/", "/usr/lib/")


def write_licences(folder: Path, libraries: Iterable[str] = ()) -> Path:
    """`libraries` are the paths that the app's binaries were copied from."""
    python = Path(sysconfig.get_path("stdlib")) / "LICENSE.txt"
    packages = [*_dependencies("hunch"), distribution("pyinstaller")]  # its launcher is in the app
    parts = {
        f"Python {platform.python_version()}": [python],
        **{f"{package.name} {package.version}": _texts(package) for package in packages},
        **{name: [Path("/usr/share/doc", name, "copyright")] for name in _debian(libraries)},
    }
    sections = (
        f"{'=' * 80}\n{title}\n\n" + "\n".join(f.read_text("utf-8", "replace") for f in files)
        for title, files in parts.items()
        if all(file.exists() for file in files)  # a slim container has no /usr/share/doc
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / NAME).write_text("\n".join([PREFACE, *sections]), "utf-8")
    return folder / NAME


def _dependencies(root: str) -> list[Distribution]:
    """On this platform, however indirect."""
    seen: set[tuple[str, str]] = set()
    waiting = [(root, "")]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted not in seen:
            seen.add(wanted)
            waiting += _required(distribution(name), extra)
    return [distribution(name) for name in sorted({name for name, _ in seen} - {root})]


def _required(package: Distribution, extra: str) -> Iterator[tuple[str, str]]:
    for need in map(Requirement, package.requires or ()):
        if need.marker is None or need.marker.evaluate({"extra": extra}):
            yield from ((canonicalize_name(need.name), each) for each in ("", *need.extras))


def _texts(package: Distribution) -> list[Path]:
    own = [
        Path(str(file.locate()))
        for file in package.files or ()
        if file.parts[0].endswith(".dist-info") and LICENCE_FILE.search("/".join(file.parts[1:]))
    ]
    standard = [TEXTS / f"{name}.txt" for name in UNSTATED.get(canonicalize_name(package.name), ())]
    if not own and not standard:
        raise HunchError(f"{package.name} carries no licence; add it to UNSTATED in {__name__}.")
    return own + standard


def _debian(libraries: Iterable[str]) -> list[str]:
    """The system's packages that these libraries belong to."""
    names = [f"*/{Path(f).resolve().name}" for f in libraries if f.startswith(SYSTEM_FOLDERS)]
    if not names or not shutil.which("dpkg-query"):
        return []
    owners = subprocess.run(["dpkg-query", "-S", *names], capture_output=True, text=True).stdout
    return sorted(set(re.findall(r"^([^\s:]+):", owners, re.MULTILINE)))
