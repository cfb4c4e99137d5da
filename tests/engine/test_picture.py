"""A picture as people save it gives what a viewer shows."""

import base64
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageDraw

from engine import picture
from engine.picture import Picture, read_picture, read_pictures
from engine.request import Message, Request
from models.base.errors import HunchError

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), dtype=np.uint8)
ORIENTATION = 0x0112
# Written by libheif with x265, which the app does not carry.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAchtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAADRpbG9jAAAAAERAAAIAAQAAAAAB7AABAAAAAAAAAIcAAgAAAAACcwABAAAAAAAAACQAAAA4aWluZgAAAAAA"
    "AgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABB2lwcnAAAADm"
    "aXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAq"
    "QgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29scm5jbHgAAQAN"
    "AAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAAEAAAAABAAAAIAAAAAEAAAAAAAAAAv///+AAAAACAAAAEHBp"
    "eGkAAAAAAwgICAAAAAlpcm90AwAAABlpcG1hAAAAAAAAAAEAAQaBAgMFhIYAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEA"
    "AQAAALNtZGF0AAAAgygBrwngPfMi///yPzf//LDOy/vFxFe//8dbw7/Ulg//5BV6YSgwK4fJZOV/OjuvTe0nzRSLF6VX"
    "ROUsfyV5YE0dz5ScPKu0k7mrR5Zm03rO8lbypFTqxOw5etvY1hyVJ2YWxFMxWkiECHU6E8t7/aXrC6g/pw39+aqK+UFz"
    "2Mj7hoeOAAAABkV4aWYAAE1NACoAAAAIAAEBEgADAAAAAQAGAAAAAAAA"
)


def saved(image, kind="PNG", **options):
    image.save(file := BytesIO(), kind, **options)
    return file.getvalue()


def shown(data):
    return np.array(read_picture(data).image())


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "WEBP"])
def test_the_same_pixels_are_the_same_picture(kind):
    read = read_picture(saved(Image.fromarray(PIXELS), kind, lossless=True), "a")
    assert np.array_equal(read.image(), PIXELS)
    assert read.digest == read_picture(saved(Image.fromarray(PIXELS))).digest
    assert read_picture(read.data, "a") == read == Picture(read.data, "a")


def test_a_photo_is_turned_upright_and_loses_its_metadata():
    exif = Image.Exif()
    exif[ORIENTATION] = 6  # a quarter turn clockwise
    photo = saved(Image.fromarray(PIXELS), "JPEG", exif=exif)
    assert np.array_equal(shown(photo), np.rot90(Image.open(BytesIO(photo)), -1))
    assert not read_picture(photo).image().getexif()


@pytest.mark.parametrize(
    ("mode", "colour", "options", "expected"),
    [
        ("RGBA", (0, 0, 0, 0), {}, 255),
        ("LA", (0, 128), {}, 127),
        ("P", 0, {"transparency": 0}, 255),
        ("I;16", 100 * 257, {}, 100),
    ],
)
def test_transparency_is_white_and_deep_grey_is_kept(mode, colour, options, expected):
    assert (shown(saved(Image.new(mode, (2, 2), colour), **options)) == expected).all()


