"""Parses a growing text at a cost that does not grow with it."""

import re

from app.chat.markdown.blocks import Blocks, Restart
from app.chat.markdown.lines import LIST, Line, Role

LONGEST_TAIL = 4000  # characters parsed again at each update, before a restart is forced
# A last line that could yet become a bullet, a fence, a rule or the underline of a heading.
UNDECIDED = re.compile(r"[-=*_+#>|:`~ ]*")


def decided(source: str) -> str:
    """`source` without an ending that would flicker, for use while more is to come."""
    last_line = source.rfind("\n") + 1
    short = len(source) - last_line < 200
    return source[:last_line] if short and UNDECIDED.fullmatch(source, last_line) else source


class Stream:
    def __init__(self) -> None:
        self.lines: list[Line] = []
        self._settled = 0  # how many lines no later text can change
        self._restart = Restart(0, "")

    def update(self, source: str) -> int:
        """Parse all the text so far; give the index of the first line that changed.

        Raises LexerLoading, and changes nothing, if a code block's language is not ready.
        """
        tail, restart = self._parse(source)
        if restart is None and (restart := self._forced(source, tail)):
            rest = Stream()
            rest._restart = restart
            tail = self._parse(source[: restart.offset])[0] + rest._parse(source)[0]
        changed = self._settled
        for old, new in zip(self.lines[changed:], tail, strict=False):
            if old != new:
                break
            changed += 1
        self.lines[self._settled :] = tail
        if restart:
            self._restart = restart
            self._settled += sum(line.start < restart.offset for line in tail)
        return changed

    def _parse(self, source: str) -> tuple[list[Line], Restart | None]:
        offset, context = self._restart
        blocks = Blocks(context + source[offset:], offset - len(context))
        lines = [line for line in blocks.lines if line.start >= offset]
        if lines and offset and source[offset - 1] not in "\r\n":
            lines[0] = lines[0]._replace(shape=lines[0].shape._replace(opens=False, glued=True))
        advanced = blocks.restart and blocks.restart.offset > offset
        return lines, blocks.restart if advanced else None

    def _forced(self, source: str, tail: list[Line]) -> Restart | None:
        """Cut a block that will not end. Emphasis across the cut is shown as it was typed."""
        offset, context = self._restart
        if len(context) + len(source) - offset <= LONGEST_TAIL or not tail:
            return None
        last = tail[-1]
        if last.shape.role in (Role.CODE_HEAD, Role.CODE) or last.start == offset:
            return None
        if last.shape.nesting.startswith(LIST) and not last.shape.glued:
            item = (context + source[offset:]).partition("\n")[0]
            return Restart(last.start, item[:80] + "\n\n")
        return Restart(last.start, "")
