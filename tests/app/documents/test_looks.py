"""What a person sees in a file is read as it looks, or named in a note.

The files in saved/ are WORD and WORKBOOK below, as LibreOffice saves them in other formats.
"""

from email.message import EmailMessage
from pathlib import Path

import pytest

from app.documents.sections import notes_in
from models.base.errors import HunchError
from tests.app.documents.test_readers import OOXML, RELATION, read, relations, zipped

SAVED = Path(__file__).with_name("saved")
W = f'xmlns:w="{OOXML}/wordprocessingml/2006/main" xmlns:r="{RELATION}"'
X = f'xmlns="{OOXML}/spreadsheetml/2006/main" xmlns:r="{RELATION}"'
P = (
    f'xmlns:p="{OOXML}/presentationml/2006/main" xmlns:a="{OOXML}/drawingml/2006/main" '
    f'xmlns:r="{RELATION}"'
)


def package(kind, parts):
    main, office = next(iter(parts)), "application/vnd.openxmlformats-officedocument"
    types = (
        f'<Types xmlns="{OOXML}/package/2006/content-types">'
        f'<Override PartName="/{main}" ContentType="{office}.{kind}.main+xml"/></Types>'
    )
    start = {"[Content_Types].xml": types, "_rels/.rels": relations(("officeDocument", main))}
    return zipped(start | parts)


