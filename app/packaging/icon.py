"""resources/icon.svg as a Mac icon."""

import struct
from pathlib import Path

from PySide6.QtCore import QBuffer, QRectF, Qt
from PySide6.QtGui import QImage, QImageWriter, QPainter
from PySide6.QtSvg import QSvgRenderer

# The kinds of entry that hold a PNG, with their pixels. ic10 to ic14 are for Retina screens.
SIZES = {
    b"ic11": 32,
    b"ic12": 64,
    b"ic07": 128,
    b"ic13": 256,
    b"ic08": 256,
    b"ic14": 512,
    b"ic09": 512,
    b"ic10": 1024,
}


def write_icns(svg: Path, icns: Path) -> Path:
    drawing = QSvgRenderer(str(svg))
    entries = b"".join(_chunk(kind, _png(drawing, size)) for kind, size in SIZES.items())
    icns.parent.mkdir(parents=True, exist_ok=True)
    icns.write_bytes(_chunk(b"icns", entries))
    return icns


def _chunk(kind: bytes, data: bytes) -> bytes:
    return kind + struct.pack(">I", 8 + len(data)) + data


def _png(drawing: QSvgRenderer, size: int) -> bytes:
    image = QImage(size, size, QImage.Format.Format_ARGB32)
    image.fill(Qt.GlobalColor.transparent)
    with QPainter(image) as painter:
        drawing.render(painter, QRectF(image.rect()))
    buffer = QBuffer()
    QImageWriter(buffer, b"png").write(image)
    return bytes(buffer.data().data())
