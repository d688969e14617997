"""Decoding files, and labelling them by their folders."""

import io
import math
import struct
import tarfile
import zlib

import numpy as np
import pytest
import torch
from forms import FORMS, phone_photo
from PIL import Image

from bsnn_lib import HMAX, BSNNPlus, read_images
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.teaching import reading

scan = FORMS["clean scan"]


def write(form, examples, folder):
    rng = np.random.default_rng(100)
    return [form(ink, folder / str(label) / str(i), rng) for i, (ink, label) in enumerate(zip(*examples, strict=True))]


@pytest.fixture(scope="module")
def digits():
    """Five digits that would be others if they were turned or mirrored."""
    validation = quick_digits().validation.take(slice(10))
    return validation.take(np.isin(validation.y, [2, 3, 6, 7, 9]))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("train")
    write(scan, quick_digits().pool.draw(10, seed=100), folder)
    return BSNNPlus(random_state=100).fit(*read_images(folder))


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gets_the_right_labels(name, model, digits, tmp_path):
    write(FORMS[name], digits, tmp_path)
    X, y = read_images(tmp_path)
    assert model.predict(X).tolist() == y.tolist() == list("23679")


def test_a_small_symbol_in_fine_pen_on_twelve_megapixels(model, digits, tmp_path):
    files = write(phone_photo((3000, 4000), pen=6), digits.take(digits.y == 6), tmp_path)
    assert model.predict(read_images(files).X).tolist() == ["6"]


def test_a_file_reads_the_same_alone_and_among_others(digits, tmp_path):
    names = ["28 pixels", "thin pen", "mixed sizes and shapes", "tight crop", "16-bit PNG"]
    files = [write(FORMS[name], digits.take([i]), tmp_path)[0] for i, name in enumerate(names)]
    X, y = read_images(str(tmp_path))
    assert X["ink"].shape == (5, 32, 32) and X["ink"].dtype == np.uint8
    for file, image, label in zip(files, X, y, strict=True):
        alone = read_images(file)
        assert np.array_equal(alone.X, image[None]) and alone.y.tolist() == [label]
    assert np.array_equal(read_images(files[::-1]).X, X[::-1])
    assert HMAX().fit(X, y).score(X, y) == 1


def test_files_of_one_shape_are_framed_together_as_they_would_be_alone(tmp_path):
    files = write(FORMS["28 pixels"], quick_digits().validation.take(slice(20)), tmp_path)
    alone = np.concatenate([read_images(file).X for file in files])
    np.testing.assert_allclose(read_images(files).X["ink"], alone["ink"].astype(int), atol=1)


def test_many_files_keep_their_order_however_they_are_shared_out(monkeypatch, tmp_path):
    files = write(scan, quick_digits().validation.take(slice(25)), tmp_path)
    for broken in 0, 9, 24:
        files[broken].write_bytes(b"no image")
    threads, alone = torch.get_num_threads(), [next(reading.read_each([file])) for file in files]
    for name, value in {
        "BLOCK": 10,
        "get_num_threads": lambda: 3,
        "MOST_PIXELS": math.prod(Image.open(files[1]).size),
    }.items():
        monkeypatch.setattr(reading, name, value)
    np.testing.assert_equal(list(reading.read_each(files)), alone)
    assert [index for index, (symbol, _) in enumerate(alone) if symbol is None] == [0, 9, 24]
    assert torch.get_num_threads() == threads


def test_the_members_of_an_archive_read_as_their_files_do(digits, tmp_path):
    files = write(scan, digits, tmp_path / "files") * 20
    with tarfile.open(tmp_path / "files.tar.gz", "w:gz") as archive:
        for file in files:
            archive.add(file)
    with tarfile.open(tmp_path / "files.tar.gz") as archive:
        np.testing.assert_array_equal(read_images(list(map(archive.extractfile, archive))).X, read_images(files).X)


def test_labels_are_folder_names_and_litter_is_passed_over(digits, tmp_path):
    for place in [
        "e\u0301 x/a",
        "字/deeper/b",
        "007/c",
        ".5/f",
        ".../g",
        ".hidden/d",
        ".2023_old/h",
        ".-/i",
        ".2024-thumb",
        "007/.7",
        "__MACOSX/e",
    ]:
        scan(digits.X[0], tmp_path / place, None)
    for litter in [".DS_Store", "notes.txt", "字/Thumbs.db", "字/._b.png", "007/desktop.ini"]:
        (tmp_path / litter).write_bytes(b"\0litter")
    (tmp_path / "字" / "loop").symlink_to(tmp_path / "字")
    (tmp_path / "字" / "up").symlink_to(tmp_path)
    (tmp_path / "further up").symlink_to(tmp_path.parent)
    assert read_images(tmp_path).y.tolist() == ["...", ".5", "007", "\u00e9 x", "字"]


