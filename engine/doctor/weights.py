"""Weights for each drafter that needs some, made for a tiny target."""

from pathlib import Path

import mlx.core as mx

from engine.doctor.tiny import VOCABULARY
from engine.target.load import load_model
from engine.train.export import export
from engine.train.recipes import RECIPES
from models.locate import locate
from models.trained import mark


def write_head(folder: Path, model: str, kind: str) -> str:
    """An untrained head, as `hunch train` would save it. Returns its folder as a string."""
    target, tokens = load_model(locate(model)), list(range(0, VOCABULARY, 2))
    recipe = RECIPES[kind]
    config = recipe.config(target, tokens)
    config["hunch"] |= mark(target.checkpoint, kind, 0)
    mx.random.seed(0)
    export(recipe.build(config, target, tokens), config, folder)
    return str(folder)
