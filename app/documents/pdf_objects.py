"""What PDFium is asked thousands of times a page: characters, their boxes, and objects."""

import ctypes
import re
from collections import deque
from collections.abc import Callable
from ctypes import c_int, c_void_p
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pypdfium2 import PdfPage, PdfTextPage, raw  # type: ignore[import-untyped]

from app.documents.characters import in_font, is_symbol_font
from app.documents.marks import SYMBOL

BACKGROUND_SHAPES = 3
HOLD_PICTURES = (raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_FORM)
UNNAMED = re.compile(
    "[\0\x01\x03-\x08\x0b\x0c\x0e-\x1d\x1f\x7f-\x9f\ue000-\uf8ff\ufdd0-\ufdef\ufffd]"
)

Boxes = NDArray[np.float32]  # a row a character: left, top, right, bottom; y grows upward


def _by_address(function: Any, *types: Any) -> Callable[..., Any]:
    """The function, taking plain addresses: pypdfium2's typed pointers cost more than the call."""
    return ctypes.PYFUNCTYPE(*types)(ctypes.cast(function, c_void_p).value or 0)


_loose_box = _by_address(raw.FPDFText_GetLooseCharBox, c_int, c_void_p, c_int, c_void_p)
_page_object = _by_address(raw.FPDFPage_GetObject, c_void_p, c_void_p, c_int)
_form_object = _by_address(raw.FPDFFormObj_GetObject, c_void_p, c_void_p, ctypes.c_ulong)
_object_type = _by_address(raw.FPDFPageObj_GetType, c_int, c_void_p)


def page_characters(page: PdfTextPage) -> str:
    """One character for each of PDFium's indices, with Symbol's private codes translated."""
    count = max(page.count_chars(), 0)
    units = np.zeros(2 * count + 1, np.uint16)
    buffer = units.ctypes.data_as(ctypes.POINTER(ctypes.c_ushort))
    if raw.FPDFText_GetText(page, 0, count, buffer) == count + 1:
        codes = units[:count].astype(np.uint32)
    else:  # it has left out control characters
        codes = np.array([raw.FPDFText_GetUnicode(page.raw, n) for n in range(count)], np.uint32)
    for index in np.flatnonzero(codes == 0xFFFE).tolist():  # a split word, or an unknown glyph
        codes[index] = raw.FPDFText_GetUnicode(page.raw, index)
    codes[codes > 0x10FFFF] = 0xFFFD
    text = codes.tobytes().decode("utf-32-le", "surrogatepass")
    return UNNAMED.sub(lambda found: _by_font(page, found), text)


def _by_font(page: PdfTextPage, found: re.Match[str]) -> str:
    """What a code that is no character of Unicode's shows in its font."""
    name = ctypes.create_string_buffer(256)
    raw.FPDFText_GetFontInfo(page, found.start(), name, len(name), None)
    font = re.sub(r"^[A-Z]{6}\+|MT$|-Regular$", "", name.value.decode("latin-1"))
    font = re.sub(r"(?<=s)(?=\d)", " ", font)  # "Wingdings2"
    shown = in_font(found[0], font) if is_symbol_font(font) else ""
    return shown if len(shown) == 1 and not UNNAMED.match(shown) else SYMBOL


def character_boxes(
    page: PdfTextPage, codes: NDArray[np.uint32], wanted: NDArray[np.bool_], *, by_word: bool
) -> Boxes:
    """The boxes of the wanted characters. The others' are NaN.

    With `by_word`, four or more small letters whose ends are level get two boxes: the whole
    word's for the first letter, and the last letter's own. That halves the calls.
    """
    boxes = np.full((len(codes), 4), np.nan, np.float32)
    is_small = (codes >= ord("a")) & (codes <= ord("z")) & by_word
    edges = np.flatnonzero(np.diff(is_small, prepend=False, append=False))
    first, last = edges[::2], edges[1::2] - 1
    first, last = first[last - first >= 3], last[last - first >= 3]
    steps = np.zeros(len(codes), np.int8)
    steps[first + 1], steps[last] = 1, -1
    _fill(boxes, page, np.flatnonzero(wanted & (np.cumsum(steps) == 0)))
    a, b = boxes[first], boxes[last]
    is_level = (np.abs(a - b)[:, [1, 3]] < 0.1).all(1) & (a[:, 0] < b[:, 0])
    boxes[first[is_level], 2] = b[is_level, 2]
    steps[first[is_level] + 1] = steps[last[is_level]] = 0
    _fill(boxes, page, np.flatnonzero(np.cumsum(steps)))
    return boxes


def _fill(boxes: Boxes, page: PdfTextPage, indices: NDArray[np.intp]) -> None:
    rows = boxes.ctypes.data + boxes.strides[0] * indices
    handle = ctypes.cast(page.raw, c_void_p)
    deque(map(_loose_box, repeat(handle), indices.tolist(), rows.tolist()), maxlen=0)


def picture_area(page: PdfPage) -> float:
    """The area of a page's images together, as a scan may come in strips."""
    return _area(_page_object, ctypes.cast(page.raw, c_void_p), raw.FPDFPage_CountObjects(page))


def _area(get: Callable[..., int], holder: c_void_p, count: int) -> float:
    area, matrix = 0.0, raw.FS_MATRIX()
    for address in map(get, repeat(holder), range(count)):
        if (kind := _object_type(address)) in HOLD_PICTURES:
            each = ctypes.cast(address, raw.FPDF_PAGEOBJECT)
            inner = 1.0  # an image fills the unit square
            if kind == raw.FPDF_PAGEOBJ_FORM:
                inner = _area(_form_object, c_void_p(address), raw.FPDFFormObj_CountObjects(each))
            raw.FPDFPageObj_GetMatrix(each, matrix)
            area += inner * abs(matrix.a * matrix.d - matrix.b * matrix.c)
    return area


def is_drawn(page: PdfPage) -> bool:
    """Whether a page holds more shapes than a background, as when its text became outlines."""
    return any(islice(page.get_objects([raw.FPDF_PAGEOBJ_PATH]), BACKGROUND_SHAPES, None))
