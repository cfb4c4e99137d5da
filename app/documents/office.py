"""Word, Excel, PowerPoint, OpenDocument, RTF and EPUB files as Markdown, through anydoc.

anydoc runs a presentation's slides together and leaves a lone sheet unnamed, so both are
recovered here from the archive.
"""

import io
import re
import zlib
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import anydoc

from app.documents.sections import Section, note
from models.base.errors import HunchError

MAX_UNPACKED_BYTES = 250_000_000
MAX_PARTS = 20_000

SLIDE_MARK = "HunchSlide7f3c9a1e"  # no slide says this, and Markdown escapes none of it
# For each format: the parts that hold slides, where a slide starts, and that place with the mark.
SLIDE_STARTS = {
    "pptx": (
        r"ppt/slides/[^/]+\.xml",
        rb"<(\w+:|)spTree\b[^>/]*>",
        r'\g<0><\1sp><\1txBody><p xmlns="http://schemas.openxmlformats.org/drawingml/2006/main">'
        rf"<r><t>{SLIDE_MARK}</t></r></p></\1txBody></\1sp>",
    ),
    "odp": (
        r"content\.xml",
        rb"<draw:page[\s/>]",
        rf"<draw:page><draw:rect><text:p>{SLIDE_MARK}</text:p></draw:rect></draw:page>\g<0>",
    ),
}


def read_office(data: bytes, name: str) -> list[Section] | None:
    """None if the data is of no format that anydoc knows."""
    try:
        return _sections(data, name)
    except anydoc.UnsupportedError:
        return None
    except anydoc.EncryptedError as error:
        raise HunchError(f"{name} is encrypted; save a copy without a password.") from error
    except anydoc.ResourceLimitError as error:
        raise HunchError(f"{name} is too large or complex to read; give a part of it.") from error
    except (
        anydoc.ConvertError,
        BadZipFile,
        zlib.error,
        EOFError,
        NotImplementedError,  # a method of compression that no office program uses
        ElementTree.ParseError,
    ) as error:
        raise HunchError(f"{name} is damaged; save or download it again.") from error


def _sections(data: bytes, name: str) -> list[Section] | None:
    archive = _checked_archive(data, name) if data.startswith(b"PK") else None
    kind = anydoc.format_from_bytes(data)
    if kind is None:
        return None
    if archive and kind in SLIDE_STARTS:
        return _slides(_markdown(_mark_slides(archive, kind)))
    text = _markdown(data)
    if kind in ("xlsx", "ods"):
        return _sheets(text, _sheet_names(archive) if archive else {})
    return [Section(text)]


def _markdown(data: bytes) -> str:
    text = anydoc.to_markdown_bytes(data, ocr="reject")  # the other choice uploads the file
    return re.sub(r'<a id="[^"]*"></a>', "", text).strip()  # bookmarks, which no one sees


def _checked_archive(data: bytes, name: str) -> ZipFile:
    """Judged by its directory alone, before anything is unpacked."""
    archive = ZipFile(io.BytesIO(data))
    parts = archive.infolist()
    if len(parts) > MAX_PARTS or sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
        limit = f"{MAX_UNPACKED_BYTES // 10**6} MB or {MAX_PARTS:,} parts"
        raise HunchError(f"{name} unpacks to over {limit}; give a part of it.")
    if any(part.flag_bits & 1 for part in parts):
        raise anydoc.EncryptedError
    return archive


def _part(archive: ZipFile, name: str) -> bytes:
    """No more is unpacked than the directory promised, whatever the part holds."""
    with archive.open(name) as part:
        return part.read(archive.getinfo(name).file_size)


def _mark_slides(archive: ZipFile, kind: str) -> bytes:
    """A copy of a presentation in which each slide opens with the mark."""
    holders, start, marked = SLIDE_STARTS[kind]
    copy = io.BytesIO()
    with ZipFile(copy, "w") as target:
        for name in dict.fromkeys(archive.namelist()):
            part = _part(archive, name)
            if re.fullmatch(holders, name):
                part = re.sub(start, marked.encode(), part)
            target.writestr(name, part)
    return copy.getvalue()


def _slides(text: str) -> list[Section]:
    unmarked, *slides = re.split(rf"(?m)^.*{SLIDE_MARK}.*$", text)
    return [Section(unmarked.strip())] + [
        Section(f"# Slide {number}\n\n{slide.strip()}", f"slide {number}")
        for number, slide in enumerate(slides, 1)
        if slide.strip()
    ]


def _sheet_names(archive: ZipFile) -> dict[str, bool]:
    """Each sheet's name, and whether it is a sheet that anydoc reads."""
    if "xl/workbook.xml" in archive.namelist():
        sheets = ElementTree.fromstring(_part(archive, "xl/workbook.xml")).iterfind(".//{*}sheet")
        return {s.get("name", ""): s.get("state", "visible") == "visible" for s in sheets}
    if "content.xml" in archive.namelist():  # far too long to parse again for a few names
        tag = rb'<table:table\s[^>]*?table:name=("[^"]*")'
        names = re.findall(tag, _part(archive, "content.xml"))
        return {ElementTree.fromstring(b"<a b=%s/>" % name).attrib["b"]: True for name in names}
    return {}


def _sheets(text: str, names: dict[str, bool]) -> list[Section]:
    """Every sheet under its name; those that gave no table come last."""
    if not text:
        return []
    tables = dict(_tables(text, next((name for name in names if names[name]), "")))
    for name, is_read in names.items():
        hidden = note(f"Sheet {name} is hidden, and was not read.")
        tables.setdefault(name.strip(), "[This sheet has no cells.]" if is_read else hidden)
    return [
        Section(f"## {name}\n\n{table}", f"sheet {name}") if name else Section(table)
        for name, table in tables.items()
    ]


def _tables(text: str, first_name: str) -> Iterator[tuple[str, str]]:
    """Each row is one line that starts with a bar, so a heading can only be a sheet's name."""
    unnamed, *named = re.split(r"(?m)^## (.*)$", text)
    if unnamed:
        yield first_name.strip(), unnamed
    for heading, table in zip(named[::2], named[1::2], strict=True):
        yield re.sub(r"\\(.)", r"\1", heading).replace("&amp;", "&"), table.strip()
