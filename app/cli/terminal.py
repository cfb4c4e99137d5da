"""Writing to the terminal. All text passes through `inert`, so none of it can steer one."""

import errno
import sys

from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from models.base.errors import HunchError

# Exit statuses; the last two are what shells report for SIGINT and SIGPIPE.
MISTAKE = 2
INTERRUPTED = 130
BROKEN_PIPE = 141

_VISIBLE_CONTROLS = {
    **{code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\n\t"},
    **dict.fromkeys(range(0x7F, 0xA0), "\N{REPLACEMENT CHARACTER}"),
    ord("\r"): "",
}


class Terminal(Console):
    """A standard stream, styled only where a person is looking at it."""

    def write(self, text: str, style: str = "none", *, keep_returns: bool = False) -> None:
        """Write at once, with no markup, wrapping or tab expansion."""
        text = "\r".join(map(inert, text.split("\r"))) if keep_returns else inert(text)
        text = text.encode(self.encoding, errors="replace").decode(self.encoding)
        self.print(Segments([Segment(text, Style.parse(style))]), end="", crop=False)

    def write_line(self, text: str = "", style: str = "none") -> None:
        self.write(text, style)
        self.write("\n")

    def note(self, text: str) -> None:
        self.write_line(f"Note: {text}", "yellow")

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(errno.EPIPE, "The reader closed the pipe")


def inert(text: str) -> str:
    """`text` with its control characters shown as symbols, apart from tabs and line feeds."""
    return text.translate(_VISIBLE_CONTROLS)


def report_error(error: HunchError) -> None:
    terminal = Terminal(file=sys.stderr)
    terminal.write("hunch: ", "bold red")
    terminal.write_line(" ".join(str(error).splitlines()))
