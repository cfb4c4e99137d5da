"""Whether the window should open on the Models page."""

from models.local import installed_models, is_installed

__all__ = ["needs_first_model"]


def needs_first_model(model: str | None = None) -> bool:
    """Whether chatting needs a download first: of `model` if one is given, else of any model."""
    return not (is_installed(model) if model else installed_models())
