from functools import cache

import pytest

from engine.engine import Engine
from engine.target.load import load_model
from engine.train.export import export
from engine.train.recipes import RECIPES
from models.locate import locate
from models.trained import mark
from tests import tiny


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a tiny model; the same arguments give the same folder."""

    @cache
    def make(family="llama", **options):
        return tiny.write_model(tmp_path_factory.mktemp(family), family, **options)

    return make


@pytest.fixture(scope="session")
def random_head(tmp_path_factory):
    """The folder of an untrained head for a model, as `hunch train` would save it."""

    @cache
    def make(model, kind):
        target, tokens = load_model(locate(model)), list(range(0, tiny.VOCABULARY, 2))
        recipe, folder = RECIPES[kind], tmp_path_factory.mktemp(kind) / "head"
        config = recipe.config(target, tokens)
        config["hunch"] |= mark(target.checkpoint, kind, 0)
        tiny.mx.random.seed(0)
        export(recipe.build(config, target, tokens), config, folder)
        return str(folder)

    return make


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A HUNCH_HOME in which nothing has been learnt, measured or trained."""
    monkeypatch.setenv("HUNCH_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def engine(tiny_llama):
    return Engine(tiny_llama)
