"""Pictures as people bring them."""

import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import photos
import pytest
from PIL import Image, ImageDraw, ImageOps
from support import ROOT, SAVED

import fixedbp

SAMPLES = ROOT / "data" / "samples"
DIGITS = SAVED / "digits.npz"


def labels(model, *inputs):
    return [result.label for result in fixedbp.predict(model, *inputs)]


def scan(digit):
    page = Image.new("L", (400, 300), 255)
    page.paste(
        Image.open(SAMPLES / f"{digit}.png").resize((224, 224), Image.Resampling.BICUBIC), (60, 40)
    )
    return page


def test_the_bundled_samples_are_read(digits8):
    assert labels(digits8, SAMPLES) == list("0123456789")


@pytest.mark.slow
@pytest.mark.parametrize("kind", photos.KINDS)
def test_real_digits_keep_the_class_of_their_clean_scan(digits8, scans, kind):
    rng, some = np.random.default_rng(0), scans[0][::5]
    Path("changed").mkdir()
    for number, image in enumerate(some):
        Path(f"changed/{number}.png").write_bytes(kind(image, rng))
    clean = labels(digits8, np.array(some))
    assert np.mean(np.equal(clean, labels(digits8, "changed"))) >= 0.95


@pytest.mark.parametrize("kind", photos.KINDS)
def test_training_takes_them_too(kind):
    rng = np.random.default_rng(0)
    for digit in (0, 1, 7):
        Path(f"pictures/{digit}").mkdir(parents=True)
        for number in range(5):
            Path(f"pictures/{digit}/{number}.png").write_bytes(kind(scan(digit), rng))
    model = fixedbp.train("pictures", epochs=200)
    assert labels(model, *(SAMPLES / f"{digit}.png" for digit in (0, 1, 7))) == ["0", "1", "7"]


@pytest.mark.parametrize("inverted", [False, True])
def test_a_thin_pen_in_a_large_frame(digits8, inverted):
    strokes = {
        "7": [(150, 120), (520, 120), (290, 760)],
        "4": [(400, 120), (160, 500), (600, 500), (470, 500), (480, 130), (460, 800)],
    }
    for label, points in strokes.items():
        page = Image.new("L", (1000, 1000), 255)
        ImageDraw.Draw(page).line(points, fill=0, width=4)
        page.point(lambda level: 255 - level if inverted else level).save("thin.png")
        assert labels(digits8, "thin.png") == [label]


def test_a_phones_heic_is_read_upright(digits8):
    assert labels(digits8, SAVED / "seven_sideways.heic") == ["7"]


def test_a_picture_larger_than_the_device_takes(digits8):
    scan(3).resize((4400, 3300)).save("large.jpg")
    assert labels(digits8, "large.jpg") == ["3"]


@pytest.mark.parametrize("noise", [0, 8])
def test_a_blank_page_has_no_class(cli, noise):
    shaded = np.linspace(170, 220, 640) + np.random.default_rng(0).normal(0, noise, (480, 640))
    photos.grey_image(shaded).save("blank.png")
    assert "blank.png: there is no ink" in cli.refuses("predict", DIGITS, "blank.png")
    blank, seven = cli.json("predict", DIGITS, "blank.png", SAMPLES / "7.png")["samples"]
    assert (blank["blank"], "label" in blank, seven["label"]) == (True, False, "7")


def test_order_and_clutter_in_folders_and_archives(digits8):
    Path("pile/__MACOSX").mkdir(parents=True)
    for digit, name in ((1, "img10.jpeg"), (2, "img2.PNG"), (3, "img1.bmp")):
        scan(digit).save(f"pile/{name}")
    for clutter in ("Thumbs.db", ".DS_Store", "._img1.png", "__MACOSX/img1.png", "notes.txt"):
        Path("pile", clutter).write_bytes(b"\0junk")
    with zipfile.ZipFile("pile.zip", "w") as archive:
        for path in Path("pile").rglob("*"):
            archive.write(path)
    assert labels(digits8, "pile") == labels(digits8, "pile.zip") == ["3", "2", "1"]


