"""The pretrained reader, on pictures that are drawn here and not by its own generator."""

import numpy as np
import pytest
from forms import painted, photo
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps
from scipy import ndimage

from bsnn_lib import BSNNPlus, read_images
from bsnn_lib.datasets.symbols import FONTS
from bsnn_lib.teaching.reader import finding

FACES = ("DejaVuSans", "DejaVuSerif", "DejaVuSansMono", "DejaVuSans-Bold", "STIXGeneral")


def typeset(text, face="DejaVuSans", size=56, page=(96, 96), at=None):
    """White on black."""
    mask, font = Image.new("L", page), ImageFont.truetype(FONTS / f"{face}.ttf", size)
    ImageDraw.Draw(mask).text(at or (page[0] / 2, page[1] / 2), text, 255, font, anchor="mm")
    return mask


def likeness(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def parts(symbol):
    return ndimage.label(symbol > 128)[1]


def ruled(mask, lines, width=2):
    for line in lines:
        ImageDraw.Draw(mask).line(line, 255, width)
    return ImageOps.invert(mask)


def camera_cell(mask, rng):
    """A cell of a printed grid: a few dozen pixels, faint, blurred and noisy, with some of its borders."""
    borders = [(0, 5, 96, 8), (4, 0, 2, 96), (0, 92, 96, 90), (91, 0, 93, 96)]
    cell = ruled(mask, [line for line in borders if rng.random() < 0.7], 4).filter(ImageFilter.GaussianBlur(2))
    grey = 100 + 0.2 * np.asarray(cell.resize((36, 38))) + np.linspace(0, 12, 36)
    return (grey[..., None] * (1, 0.95, 0.8) + rng.normal(0, 2, (38, 36, 3))).astype(np.uint8)


def on_a_desk(mask, rng):
    desk = np.kron(rng.uniform(0.5, 1.1, (125, 1, 1)), np.ones((4, 380, 1))) * (170, 110, 50)
    picture = Image.fromarray(desk.astype(np.uint8))
    ImageDraw.Draw(picture).polygon([(45, 30), (335, 40), (355, 470), (25, 460)], (200, 190, 180))
    ImageDraw.Draw(picture).ellipse((350, 200, 420, 270), None, "white", 5)
    picture.paste((20, 20, 20), (90, 220), mask.resize((160, 160)))
    return picture


SETTINGS = {
    "boxed": lambda mask, rng: ruled(mask, [(9, 9, 87, 9, 87, 87, 9, 87, 9, 9)]),
    "underlined": lambda mask, rng: ruled(mask, [(0, 78, 96, 78)]),
    "on a staff": lambda mask, rng: ruled(mask, [(0, y, 96, y) for y in range(20, 80, 14)], 1),
    "cropped tight": lambda mask, rng: ImageOps.invert(mask.crop(mask.getbbox())),
    "in a camera's cell": camera_cell,
    "on a desk": on_a_desk,
}


@pytest.fixture(scope="module")
def model():
    labels = list("0123456789BEHLMT#=!−") * len(FACES)
    pictures = [ImageOps.invert(typeset(label, FACES[i // 20])) for i, label in enumerate(labels)]
    return BSNNPlus(random_state=100).fit(read_images(pictures).X, labels)


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_symbol_is_told_from_its_setting(setting, model):
    rng, symbols = np.random.default_rng(100), "48BEHLMT#=!−" if setting == "cropped tight" else "0123456789"
    X = read_images([SETTINGS[setting](typeset(symbol, face), rng) for face in FACES for symbol in symbols]).X
    assert model.score(X, list(symbols) * len(FACES)) >= 0.96


def test_a_minus_that_fills_its_picture_is_shown_as_its_ink(model):
    X = read_images(Image.new("L", (34, 6))).X
    assert X["picture"].max() > 100 and X["whole"].max() > 100
    assert model.predict(X)[0] == "−"


def test_dot_matrix_print_reads_as_solid_print(model):
    dot, pictures = np.hypot(*np.indices((9, 9)) - 4) < 3.3, []
    for digit in "0123456789":
        cells = np.asarray(typeset(digit, "DejaVuSansMono").resize((22, 22), Image.Resampling.BOX)) > 110
        pictures.append(~np.kron(cells, dot))
    assert model.score(read_images(pictures).X, list("0123456789")) >= 0.9


def test_a_matrix_of_small_dots_far_apart_is_one_symbol():
    dot, pictures = np.hypot(*np.indices((13, 13)) - 6) < 3.6, []
    for symbol in "0123456789EFHK":
        mask = typeset(symbol, "DejaVuSansMono")
        cells = np.asarray(mask.crop(mask.getbbox()).resize((7, 9), Image.Resampling.BOX)) > 95
        pictures.append(~np.pad(np.kron(cells, dot), 30))
    assert len(read_images(pictures).X) == 14


@pytest.mark.parametrize("symbol", [*"i÷≤:=ä●■▲★□−", "407"])
def test_dots_shapes_and_numbers_keep_their_parts_in_a_photo(symbol):
    mask = typeset("\u2009".join(symbol), size=150, page=(380, 200))
    clean, photographed = read_images(
        [painted(mask), photo(mask, (800, 600), np.random.default_rng(100), desk=True)]
    ).X["ink"]
    assert likeness(clean, photographed) > 0.9
    assert parts(clean) == parts(photographed) == parts(np.asarray(mask))


@pytest.mark.parametrize("margin", [10, 150])
@pytest.mark.parametrize(("across", "down"), [(1, 1), (2, 0), (2, 2), (3, 1)])
def test_a_symbol_of_fine_straight_lines_is_not_taken_for_ruling(across, down, margin):
    ink = np.zeros((400, 400), np.uint8)
    for view, count in (ink, across), (ink.T, down):
        for at in np.linspace(0, 395, count).astype(int) if count > 1 else [200] * count:
            view[at : at + 5] = 255
    symbol = read_images(255 - np.pad(ink, margin)).X["ink"][0] > 100
    for view, count in (symbol, across), (symbol.T, down):
        assert ndimage.label(view.sum(1) > 12)[1] == count


def test_size_and_place_are_measured_and_the_ink_keeps_no_trace_of_them():
    def measured(ink):
        points = np.indices(ink.shape).reshape(2, -1)[::-1] - (len(ink) - 1) / 2
        variances = np.cov(points, aweights=ink.ravel(), ddof=0).diagonal()
        return np.average(points, 1, ink.ravel()), np.sqrt(variances.max() + 1 / 12)

    for size, at in (40, (48, 48)), (56, (48, 48)), (56, (30, 60)):
        mask = typeset("o", "DejaVuSans-Bold", size, at=at)
        record, (place, spread) = read_images(mask).X[0], measured(np.asarray(mask))
        np.testing.assert_allclose([*record["place"], record["size"]], [*place / 96, spread / 96], atol=0.006)
        np.testing.assert_allclose(np.hstack(measured(record["ink"])), [0, 0, 6.5], atol=0.1)


def test_empty_cells_are_blank():
    rng, refused = np.random.default_rng(100), 0
    for _ in range(20):
        try:
            read_images(camera_cell(Image.new("L", (96, 96)), rng))
        except ValueError as error:
            refused += "blank" in str(error)
    assert refused >= 17


@pytest.mark.parametrize(
    "text",
    [
        "A page of text\nholds many letters,\nand no one symbol\nto answer for.",
        "4 9 1 3 7\n5 7 6 8 2\n8 3 2 1 6\n6 5 9 7 4",
    ],
)
def test_a_page_of_many_symbols_is_refused(text):
    mask = typeset(text, size=36, page=(420, 260))
    for picture in painted(mask), photo(mask, (750, 1000), np.random.default_rng(100), desk=True):
        with pytest.raises(ValueError, match="many symbols"):
            read_images(picture)


def test_a_sheet_of_many_symbols_that_fills_little_of_a_dark_desk_is_no_dot():
    desk = Image.new("L", (900, 900), 30)
    desk.paste(ImageOps.invert(typeset("4 9 1 3 7\n5 7 6 8 2\n8 3 2 1 6\n6 5 9 7 4", page=(420, 420))), (200, 250))
    assert not finding._dotted(desk)
