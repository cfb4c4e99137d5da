"""A reader's notes reach the user."""

from app.chat.attachment_bar import AttachmentBar
from app.documents.sections import note
from engine.request import Attachment


def test_the_composer_shows_the_first_notes_of_its_files(qtbot, session):
    qtbot.addWidget(bar := AttachmentBar(session))
    notes = [note(f"Slide {number} is\nhidden.") for number in range(1, 7)]
    bar.set_files([Attachment("a.pptx", "\n\n".join(["Words [in brackets]", *notes]))])
    assert bar.notes.text().splitlines() == [
        *(f"a.pptx: Slide {number} is hidden." for number in (1, 2, 3)),
        "3 more notes are in the text that the model reads.",
    ]
    bar.set_files([Attachment("b.txt", "Words")])
    assert bar.notes.isHidden()
