"""Each way of storing a picture gives the pixels that a viewer shows."""

import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from bsnn_lib.teaching.files import decoding
from bsnn_lib.teaching.files.decoding import Unusable, decoded


def stored_ways(upright):
    """The pixels as they are stored under each orientation tag."""
    flips = [np.s_[:], np.s_[:, ::-1], np.s_[::-1, ::-1], np.s_[::-1]]
    turned = [np.s_[:], np.s_[::-1], np.s_[::-1, ::-1], np.s_[:, ::-1]]
    return enumerate([upright[flip] for flip in flips] + [upright.T[flip] for flip in turned], 1)


@pytest.fixture
def grey():
    return np.random.default_rng(100).permutation(np.arange(240) * 255 // 239).astype(np.uint8).reshape(12, 20)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".webp"])
def test_every_orientation_is_turned_upright(suffix, grey, tmp_path):
    for orientation, pixels in stored_ways(grey):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(pixels).save(file := tmp_path / f"a{suffix}", exif=exif, lossless=True)
        assert np.array_equal(decoding.decoded(file).convert("L"), grey)


def test_odd_metadata_does_not_spoil_a_picture(grey, tmp_path):
    for name in "a.png", "a.webp":
        Image.fromarray(grey).save(tmp_path / name, exif=b"Exif\0\0nonsense", lossless=True)
        assert np.array_equal(decoding.decoded(tmp_path / name).convert("L"), grey)
    # Orientation 6, and a resolution that is text where a fraction belongs.
    tags = struct.pack("<HHHII HHI4s I", 2, 0x112, 3, 1, 6, 0x11A, 2, 3, b"72", 0)
    Image.fromarray(grey).save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    assert decoding.decoded(tmp_path / "a.jpg").size == (12, 20)


@pytest.mark.parametrize("kind", ["float16", "float32", "float64", "int16", "uint32"])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_tiff_may_hold_any_kind_of_number(kind, channels, grey, tmp_path):
    values = np.dstack([grey] * channels).squeeze().astype(kind)
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb" if channels == 3 else "minisblack")
    assert np.array_equal(decoding.decoded(tmp_path / "a.tif").convert("L"), grey)


def test_huge_pictures_are_shrunk_and_decoded_one_at_a_time(monkeypatch):
    upright, busy, overlaps = decoding._upright, set(), []

    def watched(*given):
        busy.add(threading.get_ident())
        time.sleep(0.02)
        overlaps.append(len(busy))
        busy.remove(threading.get_ident())
        return upright(*given)

    monkeypatch.setattr(decoding, "_upright", watched)
    monkeypatch.setattr(decoding, "HUGE", 10_000)
    monkeypatch.setattr(decoding, "LONGEST_SIDE", 500)
    picture = Image.fromarray(np.random.default_rng(100).integers(0, 256, (1501, 900), np.uint8))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(decoding.decoded, [picture] * 3))
    assert overlaps == [1, 1, 1] and np.array_equal(results[0], picture.reduce(4))


@pytest.mark.parametrize("kind", ["float16", "float32", "uint16"])
def test_a_deep_tiff_is_turned_upright(kind, grey, tmp_path):
    for orientation, pixels in stored_ways(grey):
        tifffile.imwrite(tmp_path / "a.tif", pixels.astype(kind), extratags=[(274, "H", 1, orientation)])
        assert np.array_equal(decoded(tmp_path / "a.tif"), grey)


def test_a_deep_png_is_turned_upright(grey, tmp_path):
    for orientation, pixels in stored_ways(grey):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(pixels.astype(np.uint16) * 16).save(tmp_path / "a.png", exif=exif)
        assert np.array_equal(decoded(tmp_path / "a.png"), grey)