def test_pictures_that_cannot_be_read_are_named_with_the_cause(cli):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    huge = b"\x89PNG\r\n\x1a\n" + chunk(
        b"IHDR", struct.pack(">IIBBBBB", 16000, 12500, 8, 0, 0, 0, 0)
    )
    files = {
        "cut.jpg": (photos.encoded(scan(5), "JPEG")[:1500], "cut short"),
        "phone.heic": (b"\0\0\0\x18ftypheic" + bytes(40), "not a picture"),
        "cut.heic": ((SAVED / "seven_sideways.heic").read_bytes()[:-200], "cut short"),
        "huge.png": (huge + chunk(b"IDAT", b""), "past the limit"),
        "text.png": (b"not a picture at all", "not a picture"),
        "empty.png": (b"", "empty"),
    }
    for name, (content, cause) in files.items():
        Path(name).write_bytes(content)
        message = cli.refuses("predict", DIGITS, name)
        assert message.count(name) == 1
        assert cause in message


def test_classes_are_matched_by_name(digits8):
    for name, digit in (("3", 3), ("8", 8), ("cat", 0)):
        Path("test", name).mkdir(parents=True)
        scan(digit).save(f"test/{name}/a.png")
    figures = fixedbp.report(digits8, "test").figures
    assert [(row["label"], row["fixed_accuracy"]) for row in figures["per_class"]] == [
        ("3", 1),
        ("8", 1),
    ]
    assert figures["fixed_accuracy"] == pytest.approx(2 / 3)
    assert "(cat)" in figures["notes"][0]


def test_predict_shows_and_saves_what_the_network_saw(cli):
    lines = cli(
        "predict", DIGITS, SAMPLES / "1.png", "--show", "--save-inputs", "seen"
    ).splitlines()
    drawn = [[mark == "#" for mark in line[2::2]] for line in lines[1:17]]
    seen = fixedbp.predict(DIGITS, SAMPLES / "1.png")[0].inputs.reshape(16, 16) == 1
    assert np.array_equal(drawn, seen)
    assert np.array_equal(np.asarray(Image.open("seen/0-1.input.png")) == 0, seen)


@pytest.mark.parametrize("margin", [0, 20])
@pytest.mark.parametrize("size", [28, 60, 256])
def test_bold_digits_that_fill_the_picture(digits8, scans, size, margin):
    tight = [
        ImageOps.invert(ink.crop(ink.getbbox())) for ink in map(ImageOps.invert, scans[0][110::9])
    ]
    pictures = [
        ImageOps.expand(ImageOps.contain(each, (size, size)), margin, 255) for each in tight
    ]
    for flip in (0, 255):
        found = [labels(digits8, np.asarray(each)[None] ^ np.uint8(flip))[0] for each in pictures]
        assert np.mean(found == scans[1][110::9]) >= 0.8


@pytest.mark.parametrize(
    ("ink", "paper"),
    [("yellow", "white"), ("blue", "black"), ("red", "green"), ("orange", "white")],
)
def test_coloured_ink_also_on_a_card_with_a_transparent_margin(digits8, ink, paper):
    card = ImageOps.colorize(scan(3), ink, paper)
    card.save("plain.png")
    ImageOps.expand(card.convert("RGBA"), 40, (0, 0, 0, 0)).save("card.png")
    assert labels(digits8, "plain.png", "card.png") == ["3", "3"]


def test_one_picture_as_an_array_and_arrays_of_few_levels(digits8):
    grey = np.asarray(scan(3))
    assert (
        labels(digits8, grey, np.dstack([grey] * 3), grey[None] // 16, grey[None] / 80 - 0.4)
        == ["3"] * 4
    )


@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("digits_train", "unlabelled")])
def test_folders_of_a_split_are_not_classes(train, test):
    for folder in (f"set/{train}/a", "elsewhere", f"set/{test}"):
        Path(folder).mkdir(parents=True)
        scan(3).save(f"{folder}/1.png")
    Path(f"set/{train}/b").symlink_to(Path("elsewhere").resolve())
    Path(f"set/{train}/a/loop").symlink_to("..")
    model = fixedbp.train("set", epochs=0)
    assert (model.classes, len(model.calibration)) == (("a", "b"), 2)