def test_a_large_picture_is_scaled_down():
    assert shown(saved(Image.new("1", (4096, 20)))).shape == (10, 2048, 3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a picture"),
        (b"\0\0\0\x18ftypheic" + bytes(20), "HEIC"),
        (saved(Image.fromarray(PIXELS))[:60], "damaged"),
        (saved(Image.new("1", (9000, 9000))), "64 million pixels"),
        (bytes(picture.MAX_BYTES + 1), "20 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_cause(data, cause):
    with pytest.raises(HunchError, match=f"^photo .*{cause}"):
        read_picture(data, "photo")


def test_a_picture_alone_is_a_question_but_not_a_system_prompt():
    pictures = (read_picture(saved(Image.fromarray(PIXELS))),)
    assert Request((Message("user", "", pictures=pictures),)).conversation
    with pytest.raises(HunchError, match="Pictures belong"):
        Request((Message("system", "a", pictures=pictures), Message("user", "b")))


@pytest.mark.parametrize("inks", [["white"], ["black"], ["white", "black"], ["#eee", "#888"]])
def test_text_on_transparency_stands_out(inks):
    image = Image.new("RGBA", (60, 40))
    for row, ink in enumerate(inks):
        ImageDraw.Draw(image).rectangle((5, 20 * row + 5, 50, 20 * row + 8), ink)
    grey = shown(saved(image))[..., 0].astype(int)
    assert all(abs(grey[20 * row + 6, 9] - grey[0, 0]) > 100 for row in range(len(inks)))


def test_a_tiff_gives_each_page_upright_and_no_thumbnail():
    first, second, thumbnail, third = (Image.fromarray(PIXELS + n) for n in range(4))
    second.encoderinfo = {"tiffinfo": {ORIENTATION: 6}}
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    data = saved(first, "TIFF", save_all=True, append_images=[second, thumbnail, third])
    pages = read_pictures(data, "fax")
    assert [page.name for page in pages] == ["fax, page 1", "fax, page 2", "fax, page 3"]
    for page, pixels in zip(pages, [PIXELS, np.rot90(PIXELS + 1, -1), PIXELS + 3], strict=True):
        assert np.array_equal(page.image(), pixels)


@pytest.mark.parametrize("turns", [0, 1], ids=["tall", "wide"])
def test_a_long_screenshot_keeps_every_pixel_in_overlapping_parts(turns):
    rows = np.arange(16000)
    pixels = np.zeros((16000, 1170), np.uint8)
    pixels[:, 0], pixels[:, 1] = divmod(rows, 256)
    parts = read_pictures(saved(Image.fromarray(np.rot90(pixels, turns)), compress_level=1))
    end = 50
    for part in parts:
        grey = np.rot90(part.image().getchannel(0), -turns)
        start = 256 * int(grey[0, 0]) + int(grey[0, 1])
        assert start <= end - 50 and len(grey) <= picture.MAX_SIDE
        assert np.array_equal(grey, pixels[start : (end := start + len(grey))])
    assert end == 16000


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
def test_a_photo_is_kept_at_about_its_own_size_and_without_metadata(kind):
    grain = np.random.default_rng(0).integers(0, 200, (150, 200, 1)) + np.array([50, 20, 0])
    exif = Image.Exif()
    exif[0x010F] = "secret"
    photo = Image.fromarray(grain.astype(np.uint8)).resize((1000, 750))
    data = saved(photo, kind, quality=90, exif=exif, comment="secret", xmp=b"secret")
    [read] = read_pictures(data)
    assert len(read.data) < 1.25 * len(data) and b"secret" not in read.data
    assert read.media_type == Image.open(BytesIO(read.data)).get_format_mimetype()
    assert np.abs(np.array(read.image(), int) - Image.open(BytesIO(data))).mean() < 4


def test_a_phones_screen_stays_one_picture():
    assert [p.name for p in read_pictures(saved(Image.new("1", (1170, 2532))), "a")] == ["a"]


def test_what_would_give_too_many_pictures_is_refused():
    page = Image.new("1", (2, 2))
    with pytest.raises(HunchError, match="over 12 pages"):
        read_pictures(saved(page, "TIFF", save_all=True, append_images=[page] * 12))
    with pytest.raises(HunchError, match="too long to be legible"):
        read_pictures(saved(Image.new("1", (10, 100_000))))


def test_heic_and_avif_open_upright():
    """Each is 64 by 32, red beside blue, and is to be turned a quarter clockwise."""
    image = Image.new("RGB", (64, 32), "blue")
    image.paste("red", (0, 0, 32, 32))
    exif = Image.Exif()
    exif[ORIENTATION] = 6
    for data in HEIC, saved(image, "AVIF", exif=exif):
        pixels = shown(data)
        assert pixels.shape == (64, 32, 3)
        assert np.allclose(pixels[[8, 56], 16], [(255, 0, 0), (0, 0, 255)], atol=12)
        with pytest.raises(HunchError, match="damaged"):
            read_picture(data[:-20])
