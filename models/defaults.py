"""What to use when the user names no model or drafter, from resources/catalog.json."""

import json
import sys
from functools import cache
from importlib.resources import files
from typing import Literal, TypedDict

__all__ = ["default_drafter", "default_model", "suggested_models"]


class _Entry(TypedDict):
    id: str
    platforms: list[str]
    drafters: dict[str, str]  # a kind of drafter -> the repo with its weights


class _Catalog(TypedDict):
    version: Literal[1]
    default: dict[str, str]
    models: list[_Entry]


def default_model() -> str:
    return _catalog()["default"][_platform()]


def suggested_models() -> list[str]:
    """The models worth offering on this machine, the default first."""
    suited = [entry["id"] for entry in _catalog()["models"] if _platform() in entry["platforms"]]
    return list(dict.fromkeys([default_model(), *suited]))


def default_drafter(model: str, kind: str) -> str | None:
    """The repo that drafts for `model` by the method `kind`, if one is known."""
    for entry in _catalog()["models"]:
        if entry["id"].casefold() == model.casefold():
            return entry["drafters"].get(kind)
    return None


def _platform() -> str:
    return "mac" if sys.platform == "darwin" else "linux"


@cache
def _catalog() -> _Catalog:
    catalog: _Catalog = json.loads(files("resources").joinpath("catalog.json").read_bytes())
    return catalog
