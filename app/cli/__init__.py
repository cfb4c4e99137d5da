"""The `hunch` command. Each sub-command is one module, listed in `commands.COMMANDS`."""

from app.cli.commands import main

__all__ = ["main"]
