import struct
import zlib

import numpy as np
import pytest
from forms import FORMS, painted, phone_photo, photo
from PIL import Image, ImageDraw, ImageFont

from bsnn_lib import HMAX, BSNNPlus, read_images
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.datasets.symbols import FONTS
from bsnn_lib.teaching.ruling import unruled

scan = FORMS["clean scan"]


def write(form, examples, folder):
    rng = np.random.default_rng(100)
    return [form(ink, folder / str(label) / str(i), rng) for i, (ink, label) in enumerate(zip(*examples, strict=True))]


def likeness(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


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


@pytest.mark.parametrize("symbol", "i÷:=●■▲★▦")
def test_dots_and_filled_shapes_look_the_same_in_a_photo(symbol, tmp_path):
    mask = Image.new("L", (200, 200))
    ImageDraw.Draw(mask).text((100, 100), symbol, 255, ImageFont.truetype(FONTS / "DejaVuSans.ttf", 150), anchor="mm")
    painted(mask).save(tmp_path / "a.png")
    photo(mask, (800, 600), np.random.default_rng(100), desk=True).save(tmp_path / "b.jpg")
    clean, photographed = read_images(tmp_path).X
    assert likeness(clean, photographed) > 0.9
    rows = np.flatnonzero(clean.max(1) > 128)
    assert np.count_nonzero(np.diff(rows) > 1) == {"i": 1, "÷": 2, ":": 1, "=": 1}.get(symbol, 0)


@pytest.mark.parametrize("margin", [0, 10, 150])
@pytest.mark.parametrize(("across", "down"), [(1, 0), (1, 1), (2, 0), (3, 0), (3, 1), (3, 3), (4, 2)])
def test_a_symbol_of_fine_straight_lines_is_not_taken_for_ruling(across, down, margin):
    ink = np.zeros((400, 400), np.uint8)
    for view, count in (ink, across), (ink.T, down):
        for at in np.linspace(0, 397, count).astype(int) if count > 1 else [200] * count:
            view[at : at + 3] = 255
    picture = painted(Image.fromarray(np.pad(ink, margin)))
    assert unruled(picture) is picture


def test_a_file_reads_the_same_alone_and_among_others(digits, tmp_path):
    names = ["28 pixels", "thin pen", "mixed sizes and shapes", "tight crop", "16-bit PNG"]
    files = [write(FORMS[name], digits.take([i]), tmp_path)[0] for i, name in enumerate(names)]
    X, y = read_images(str(tmp_path))
    assert X.shape == (5, 32, 32) and X.dtype == np.uint8
    for file, image, label in zip(files, X, y, strict=True):
        alone = read_images(file)
        assert np.array_equal(alone.X, image[None]) and alone.y.tolist() == [label]
    assert np.array_equal(read_images(files[::-1]).X, X[::-1])
    assert HMAX().fit(X, y).score(X, y) == 1


def test_files_of_one_shape_are_framed_together_as_they_would_be_alone(tmp_path):
    files = write(FORMS["28 pixels"], quick_digits().validation.take(slice(60)), tmp_path)
    alone = np.concatenate([read_images(file).X for file in files])
    np.testing.assert_allclose(read_images(files).X, alone.astype(int), atol=1)


def test_labels_are_folder_names_and_litter_is_passed_over(digits, tmp_path):
    for place in ["e\u0301 x/a", "字/deeper/b", "007/c", ".hidden/d", "__MACOSX/e"]:
        scan(digits.X[0], tmp_path / place, None)
    for litter in [".DS_Store", "notes.txt", "字/Thumbs.db", "字/._b.png", "007/desktop.ini"]:
        (tmp_path / litter).write_bytes(b"\0litter")
    (tmp_path / "字" / "loop").symlink_to(tmp_path / "字")
    assert read_images(tmp_path).y.tolist() == ["007", "\u00e9 x", "字"]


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
        (Image.new("L", (2, 40)), "2×40 pixels is too small"),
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