def test_folders_that_leave_a_label_in_doubt_are_refused(digits, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent: no such file"):
        read_images(tmp_path / "absent")
    with pytest.raises(ValueError, match="holds no image files"):
        read_images(tmp_path)
    write(scan, digits, tmp_path)
    (tmp_path / "forgotten").mkdir()
    with pytest.raises(ValueError, match="forgotten: the folder holds no image files"):
        read_images(tmp_path)
    scan(digits.X[0], tmp_path / "loose", None)
    with pytest.raises(ValueError, match=r"loose\.png: lies beside the class folders"):
        read_images(tmp_path)


def bare_paper(height, width):
    grey = np.linspace(120, 230, width) + np.random.default_rng(100).normal(0, 5, (height, width))
    return Image.fromarray(grey.astype(np.uint8))


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (Image.new("L", (28, 28), 255), "the image is blank"),
        (Image.new("I;16", (300, 200), 900), "the image is blank"),
        (Image.merge("LA", [bare_paper(50, 50), Image.new("L", (50, 50))]), "the image is blank"),
        (bare_paper(100, 100), "the image is blank"),
        (bare_paper(750, 1000), "the image is blank"),
        (Image.fromarray(np.random.default_rng(100).normal(60_000, 300, (99, 99)).astype("u2")), "the image is blank"),
        (Image.new("L", (2, 3)), "2×3 pixels is too small"),
        (Image.new("F", (9, 9), np.nan), "holds NaN"),
    ],
)
def test_a_picture_of_nothing_is_refused(picture, cause, tmp_path):
    picture.save(tmp_path / "bad.tif")
    with pytest.raises(ValueError, match=rf"bad\.tif: {cause}"):
        read_images(tmp_path)


@pytest.mark.parametrize("name", ["clean scan", "JPEG", "GIF", "BMP", "WebP", "HEIC", "CMYK TIFF"])
@pytest.mark.parametrize("share", [0, 0.05, 0.7])
def test_a_truncated_file_is_refused_in_one_line(name, share, digits, tmp_path):
    file = FORMS[name](digits.X[0], tmp_path / "cut", np.random.default_rng(100))
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(ValueError, match=r"cut\.\w+: damaged[^\n]*\Z"):
        read_images(file)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [10_001, 60_000])
def test_a_huge_image_is_refused_from_its_header(side, digits, tmp_path):
    file = scan(digits.X[0], tmp_path / "huge", None)
    png = file.read_bytes()  # Its pixels no longer fit the header, so decoding would give another error.
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    file.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(ValueError, match=r"huge\.png: .*past the limit of 100 megapixels"):
        read_images(file)


def test_parts_of_a_data_set_are_not_taken_for_classes(digits, tmp_path):
    for place in ["split/Train/2/a", "split/Train/3/a", "split/extra/2/a", "flat/train/a", "flat/test/a"]:
        scan(digits.X[0], tmp_path / place, None)
    for folder in "split", "flat":
        with pytest.raises(ValueError, match="a part of a data set"):
            read_images(tmp_path / folder)
    (tmp_path / "flat/test").rename(tmp_path / "flat/bus")
    assert read_images(tmp_path / "flat").y.tolist() == ["bus", "train"]


def test_every_unusable_file_is_named_at_once(digits, tmp_path):
    write(scan, digits, tmp_path)
    (tmp_path / "2/empty.png").touch()
    bare_paper(50, 50).save(tmp_path / "9/bare.png")
    with pytest.raises(ValueError, match=r"\A\S+empty\.png: damaged.*\n\S+bare\.png: the image is blank\Z"):
        read_images(tmp_path)


def test_pictures_in_memory_read_as_their_files_do(digits, tmp_path):
    file = FORMS["blue ink"](digits.X[0], tmp_path / "a", None)
    expected, picture = read_images(file).X["ink"][0].astype(int), Image.open(file)
    pixels = np.asarray(picture)
    for given in picture, pixels, pixels[None], io.BytesIO(file.read_bytes()), np.asarray(picture.convert("RGBA")):
        X, y = read_images(given)
        assert np.array_equal(X["ink"], [expected]) and y.tolist() == [""]
    X, y = read_images([file, pixels / 255, pixels[..., 0], picture])
    assert y.tolist() == [tmp_path.name, "", "", ""] and abs(X["ink"] - expected).mean((1, 2)).max() < 8
    assert read_images(digits.X).X["ink"].shape == (5, 32, 32)
    for bad, cause in [([pixels, 0 * pixels], "image 1: the image is blank"), (np.ones(9), "expected"), (7, "not int")]:
        with pytest.raises(ValueError, match=cause):
            read_images(bad)


@pytest.mark.parametrize("suffix", [".tif", ".gif", ".heic"])
def test_the_first_of_several_pages_is_read_with_a_word(suffix, digits, model, tmp_path):
    first, second = (Image.fromarray(ink).resize((64, 64)) for ink in digits.X[:2])
    first.save(file := tmp_path / f"a{suffix}", save_all=True, append_images=[second])
    with pytest.warns(UserWarning, match="only the first of its 2 pages"):
        assert model.predict(read_images(file).X).tolist() == [str(digits.y[0])]
