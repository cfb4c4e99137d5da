"""Whether the window should open on the Models page."""

from models.local import is_installed

__all__ = ["needs_first_model"]


def needs_first_model(model: str) -> bool:
    """Whether chatting with the chosen model would start a download that nobody asked for."""
    return not is_installed(model)
