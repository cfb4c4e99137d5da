"""A page's characters as cells: runs of text on one line, with no wide gap in them."""

import ctypes
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from pypdfium2 import PdfTextPage, raw  # type: ignore[import-untyped]

from app.documents.marks import LOWERED, RAISED, SYMBOL, shifted
from app.documents.pdf_bidi import RIGHT_TO_LEFT, logical_order
from app.documents.pdf_objects import character_boxes, page_characters

# Distances are in heights of a line's type, from its ascent to its descent.
CELL_GAP, NUMBER_GAP, WORD_GAP = 0.9, 0.6, 0.15
SCRIPT_SHIFT, SCRIPT_SIZE = 0.07, 0.92  # raised or lowered text is so far off, and no larger
FULL_SIZE_SHIFT = 0.2  # or else it is this far off
SPLIT_WORD = "\x02"  # PDFium's mark for a hyphen at the end of a line
LIST_MARK = re.compile(r"\(?(\d{1,2}|[a-zA-Z]|[ivx]+)[.)]|[^\w\s]")


@dataclass(slots=True)
class Cell:
    text: str
    left: float
    right: float
    middle: float
    height: float
    start: int = 0  # among the page's characters
    end: int = 0


class Characters:
    """A page's characters and their boxes, turned so that most of them run to the right."""

    def __init__(self, page: PdfTextPage) -> None:
        self._page = page.raw
        self._origin, self._matrix = (ctypes.c_double(), ctypes.c_double()), raw.FS_MATRIX()
        self.text = page_characters(page)
        codes = self._codes = np.frombuffer(
            self.text.encode("utf-32-le", "surrogatepass"), np.uint32
        )
        self._is_mixed = bool(codes.max(initial=0) >= 0x590 and RIGHT_TO_LEFT.search(self.text))
        is_space = (
            (codes == ord(" ")) | (codes == 0xA0) | ((codes >= ord("\t")) & (codes <= ord("\r")))
        )
        boxes = character_boxes(page, codes, ~is_space, by_word=not self._is_mixed)
        left, bottom, right, top = page.page.get_bbox()
        x0, y1, x1, y0 = boxes.T
        self._shown = np.flatnonzero((x1 >= left) & (x0 <= right) & (y1 >= bottom) & (y0 <= top))
        samples = self._shown[:: len(self._shown) // 5 + 1].tolist()
        self.turns = Counter(map(self._quarter_turns, samples or [0])).most_common(1)[0][0]
        for _ in range(self.turns):
            boxes = boxes[:, [3, 0, 1, 2]] * np.array([1, -1, 1, -1], np.float32)
        self._boxes = boxes

    def cells(self) -> Iterator[Cell]:
        """In the order in which the page draws them, which is the order of reading in prose."""
        for line in self._lines():
            if self._is_mixed and any(RIGHT_TO_LEFT.search(run.text) for run in line):
                yield from self._right_to_left_cells(line)
            else:
                yield from line if len(line) == 1 else self._joined(line)

    def _runs(self) -> Iterator[Cell]:
        """Stretches of one size on one baseline. NumPy finds them, as a page has thousands."""
        shown = self._shown
        if not len(shown):
            return
        left, top, right, bottom = self._boxes[shown].T
        height, gap = np.maximum(top - bottom, 0.1), left[1:] - right[:-1]
        codes = self._codes[shown]
        is_digit = (codes >= ord("0")) & (codes <= ord("9"))
        widest = np.where(is_digit[1:] & is_digit[:-1], NUMBER_GAP, CELL_GAP) * height[1:]
        moves = np.abs(np.diff(top)) + np.abs(np.diff(bottom)) > SCRIPT_SHIFT * height[1:]
        cuts = np.flatnonzero(moves | (gap > widest) | (gap < -2 * height[1:])) + 1
        first, last = np.append(0, cuts), np.append(cuts, len(shown)) - 1
        columns = (
            *(shown[first], shown[last] + 1),
            *(np.minimum.reduceat(left, first), np.maximum.reduceat(right, first)),
            *((top[first] + bottom[first]) / 2, height[first]),
        )
        for start, end, x0, x1, middle, size in zip(*(c.tolist() for c in columns), strict=True):
            yield Cell(self.text[start:end].replace("\r\n", " "), x0, x1, middle, size, start, end)

    def _lines(self) -> Iterator[list[Cell]]:
        line: list[Cell] = []
        for run in self._runs():
            if line and not self._continues(line[-1], run):
                yield line
                line = []
            line.append(run)
        if line:
            yield line

    def _continues(self, before: Cell, run: Cell) -> bool:
        """Whether two runs share a line. PDFium's own breaks also fall around raised text."""
        height = max(before.height, run.height)
        is_level = abs(run.middle - before.middle) < 0.6 * height
        if is_level and run.left > before.right - height:
            return True
        if self.text[run.start - 1] in ("\n", SPLIT_WORD):
            return False
        return is_level or self._quarter_turns(run.start) != self.turns

    def _joined(self, line: list[Cell]) -> Iterator[Cell]:
        group = [line[0]]
        for before, run in pairwise(line):
            is_numbers = before.text[-1].isdigit() and run.text[0].isdigit()
            widest = (NUMBER_GAP if is_numbers else CELL_GAP) * max(before.height, run.height)
            gap = max(run.left - before.right, before.left - run.right)
            is_item = before is line[0] and gap < 3 * widest and LIST_MARK.fullmatch(before.text)
            if gap > widest and not is_item:
                yield self._cell(group)
                group = []
            group.append(run)
        yield self._cell(group)

    def _cell(self, runs: list[Cell]) -> Cell:
        """Joins runs, and marks those that are raised or lowered."""
        if len(runs) == 1:
            return runs[0]
        marks = self._marks(runs)
        text = shifted(runs[0].text, marks[0])
        for (before, run), (last, mark) in zip(pairwise(runs), pairwise(marks), strict=True):
            between = self._between(before, run)
            is_near = run.left - before.right < WORD_GAP * max(before.height, run.height)
            is_joined = not between or (is_near and (mark != last or "\n" in between))
            text += shifted(run.text, mark) if is_joined else f" {shifted(run.text, mark)}"
        main = max(runs, key=lambda run: len(run.text))
        left, right = min(run.left for run in runs), max(run.right for run in runs)
        return Cell(text, left, right, main.middle, main.height)

    def _marks(self, runs: list[Cell]) -> list[str]:
        """For each run, whether it is RAISED or LOWERED, and otherwise nothing."""
        levels = [self._baseline(run.start) for run in runs]
        if max(levels) - min(levels) < SCRIPT_SHIFT * runs[0].height / 2:
            return [""] * len(runs)
        sizes = [self._size(run.start) for run in runs]
        # The line's own type is the largest, unless that is rare, or turned.
        weights = [len(run.text) * size**4 for run, size in zip(runs, sizes, strict=True)]
        main = weights.index(max(weights))
        return [
            _mark((level - levels[main]) / sizes[main], size / sizes[main]) if size else ""
            for level, size in zip(levels, sizes, strict=True)
        ]

    def _right_to_left_cells(self, line: list[Cell]) -> Iterator[Cell]:
        start, end = line[0].start, line[-1].end
        edges = self._boxes[start:end, [0, 2]].tolist()
        main = max(line, key=lambda run: len(run.text))
        gaps = WORD_GAP * main.height, CELL_GAP * main.height
        for text, left, right in logical_order(self.text[start:end], edges, *gaps):
            yield Cell(text, left, right, main.middle, main.height)

    def _between(self, before: Cell, run: Cell) -> str:
        """The white space that comes before a run."""
        return self.text[before.end : run.start]

    def _baseline(self, index: int) -> float:
        x, y = self._origin
        raw.FPDFText_GetCharOrigin(self._page, index, x, y)
        return (y.value, -x.value, -y.value, x.value)[self.turns]

    def _size(self, index: int) -> float:
        """The size of a character's type. Zero if it does not run with the page."""
        if self._quarter_turns(index) != self.turns:
            return 0
        size: float = raw.FPDFText_GetFontSize(self._page, index)
        return abs(size) * math.hypot(self._matrix.c, self._matrix.d)

    def _quarter_turns(self, index: int) -> int:
        """How far a character is turned to the left. It leaves its matrix in `_matrix`."""
        raw.FPDFText_GetMatrix(self._page, index, matrix := self._matrix)
        return round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4


def _mark(rise: float, size: float) -> str:
    """RAISED, LOWERED or nothing, by a run's rise and size as shares of the line's type."""
    if size > 1.05 or abs(rise) < (SCRIPT_SHIFT if size < SCRIPT_SIZE else FULL_SIZE_SHIFT):
        return ""
    return RAISED if rise > 0 else LOWERED


def finished(text: str) -> str:
    """Joins the words that a line's end split, and the halves of characters beyond 16 bits."""
    if SPLIT_WORD in text:
        text = re.sub(f"{SPLIT_WORD}(\n?)", _unsplit, text)
    if not text.isascii():
        text = text.replace(SYMBOL, f"\ufffd{SYMBOL}")  # or "5 µg" would pass for "5 g"
        text = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    for hyphen in "\x1e\xad\u2010\u2011":
        text = text.replace(hyphen, "-")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _unsplit(hyphen: re.Match[str]) -> str:
    """A hyphen stays unless it is between small letters: "COVID-19" is not "COVID19"."""
    text, (start, end) = hyphen.string, hyphen.span()
    return "" if hyphen[1] and text[start - 1].islower() and text[end : end + 1].islower() else "-"
