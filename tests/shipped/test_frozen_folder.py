"""What `make app` put into dist/Hunch, and what it kept out."""

import pkgutil
import re

import pytest
from PyInstaller.archive.readers import CArchiveReader

from engine.cpu import blas
from tests.shipped.conftest import CHECKOUT

APP = CHECKOUT / "dist" / "Hunch"
LIMIT = 450_000_000
UNWANTED_MODULES = r"(torch|tests|_?pytest|hypothesis|scipy|openai|app\.packaging)(\..*)?"
UNWANTED_FILES = (
    r"webengine|qt6(quick|qml|virtualkeyboard)|lib(torch|cuda|readline)|/(tests|torch)/"
)


@pytest.fixture(scope="module")
def files():
    return [file for file in APP.rglob("*") if file.is_file() and not file.is_symlink()]


@pytest.fixture(scope="module")
def modules():
    return set(CArchiveReader(str(APP / "hunch")).open_embedded_archive("PYZ.pyz").toc)


def test_it_is_under_the_size_limit(files):
    assert 0 < sum(file.stat().st_size for file in files) < LIMIT


def test_it_holds_no_torch_web_engine_or_test_code(files, modules):
    paths = [f"/{file.relative_to(APP)}" for file in files]
    assert [path for path in paths if re.search(UNWANTED_FILES, path, re.IGNORECASE)] == []
    assert [name for name in modules if re.fullmatch(UNWANTED_MODULES, name)] == []


def test_it_holds_every_architecture_that_mlx_lm_knows(modules):
    from mlx_lm import models

    known = {f"mlx_lm.models.{module.name}" for module in pkgutil.iter_modules(models.__path__)}
    assert "mlx_lm.models.qwen3_5" in known
    assert known <= modules


def test_it_holds_what_a_socks_proxy_needs(modules):
    assert {"socksio", "httpcore2._sync.socks_proxy"} <= modules


def test_it_holds_the_decoders_of_pictures_and_no_gpl_encoder(files):
    names = " ".join(file.name for file in files)
    assert all(name in names for name in ("libheif", "libde265", "libavif", "libqjpeg"))
    assert "x265" not in names


def test_it_carries_its_own_blas_and_the_licences():
    assert (APP / "_internal" / blas.loaded().file).is_file()
    licences = (APP / "_internal" / "THIRD-PARTY-LICENSES.txt").read_text()
    assert all(f"\n{name} " in licences for name in ("Python", "mlx", "PySide6_Essentials"))