def run(text, look=""):
    return f'<w:r><w:rPr>{look}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def box(state):
    begin = f"<w:ffData><w:name w:val='a'/><w:checkBox><w:sizeAuto/>{state}</w:checkBox></w:ffData>"
    return (
        f'<w:r><w:fldChar w:fldCharType="begin">{begin}</w:fldChar></w:r>'
        "<w:r><w:instrText> FORMCHECKBOX </w:instrText></w:r>"
        '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    )


UP, DOWN = (f'<w:vertAlign w:val="{way}script"/>' for way in ("super", "sub"))
LINES = {
    "5 × 10^6 of H_2O": run("5 × 10") + run("6", UP) + run(" of H") + run("2", DOWN) + run("O"),
    "x^{n+1} and 2^{3}4": run("x")
    + run("n+", UP)
    + run("1", UP)
    + run(" and 2")
    + run("3", UP)
    + run("4"),
    "Take 10-20": run("Take 10") + "<w:r><w:noBreakHyphen/></w:r>" + run("20"),
    "Dose ≤5 µg": run("Dose ")
    + '<w:r><w:sym w:font="Symbol" w:char="F0A3"/></w:r>'
    + run("5 ")
    + run("m", '<w:rFonts w:ascii="Symbol" w:hAnsi="Symbol"/>')
    + run("g"),
    "☐ Yes ☒ No": box('<w:default w:val="0"/>') + run(" Yes ") + box("<w:checked/>") + run(" No"),
    "東京(とうきょう)": f"<w:r><w:ruby><w:rubyPr/><w:rt>{run('とうきょう')}</w:rt>"
    f"<w:rubyBase>{run('東京')}</w:rubyBase></w:ruby></w:r>",
    "We pay now": run("We pay ") + run("never ", "<w:vanish/>") + run("now"),
}
WORD = package(
    "wordprocessingml.document",
    {
        "word/document.xml": f"<w:document {W}><w:body>"
        + "".join(f"<w:p>{runs}</w:p>" for runs in LINES.values())
        + f'<w:p>{run("End")}<w:r><w:commentReference w:id="1"/></w:r></w:p><w:sectPr>'
        '<w:headerReference w:type="default" r:id="r0"/></w:sectPr></w:body></w:document>',
        "word/_rels/document.xml.rels": relations(
            ("header", "h.xml"), ("comments", "comments.xml")
        ),
        "word/h.xml": f"<w:hdr {W}><w:p>{run('Ada, 12 Mill Lane')}</w:p></w:hdr>",
        "word/comments.xml": f'<w:comments {W}><w:comment w:id="1" w:author="Bo">'
        f"<w:p>{run('Too high')}</w:p></w:comment></w:comments>",
    },
)


@pytest.mark.parametrize("kind", ["docx", "doc", "odt", "rtf"])
def test_a_word_document_reads_as_it_looks_however_it_is_saved(kind):
    text = read(WORD if kind == "docx" else (SAVED / f"looks.{kind}").read_bytes()).text
    seen, notes = "\n\n".join(LINES), ["Hidden text was not read: after “東京 とうきょう We pay”."]
    if kind == "rtf":  # LibreOffice saves no box's state in it
        seen = seen.replace("☐ Yes ☒ No", " Yes  No")
        assert notes_in(text)[-1].startswith("Tick boxes that were saved without their state")
        notes.append(notes_in(text)[-1])
    assert seen.split() == text[text.index("5 ×") : text.index("End")].split()
    assert "Ada, 12 Mill Lane" in text and "Too high" in text
    assert notes_in(text) == notes


def test_an_rtf_form_says_which_box_is_ticked():
    field = rb"{\field{\*\fldinst FORMCHECKBOX {\*\formfield{\fftype1\ffres%d\ffdefres0}}}}"
    assert read(rb"{\rtf1%s Yes %s No}" % (field % 25, field % 1)).text == "☐ Yes ☒ No"


def workbook(rows, columns=""):
    return package(
        "spreadsheetml.sheet",
        {
            "xl/workbook.xml": f"<workbook {X}><sheets>"
            '<sheet name="Q1" sheetId="1" r:id="r0"/></sheets></workbook>',
            "xl/_rels/workbook.xml.rels": relations(
                ("worksheet", "s.xml"), ("styles", "styles.xml")
            ),
            "xl/styles.xml": f'<styleSheet {X}><numFmts><numFmt numFmtId="164" '
            'formatCode="0.00;[Red]0.00"/></numFmts><cellXfs><xf numFmtId="0"/>'
            '<xf numFmtId="164" applyNumberFormat="1"/></cellXfs></styleSheet>',
            "xl/s.xml": f"<worksheet {X}>{columns}<sheetData>{rows}</sheetData></worksheet>",
            "xl/_rels/s.xml.rels": relations(("comments", "c.xml")),
            "xl/c.xml": f"<comments {X}><authors><author>Bo</author></authors><commentList>"
            '<comment ref="A1" authorId="0"><text><t>Check this</t></text></comment>'
            "</commentList></comments>",
        },
    )


WORKBOOK = workbook(
    '<row r="1"><c r="A1" s="1"><v>-5</v></c><c r="B1"><v>777</v></c></row>'
    '<row r="2" hidden="1"><c r="A2"><v>888</v></c></row>'
    '<row r="3"><c r="A3"><f>A1*2</f><v/></c></row>',
    '<cols><col min="2" max="2" width="9" hidden="1"/></cols>',
)


@pytest.mark.parametrize("kind", ["xlsx", "xls", "ods"])
def test_a_sheet_keeps_signs_and_comments_and_names_what_is_hidden(kind):
    text = read(WORKBOOK if kind == "xlsx" else (SAVED / f"looks.{kind}").read_bytes()).text
    assert "-5.00" in text and "Check this" in text and "888" not in text
    outcome = "but read" if "777" in text else "and not read"
    assert "In sheet Q1, row 2 is hidden, and not read." in notes_in(text)
    assert f"In sheet Q1, column B is hidden, {outcome}." in notes_in(text)


def test_a_formula_that_was_never_calculated_is_read_as_a_formula():
    assert "| =A1*2 |" in read(WORKBOOK).text


def test_a_workbook_of_too_many_cells_is_refused_before_it_is_converted(monkeypatch):
    monkeypatch.delattr("anydoc.to_markdown_bytes")
    with pytest.raises(HunchError, match="has over 400,000 filled cells"):
        read(workbook(f"<row>{'<c><v>1</v></c>' * 5}</row>" * 100_000))


def test_a_slide_keeps_its_exponent_and_a_hidden_one_is_named():
    runs = '<a:r><a:t>10</a:t></a:r><a:r><a:rPr baseline="30000"/><a:t>6</a:t></a:r>'
    tree = (
        f"<p:cSld><p:spTree><p:sp><p:txBody><a:p>{runs}</a:p></p:txBody></p:sp></p:spTree></p:cSld>"
    )
    parts = {
        "ppt/presentation.xml": f"<p:presentation {P}><p:sldIdLst>"
        '<p:sldId r:id="r0"/><p:sldId r:id="r1"/></p:sldIdLst></p:presentation>',
        "ppt/_rels/presentation.xml.rels": relations(("slide", "a.xml"), ("slide", "b.xml")),
        "ppt/a.xml": f"<p:sld {P}>{tree}</p:sld>",
        "ppt/b.xml": f'<p:sld {P} show="0">{tree}</p:sld>',
    }
    assert read(package("presentationml.presentation", parts)).text == (
        "# Slide 1\n\n10^6\n\n# Slide 2\n\n[Reading note: Slide 2 is hidden, and was not read.]"
    )


@pytest.mark.parametrize(
    ("source", "seen"),
    [
        ("<p>$19<sup>99</sup> CO<sub>2</sub>", "$19^99 CO_2"),
        ("<style>.c1{vertical-align:super}</style><p>10<span class=c1>-3</span>", "10^-3"),
        ("<p><input type=checkbox> Yes <input type=checkbox checked> No", "☐ Yes ☒ No"),
        ("<p><ruby>東京<rp>(</rp><rt>とうきょう</rt><rp>)</rp></ruby>", "東京(とうきょう)"),
        (
            "<table><tr><th>A<th>B<tr><td rowspan=2>x<td>1<tr><td>2</table>",
            "| A | B |\n| --- | --- |\n| x | 1 |\n|  | 2 |",
        ),
        (
            '<p>Pay<b style="display: none"> never</b><img src="data:image/png,AA">',
            "Pay\n\n[Reading note: Hidden text was not read: after “Pay”.]\n"
            "[Reading note: Pictures were not read: after “Pay”.]",
        ),
    ],
)
def test_a_web_page_reads_as_it_looks(source, seen):
    assert read(source.encode(), "a.html").text == seen


def test_an_email_gives_its_text_and_names_its_attachments():
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Zoë <zoe@example.com>", "Café"
    mail.set_content("5 m2", cte="base64")
    mail.add_alternative("<p>Größe: 5 m<sup>2</sup>", subtype="html", cte="base64")
    mail.add_attachment(bytes(99), "application", "pdf", filename="plan.pdf")
    assert read(mail.as_bytes(), "a.eml").text == (
        "From: Zoë <zoe@example.com>\nSubject: Café\n\nGröße: 5 m^2\n\n"
        "[Reading note: The attachment plan.pdf was not read.]"
    )


def test_a_file_of_nothing_but_notes_is_refused_with_them():
    with pytest.raises(HunchError, match=r"no text that can be read\. Hidden text was not read"):
        read(rb"{\rtf1{\v secret}}")
