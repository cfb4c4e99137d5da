from functools import cache

import pytest

from engine.engine import Engine
from tests import tiny


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a tiny model; the same arguments give the same folder."""

    @cache
    def make(family="llama", **options):
        return tiny.write_model(tmp_path_factory.mktemp(family), family, **options)

    return make


@pytest.fixture
def engine(tiny_llama):
    return Engine(tiny_llama)
