import pytest

from app.attachments import read_attachment
from engine.request import Attachment
from models.errors import HunchError


def test_an_attachment_has_its_text_and_no_folder(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_bytes("Café\r\n".encode("utf-16"))
    assert read_attachment(path) == Attachment("notes.txt", "Café\n")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "Is a directory"),
        (lambda path: path.write_text(" \n"), "is empty"),
        (lambda path: path.write_bytes(bytes(9)), "is binary"),
    ],
)
def test_what_is_not_a_text_file_is_refused_by_name(tmp_path, make, message):
    make(tmp_path / "notes")
    with pytest.raises(HunchError, match=f"notes.*{message}"):
        read_attachment(tmp_path / "notes")
