"""The model for a command that names none."""

from dataclasses import replace

from app.cli.options import Options
from app.cli.terminal import Terminal
from models.catalog import recommendations
from models.defaults import default_model
from models.hub.errors import OfflineError
from models.local import is_installed


def with_available_model(options: Options) -> Options:
    """The default, or the next recommendation if the default's repo is gone."""
    default = default_model()
    if options.model is not None or is_installed(default):
        return options
    model = _available()
    if model != default:
        note = f"Note: {default} cannot be had just now, so {model} stands in."
        Terminal(stderr=True).write_line(note, "yellow")
    return replace(options, model=model)


def _available() -> str:
    from models.pairs import quote_default  # the HTTP client is slow to import

    try:
        return quote_default(alone=True).model
    except OfflineError:
        for entry in recommendations():  # the one that stood in last time
            if is_installed(entry.id):
                return entry.id
        raise
