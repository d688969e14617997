"""Teaching from sheets and reading pages, through the library and the command."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from pycocotools.coco import COCO
from typer.testing import CliRunner

from bsnn_lib import HMAX, BSNNPlus, load, read_images, read_page, read_sheet
from bsnn_lib.cli import app
from bsnn_lib.datasets.pages import photographed, printed, written
from bsnn_lib.teaching.pages import cutting, documents, votes
from bsnn_lib.teaching.pages.finding import writings_on
from bsnn_lib.teaching.pages.labels import BOX, labelled_boxes, labelled_rows

LETTERS = "adehü="
LINES = ["hade dü=a", "ehe=d aüh"]
TEXT = "\n".join(LINES)
SHEET = written([letter * 4 for letter in LETTERS], printed, gap=40)
PAGE = written(LINES, printed, seed=1)


def bsnn(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("taught")
    photographed(SHEET).save(folder / "sheet.jpg")
    (folder / "sheet.txt").write_text("\n".join(LETTERS), "utf-8")
    PAGE.save(folder / "page.png")
    BSNNPlus(random_state=0).fit(*read_sheet(folder / "sheet.jpg")).save(folder / "model.bsnn")
    return folder


@pytest.fixture(scope="module")
def model(taught):
    return load(taught / "model.bsnn")


@pytest.fixture
def here(taught, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(taught, tmp_path / "here"))


# Reading


def test_a_page_gives_its_text_and_tight_boxes(model):
    page = read_page(PAGE, model)
    assert page.text == TEXT
    assert page.table.line.tolist() == [1] * 8 + [2] * 8
    assert model.predict(page.X).tolist() == page.table.label.tolist()
    ink = np.asarray(PAGE) < 128
    for left, top, right, bottom in page.table[BOX].to_numpy():
        rows, columns = ink[top:bottom, left:right].nonzero()
        assert np.ptp(rows) > bottom - top - 7 and np.ptp(columns) > right - left - 7
        ink[top - 1 : bottom + 1, left - 1 : right + 1] = False
    assert not ink.any()
    assert page.plot().axes[0].images


def ruled(page):
    pen = ImageDraw.Draw(page := page.copy())
    for y in range(8, page.height, 64):
        pen.line((0, y + 12, page.width, y + 12), 120, 2)
    return page


@pytest.mark.parametrize(
    "change",
    [
        lambda page: photographed(page, -9),
        lambda page: page.resize((page.width * 6, page.height * 6), Image.Resampling.BICUBIC),
        lambda page: page.reduce(2),
        lambda page: page.point(lambda tone: 255 - tone),
        lambda page: page.point(lambda tone: 255 - tone).crop((-900, -900, 1500, 1500)).point(lambda tone: 255 - tone),
        ruled,
    ],
    ids=["on a desk", "large", "small", "light on dark", "mostly blank", "ruled"],
)
def test_the_text_survives(model, change):
    assert read_page(change(PAGE), model).text == TEXT


def test_lines_may_run_leftwards_or_downwards(model):
    assert read_page(PAGE, model, direction="rtl").text == "\n".join(line[::-1] for line in LINES)
    assert read_page(SHEET, model, direction="ttb").text.replace(" ", "") == "\n".join([LETTERS] * 4)
    with pytest.raises(ValueError, match="direction must be one of"):
        read_page(PAGE, model, direction="up")


def test_the_model_mends_what_the_finder_parts_or_joins(model, monkeypatch):
    page = written(["ha=deedah"], printed, gap=3)

    def spoilt(picture):
        (writing,) = writings_on(picture)
        h, a, equals, *rest = sorted(writing.symbols, key=lambda symbol: writing.box(symbol)[0])
        writing.symbols = [tuple(sorted(h + a)), *[(bar,) for bar in equals], *rest]
        assert len(writing.symbols) >= 9
        return [writing]

    monkeypatch.setattr(cutting, "writings_on", spoilt)
    assert read_page(page, model).text == "ha=deedah"


def test_the_model_does_not_cut_up_what_it_was_never_taught(model):
    page = written([text := "haQdeSeRaxhMm"], printed)
    table = read_page(page, model).table
    assert abs(table[BOX] - read_page(page).table[BOX]).max(axis=None) <= 2 and len(table) == len(text)
    assert table.familiar.tolist() == [letter in LETTERS for letter in text]


def test_a_page_in_other_proportions_than_the_examples(model):
    wide = PAGE.resize((PAGE.width * 3 // 2, PAGE.height * 3 // 4), Image.Resampling.BICUBIC)
    assert read_page(wide, model).text.replace(" ", "") == TEXT.replace(" ", "")


def small_and_capital(character, rng):
    """Both cases have one shape, and differ only in size."""
    ink = printed(character.upper(), rng)
    return ink.resize((88, 88), Image.Resampling.BICUBIC).crop((-20, -28, 108, 100)) if character in "co" else ink


@pytest.mark.parametrize("zoom", [1, 2])
def test_size_tells_c_from_capital_c_on_a_page_of_any_scale(tmp_path, zoom):
    photographed(written([letter * 4 for letter in "cCoOHE"], small_and_capital, gap=40)).save(tmp_path / "s.png")
    (tmp_path / "s.txt").write_text("\n".join("cCoOHE"))
    model = BSNNPlus(random_state=0).fit(*read_sheet(tmp_path / "s.png"))
    page = written(lines := ["cocoHcoC", "oEccOocc"], small_and_capital, seed=1, gap=8)
    assert read_page(page.resize((zoom * page.width, zoom * page.height)), model).text == "\n".join(lines)


@pytest.mark.parametrize("lines", [2, 9])
def test_small_print_that_was_not_taught_is_not_familiar_by_chance(model, lines):
    page, small = Image.new("L", (1000, 1200), 255), written(["XQWZ aRSK 739 Gk"] * lines, printed, gap=3)
    page.paste(PAGE.resize((3 * PAGE.width, 3 * PAGE.height), Image.Resampling.BICUBIC))
    page.paste(small, (0, 550))
    table = read_page(page, model).table
    assert table.familiar[table.top < 550].all()
    assert "a" in table.label[table.top > 550].tolist() and not table.familiar[table.top > 550].any()


def test_a_printed_sheet_does_not_make_another_photo_of_its_letters_unfamiliar(model):
    assert read_page(photographed(PAGE, -3), model).table.familiar.mean() > 0.8


def test_another_kind_of_model_reads_too(taught):
    classic = HMAX(random_state=0).fit(*read_sheet(taught / "sheet.jpg"))
    labels = read_page(PAGE, classic).table.label.tolist()
    assert np.mean(np.equal(labels, list("".join(TEXT.split())))) > 0.8


def test_a_long_strip_loses_nothing_where_its_tiles_meet():
    word, strip = written(["hade"], printed), Image.new("L", (20_000, 120), 255)
    for left in range(0, 19_700, 331):
        strip.paste(word, (left, 0))
    table = read_page(strip).table
    assert len(table) == 4 * 60 and set(table.line) == {1}
    assert table.label.isna().all()


@pytest.mark.parametrize("blank", [Image.new("L", (900, 1200), 255), photographed(Image.new("L", (500, 700), 255))])
def test_a_blank_page_gives_no_rows(model, blank):
    page = read_page(blank, model)
    assert (len(page.table), len(page.X), page.text) == (0, 0, "")
    assert page.marked().size == blank.size


def test_the_limits(here, monkeypatch):
    PAGE.copy().save("many.pdf", save_all=True, append_images=[PAGE.copy()] * 2)
    PAGE.copy().save("many.tif", save_all=True, append_images=[PAGE.copy()] * 2)
    monkeypatch.setattr(documents, "MOST_PAGES", 2)
    monkeypatch.setattr(votes, "MOST_SYMBOLS", 10)
    Image.new("1", (11_000, 10_000)).save("huge.png")
    result = bsnn("read", "model.bsnn", "many.pdf", "many.tif", "page.png", "huge.png")
    assert result.exit_code == 1 and not rows_of(result.stdout)
    assert [line.split(": ")[1] for line in result.stderr.splitlines() if "past the limit" in line] == [
        *("many.pdf", "many.tif", "page.png", "huge.png")
    ]


def test_every_page_of_a_pdf_and_a_tiff(here, model):
    for name in "book.pdf", "book.tif":
        more = [Image.new("L", PAGE.size, 255), written(["dead"], printed)]
        PAGE.copy().save(name, resolution=150, save_all=True, append_images=more)
    table = pd.DataFrame(rows_of(bsnn("read", "model.bsnn", "book.pdf", "book.tif").stdout))
    assert table.groupby(["path", "page"]).label.count().to_dict() == {
        (name, page): count for name in ("book.pdf", "book.tif") for page, count in [("1", 16), ("3", 4)]
    }
    pdf, tiff = (some[BOX].to_numpy(int) for _, some in table.groupby("path"))
    assert abs(pdf * 150 / documents.DPI - tiff).max() < 4
    assert read_page("book.pdf", model, page=3).text == "dead"
    with pytest.warns(UserWarning, match="only the first of its 3 pages"):
        read_page("book.tif")
    with pytest.raises(ValueError, match=r"book\.tif: there is no page 4"):
        read_page("book.tif", page=4)


def test_bad_pdfs_are_named_and_the_rest_is_read(here):
    PAGE.save(whole := io.BytesIO(), "PDF")
    Path("damaged.pdf").write_bytes(whole.getvalue()[:200])
    lock = b"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<%s>/U<%s>>>/ID[<00><00>]/Root" % (b"ab" * 32, b"cd" * 32)
    Path("locked.pdf").write_bytes(whole.getvalue().replace(b"/Root", lock))
    result = bsnn("read", "model.bsnn", "damaged.pdf", "locked.pdf", "gone.pdf", "page.png", "--text")
    assert (result.exit_code, result.stdout) == (1, TEXT + "\n")
    for cause in "damaged.pdf: damaged", "locked.pdf: locked", "gone.pdf: no such file":
        assert cause in result.stderr


@pytest.mark.filterwarnings("ignore:__array__ implementation")  # of pycocotools
def test_the_exports_agree_on_a_photo_stored_on_its_side(here):
    (exif := Image.Exif())[0x0112] = 6
    PAGE.transpose(Image.Transpose.ROTATE_90).save("phone.jpg", exif=exif, quality=95)
    options = ["-o", "out.csv", "--coco", "out/coco.json", "--show", "shown", "--text"]
    assert bsnn("read", "model.bsnn", "page.png", "phone.jpg", *options).stdout == f"{TEXT}\n\n{TEXT}\n"
    content = Path("out.csv").read_bytes()
    assert content.startswith(
        b"\xef\xbb\xbfpath,page,line,left,top,right,bottom,label,probability,runner_up,familiar\n"
    )
    rows, coco = rows_of(content.decode("utf-8-sig")), COCO("out/coco.json")
    for row, note in zip(rows, coco.loadAnns(coco.getAnnIds()), strict=True):
        left, top, right, bottom = (int(row[side]) for side in BOX)
        assert coco.cats[note["category_id"]]["name"] == row["label"].removeprefix("'")
        assert note["bbox"] == [left, top, right - left, bottom - top] and coco.annToMask(note).sum() == note["area"]
    for image in coco.imgs.values():
        assert Image.open(Path("out", image["file_name"])).size == (image["width"], image["height"]) == PAGE.size
    assert sorted(file.name for file in Path("shown").iterdir()) == ["page.read.png", "phone.read.png"]


@pytest.mark.parametrize("options", [["-o", "page.png"], ["--coco", "model.bsnn"], ["--show", "page.png"]])
def test_no_output_replaces_an_input(here, options):
    before = Path(options[1]).read_bytes()
    assert bsnn("read", "model.bsnn", "page.png", *options).exit_code == 1
    assert Path(options[1]).read_bytes() == before


# Teaching


def test_a_label_covers_a_row_or_one_symbol(here):
    Path("sheet.txt").write_text("a\n\nd d 007 d\ne\nh\nü\n=\n\n", "utf-16")
    assert " ".join(read_sheet("sheet.jpg").y) == "a a a a d d 007 d e e e e h h h h ü ü ü ü = = = ="


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a\nd d d\ne\nh\nü\n=", "row 2 has 3 labels, but 4 symbols were found"),
        ("a\nd\nh\nü\n=", "labels for 5 rows, but 6 were found"),
        ("a\nd\ne\nf\nh\nü\n=", "labels for 7 rows, but 6 were found"),
    ],
)
def test_labels_that_do_not_match_are_never_learnt(here, text, cause):
    Path("sheet.txt").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=cause + r".*sheet\.found\.png"):
        read_sheet("sheet.jpg")
    assert Image.open("sheet.found.png").width > 200


def test_a_row_of_dots_is_learnt_but_not_a_dot_among_letters(here):
    photographed(written(["hhhh", "....", "dd.dd"], printed, gap=40)).save("dots.png")
    Path("dots.txt").write_text("h\n.\nd")
    with pytest.warns(UserWarning, match="row 3: left out 1 whose size"):
        assert "".join(read_sheet("dots.png").y) == "hhhh....dddd"


def test_boxes_may_be_whole_cells(here, model):
    SHEET.save("cells.png")
    cells = read_page(SHEET).table[BOX] + [-15, -12, 15, 12]
    cells.assign(label=np.repeat(list(LETTERS), 4)).to_csv("cells.csv", index=False)
    X, y = read_sheet("cells.png")
    assert np.array_equal(X["ink"], read_page(SHEET).X["ink"]) and model.score(X, y) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_as_spreadsheets_save_it(tmp_path, encoding, separator):
    rows = [
        ["Label", *BOX],
        ["'007", 1, 2, 3, 4],
        [""] * 5,
        ["", 1, 2, 3, 4],
        ["'=", "1,5", 2, 3, 4],
        [";", 1, 2, 3, 4],
        [],
    ]
    with (tmp_path / "s.csv").open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=separator).writerows([*rows, ["ش", 1, 2, 3, 4]])
    found = labelled_boxes(tmp_path / "s.csv", tmp_path / "s.png")
    assert [(row.row, row.label, row.box[0]) for row in found] == [
        (2, "007", 1),
        (5, "=", 1.5),
        (6, ";", 1),
        (8, "ش", 1),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("label,left,top,right,bottom\nü,1,2,3,4".encode("cp1252"), "save it as UTF-8"),
        (b"label,x,y\na,1,2", "must name the columns"),
        (b"", "must name the columns"),
        (b"label,left,top,right,bottom\na,1,2,three,4", 'row 2: "three" is no plain number'),
        (b"sep=;\nlabel;left;top;right;bottom\na;1;2;1.059;4", 'row 3: "1.059" is no plain number'),
        (b"label,left,top,right,bottom\na,9,2,3,4", "row 2: right must be more than left"),
        (b"label,left,top,right,bottom\na,900,2,930,40", "row 2: the box lies outside"),
        (b"page,label,left,top,right,bottom\n2,a,1,2,30,40", "there is no page 2"),
        (b"path,label,left,top,right,bottom\nother.png,a,1,2,30,40", "no labelled row for page.png"),
        (b"label,left,top,right,bottom\na,1,2,30,30", "row 2: the box holds no single symbol"),
    ],
)
def test_a_bad_table_gets_its_cause_named(here, content, cause):
    Path("page.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_sheet("page.png")


def test_exactly_one_file_of_labels_is_needed(here):
    with pytest.raises(ValueError, match=r"labels are missing.*page\.txt"):
        read_sheet("page.png")
    Path("sheet.csv").touch()
    with pytest.raises(ValueError, match=r"both sheet\.txt and sheet\.csv"):
        read_sheet("sheet.jpg")


def test_invisible_marks_are_no_part_of_a_label(tmp_path):
    (tmp_path / "s.txt").write_bytes("\ufeff\u200fش u\u0308\r\n \r\n=".encode())
    assert labelled_rows(tmp_path / "s.txt") == [["ش", "ü"], ["="]]


def test_corrections_in_a_spreadsheet_are_taught_back(here):
    SHEET.save("second.png")
    Path("second.txt").write_text("\n".join(["a", "007", *LETTERS[2:]]), "utf-8-sig")
    assert bsnn("fit", "second.png", "-o", "new.bsnn", "--folds", 1).exit_code == 0
    written(["dax=xd", "xhxex"], printed, gap=12).save("more.png")
    assert bsnn("read", "new.bsnn", "page.png", "more.png", "-o", "more.csv").exit_code == 0
    rows = rows_of(Path("more.csv").read_text("utf-8-sig"))
    for row, letter in zip(rows[16:], "dax=xdxhxex", strict=True):
        row["label"] = "x" if letter == "x" else row["label"]
    with Path("more.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([rows[0], *map(dict.values, rows), [""] * 11])
    result = bsnn("fit", "more.png", "--add-to", "new.bsnn", "--folds", 1)
    assert "Read 11 images: 007 (2), a (1), x (5), = (1), h (1), e (1)" in result.stdout
    assert read_page(written(["xd =a"], printed), load("new.bsnn")).text == "x 007   = a"


def test_a_sheet_that_does_not_match_writes_no_model(here):
    Path("sheet.txt").write_text("a\nd")
    result = bsnn("fit", "sheet.jpg", "-o", "new.bsnn")
    assert result.exit_code == 1 and "row 3 has none" in result.stderr and not Path("new.bsnn").exists()


def test_a_manuscripts_own_symbols_are_a_pile(here, model):
    assert bsnn("suggest", "page.png", "--pages", "-n", 6, "-o", "chosen").exit_code == 0
    labels = model.predict(read_images("chosen").X)
    assert len(labels) == 6 and len(set(labels)) >= 5
    result = bsnn("fit", "sheet.jpg", "--unlabelled", "page.png", "--pages", "-o", "new.bsnn", "--folds", 1)
    assert result.exit_code == 0 and "Found 16 unlabelled symbols on 1 page." in result.stdout


def test_predict_on_a_page_points_to_read(here):
    form = written([LETTERS * 2] * 16, printed, gap=30).resize((600, 800))
    photographed(form.crop((-150, -150, 750, 950))).save("form.jpg")
    PAGE.save("page.pdf")
    photographed(written(["W"], printed).resize((400, 400))).save("one.jpg")
    result = bsnn("predict", "model.bsnn", "form.jpg", "page.pdf", "one.jpg")
    assert result.stderr.count("`bsnn read`") == 2
    assert [(row["path"], row["familiar"]) for row in rows_of(result.stdout)] == [("one.jpg", "no")]
    assert votes.is_page(Path("form.jpg"))