def with_channels(grey, channels):
    alpha = np.pad(np.full((10, 18), 255, np.uint8), 1)
    return np.dstack(
        {1: [grey], 2: [grey, alpha], 3: [grey, ~grey, grey // 2], 4: [grey, ~grey, grey // 2, alpha]}[channels]
    )


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("kind", "white"), [("u2", 65535), ("u2", 4095), ("u2", 1023), ("u2", 255), ("f2", 1), ("f4", 1), ("f4", 255)]
)
def test_deep_pixels_read_as_their_eight_bit_copy(kind, white, channels, grey, tmp_path):
    grey[1, 1:3] = 0, 255
    clean = with_channels(grey, channels)
    Image.fromarray(clean.squeeze()).save(tmp_path / "clean.png")
    values = (clean * (white / 255) + (kind == "u2") / 2).astype(kind)
    tags = {"photometric": "rgb" if channels > 2 else "minisblack", "extrasamples": [2] * (1 - channels % 2)}
    tifffile.imwrite(tmp_path / "lzw.tif", values.squeeze(), compression="lzw", predictor=True, **tags)
    planes = np.moveaxis(values, 2, 0).squeeze()
    tifffile.imwrite(tmp_path / "planes.tif", planes, byteorder=">", planarconfig=2 if channels > 1 else None, **tags)
    if kind == "u2":
        (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(values.squeeze()))
    if kind == "u2" and channels % 2:
        (tmp_path / "deep.ppm").write_bytes(b"P%d 20 12 65535\n" % (5 + channels // 3) + values.astype(">u2").tobytes())
        np.savetxt(
            tmp_path / "plain.ppm",
            values.reshape(12, -1),
            "%d",
            header=f"P{2 + channels // 3} 20 12 65535",
            comments="",
        )
    for source in [values, *tmp_path.iterdir()]:
        assert np.array_equal(decoded(source), decoded(tmp_path / "clean.png")), source


def test_tones_are_stretched_only_if_they_fill_no_usual_range(grey):
    pale = grey // 4 + 150
    for values in pale / 255, pale.astype(np.uint16) * 257, pale.astype(int):
        assert np.array_equal(decoded(values), pale)
    for values in grey.astype(np.uint16) + 40_000, grey * 1e-6, grey - 100.0, grey * 1e9:
        assert np.array_equal(decoded(values), grey)


def test_a_deep_tiff_says_what_its_numbers_mean(grey, tmp_path):
    deep, file = grey.astype(np.uint16) * 257, tmp_path / "a.tif"
    for values, tags in [
        (~deep, {"photometric": "miniswhite"}),
        (np.dstack([0 * deep] * 3 + [~deep]), {"photometric": "separated"}),
        (np.dstack([deep, deep[::-1]]), {"photometric": "minisblack", "extrasamples": ["unspecified"]}),
        (deep >> 4, {"bitspersample": 12}),
    ]:
        tifffile.imwrite(file, values, **tags)
        assert np.array_equal(decoded(file).convert("L"), grey), tags
    tifffile.imwrite(file, np.dstack([deep] * 3), photometric="cielab")
    with pytest.raises(Unusable, match="of the kind CIELAB"):
        decoded(file)


@pytest.mark.parametrize("kind", ["u1", "u2", "f4"])
def test_colours_that_are_multiplied_by_their_alpha(kind, grey, tmp_path):
    white = {"u1": 255, "u2": 65535, "f4": 1}[kind]
    drawing = (np.dstack([grey, grey]) * (white / 255)).astype(kind)  # white ink, as opaque as `grey` says
    tifffile.imwrite(tmp_path / "a.tif", drawing, photometric="minisblack", extrasamples=["assocalpha"])
    assert np.array_equal(decoded(tmp_path / "a.tif").convert("L"), grey)


@pytest.mark.parametrize(
    ("suffix", "dpi", "orientation", "size"),
    [
        (".tif", (204, 98), 1, (200, 209)),
        (".tif", (204, 98), 6, (209, 200)),
        (".tif", (204, 391), 1, (384, 100)),
        (".tif", (204, 196), 1, (200, 100)),
        (".tif", (300, 1), 1, (200, 100)),
        (".tif", (300, 0), 1, (200, 100)),
        (".png", (204, 98), 1, (200, 100)),  # A converted fax often keeps the tag after it was put in proportion.
    ],
)
def test_a_fax_is_put_in_proportion(suffix, dpi, orientation, size, tmp_path):
    file = tmp_path / f"fax{suffix}"
    Image.new("1", (200, 100)).save(file, dpi=dpi, compression="group3", tiffinfo={274: orientation})
    assert decoded(file).size == size


def test_a_heic_opens_on_its_primary_picture(tmp_path):
    first, second = Image.new("RGB", (64, 64)), Image.new("RGB", (96, 64), "white")
    first.save(tmp_path / "a.heic", save_all=True, append_images=[second], primary_index=1)
    assert [decoded(tmp_path / "a.heic", page).size for page in (0, 1)] == [(96, 64), (64, 64)]


@pytest.mark.parametrize(
    "kinds", [["u1"] * 3, ["u2"] * 3, ["f2"] * 3, ["u1", "u2", "u1"], ["u1", "f2", "u1"], ["f2", "u1", "u1"]]
)
def test_each_page_of_a_tiff_has_its_own_tags_and_thumbnails_are_no_pages(kinds, grey, tmp_path):
    pages = [grey, ~grey[:8], grey[::-1]]
    with tifffile.TiffWriter(file := tmp_path / "a.tif") as tiff:
        for number, (page, kind) in enumerate(zip(pages, kinds, strict=True)):
            tiff.write(page[::2, ::2].astype(kind), subfiletype=1)
            orientation, pixels = list(stored_ways(page))[[5, 0, 2][number]]
            tiff.write(pixels.astype(kind), extratags=[(274, "H", 1, orientation)])
    for number, page in enumerate(pages):
        assert np.array_equal(decoded(file, number), page) and decoded(file, number).info["pages"] == 3


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_a_page_can_be_had_at_full_size(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (4200, 2100)).save(file := tmp_path / f"a{suffix}", exif=exif)
    assert decoded(file, shrink=False).size == (2100, 4200) and max(decoded(file).size) <= decoding.LONGEST_SIDE


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("share", [0.02, 0.1, 0.7])
def test_a_truncated_deep_file_is_refused_without_noise(name, share, grey, tmp_path, capfd):
    values = with_channels(grey, 3).astype(np.uint16) * 257
    imagecodecs.imwrite(file := tmp_path / name, values)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(Unusable, match="damaged"):
        decoded(file)
    assert capfd.readouterr().err == ""


def test_colour_of_four_bits_is_as_bright_as_any(grey, tmp_path):
    values = with_channels(grey, 3) // 17
    tifffile.imwrite(tmp_path / "a.tif", values, photometric="rgb", bitspersample=4)
    assert np.array_equal(decoded(tmp_path / "a.tif"), values * 17)


def test_an_empty_file_is_called_that(tmp_path):
    (tmp_path / "a.jpg").touch()
    with pytest.raises(Unusable, match="the file is empty"):
        decoded(tmp_path / "a.jpg")
