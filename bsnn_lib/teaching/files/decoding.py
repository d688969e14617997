"""Decoding users' pictures as a viewer would."""

import logging
import math
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import imagecodecs
import numpy as np
import pillow_heif
import tifffile
from PIL import Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import IFDRational

from bsnn_lib.datasets.arrays import LARGEST_IMAGE, SMALLEST_SIDE
from bsnn_lib.teaching.files.tones import eight_bit, opaque

pillow_heif.register_heif_opener()
# Blocks of this size go back to the system when they are freed. With smaller ones, each thread would keep its peak.
Image.core.set_block_size(64 * 2**20)
# What these log is about files that are read, or refused, all the same. Without a handler it would be printed.
for library in ("tifffile", "imagecodecs"):
    logging.getLogger(library).addHandler(logging.NullHandler())

# Pillow knows more formats, but hands some of them to other programs.
FORMATS = ("PNG", "JPEG", "TIFF", "GIF", "BMP", "WEBP", "HEIF", "AVIF", "PPM")
SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}
LONGEST_SIDE = 2048  # Larger pictures are shrunk as they are decoded.
HUGE = 16_000_000  # pixels
ONE_HUGE_PICTURE = threading.Lock()  # Each takes up to a gigabyte while it is decoded.
TOO_LARGE = f"past the limit of {LARGEST_IMAGE // 10**6} megapixels"
# By EXIF orientation. Pillow's `exif_transpose` also rewrites the other tags, and fails on odd ones.
TURNS = dict(zip((2, 4, 8, 3, 6, 5, 7), Image.Transpose, strict=True))
NO_PAGE = tifffile.FILETYPE.REDUCEDIMAGE | tifffile.FILETYPE.MASK
TIFF_COLOURS = {"MINISBLACK": "L", "MINISWHITE": "L", "RGB": "RGB", "SEPARATED": "CMYK"}
TIFF_ALPHAS = {1: "a", 2: "A"}  # By ExtraSamples. The first is already multiplied into the colours.
MOST_OBLONG = 4.5  # A fax's pixels are at most about four times as high as wide. Beyond that, the tags are nonsense.

Source = Path | Image.Image | np.ndarray | BinaryIO


class Unusable(ValueError):
    """A picture that cannot be read, with the cause in users' words."""


def decoded(source: Source, page: int = 0, shrink: bool = True) -> Image.Image:
    """A page as a viewer shows it: upright, opaque and in proportion, in 8-bit L or RGB.

    Its `info["pages"]` counts the file's pages. With `shrink`, it is reduced to lie within LONGEST_SIDE.
    """
    try:
        with ExitStack() as stack:
            # Given a path, Pillow would map a TIFF into memory, and scramble one that is stored on its side.
            opened = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
            image, pages = _page(opened, page)
            if shrink and image is not source:
                image.draft(None, (LONGEST_SIDE // 2,) * 2)
            if image.width * image.height > HUGE:
                stack.enter_context(ONE_HUGE_PICTURE)
            picture = _upright(image, LONGEST_SIDE if shrink else LARGEST_IMAGE)
            del image
    except Unusable:
        raise
    except Image.DecompressionBombError:
        raise Unusable(TOO_LARGE) from None
    except FloatingPointError as error:
        raise Unusable(str(error)) from None
    except Exception as error:  # Each decoder has its own kinds.
        cause = getattr(error, "strerror", None) or f"damaged or truncated ({' '.join(str(error).split())})"
        raise Unusable(cause) from None
    picture = opaque(picture) if picture.mode == "RGBA" else picture
    picture.info = {"pages": pages}
    return picture


def _check_size(width: int, height: int) -> None:
    if width * height > LARGEST_IMAGE:
        raise Unusable(f"{width}×{height} pixels is {TOO_LARGE}")
    # A tightly cropped minus sign is only a pixel or two high.
    if min(width, height) < 1 or max(width, height) < SMALLEST_SIDE:
        raise Unusable(f"{width}×{height} pixels is too small: the least is {SMALLEST_SIDE} along the longer side")


def _page(source: Image.Image | np.ndarray | BinaryIO, page: int) -> tuple[Image.Image, int]:
    """One page with eight bits a channel and its tags, not yet decoded if Pillow can do that, and the page count."""
    if isinstance(source, np.ndarray):
        return _from_array(source), 1
    if isinstance(source, Image.Image):
        _check_size(*source.size)
        return _shallow(source), 1
    try:
        image = Image.open(source, formats=[name for name in FORMATS if name in Image.OPEN])
        frames = _frames(image)
    except (UnidentifiedImageError, SyntaxError):  # Pillow lacks some of TIFF's kinds of number, such as 16-bit floats.
        return _deep_tiff(source, page)
    image.seek(frames[page])
    _check_size(*image.size)
    # Of deep colour, Pillow would keep only the high byte.
    if image.format == "TIFF" and np.max(image.getexif().get(Tag.BitsPerSample, 1)) > 8:
        return _deep_tiff(source, page)
    if isinstance(image, PngImageFile) and not page and ";16" in str(image.tile[0].args):
        source.seek(0)
        return _deep(image, lambda: imagecodecs.png_decode(source.read())), len(frames)
    if isinstance(image, PpmImageFile) and image.tile[0].args == ("RGB", 65535):
        return _deep(image, lambda: _ppm_values(image, source)), 1
    return _shallow(image), len(frames)


def _ppm_values(image: PpmImageFile, file: BinaryIO) -> np.ndarray:
    file.seek(image.tile[0].offset)
    plain = image.tile[0].codec_name == "ppm_plain"
    values = np.array(file.read().split(), "u2") if plain else np.frombuffer(file.read(), ">u2")
    return values[: image.height * image.width * 3].reshape(image.height, image.width, 3)


def _frames(image: Image.Image) -> list[int]:
    """The frames that are pages, beginning with the one that a viewer opens on."""
    if image.format == "MPO":  # The further pictures in a phone's JPEG are previews and depth maps.
        return [0]
    primary, frames = image.tell(), list(range(getattr(image, "n_frames", 1)))
    if image.format != "TIFF":
        return sorted(frames, key=lambda frame: frame != primary)
    pages = []
    for frame in frames:
        image.seek(frame)
        if not image.getexif().get(Tag.NewSubfileType, 0) & NO_PAGE:
            pages.append(frame)
    return pages or frames


def _from_array(values: np.ndarray) -> Image.Image:
    if values.dtype.kind not in "buif" or values.ndim < 2 or values.shape[2:] not in [(), (1,), (2,), (3,), (4,)]:
        raise Unusable(
            f"expected numbers as (height, width) or (height, width, 1 to 4), not {values.dtype} {values.shape}"
        )
    _check_size(*values.shape[1::-1])
    return eight_bit(values)


def _shallow(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip its deep greys."""
    return _deep(image, lambda: np.asarray(image)) if image.mode[0] in "IF" else image


def _deep(image: Image.Image, values: Callable[[], np.ndarray]) -> Image.Image:
    """The decoded `values` in eight bits, with the tags of `image`."""
    with ONE_HUGE_PICTURE:
        picture = eight_bit(values())
        with suppress(Exception):
            picture.getexif().update(image.getexif())
    return picture


def _deep_tiff(file: BinaryIO, number: int) -> tuple[Image.Image, int]:
    """A page of a TIFF with any kind of number, in eight bits with its tags, and the page count."""
    try:
        tiff = tifffile.TiffFile(file, name="picture", offset=0, is_lsm=False, is_scanimage=False)
    except tifffile.TiffFileError:
        cause = "or not an image in a known format" if file.seek(0, os.SEEK_END) else "as the file is empty"
        raise Unusable(f"damaged, {cause}") from None
    with tiff, ONE_HUGE_PICTURE:
        frames = [frame.aspage() for frame in tiff.pages]
        pages = [frame for frame in frames if not frame.subfiletype & NO_PAGE] or frames
        page = pages[number]
        _check_size(page.imagewidth, page.imagelength * page.imagedepth * max(page.samplesperpixel // 4, 1))
        kind = getattr(page.photometric, "name", page.photometric)
        if kind not in TIFF_COLOURS:
            raise Unusable(f"a TIFF whose colours are of the kind {kind} cannot be read at this depth: save it as RGB")
        planes, _, height, width, samples = page.shaped
        values = np.moveaxis(page.asarray(squeeze=False)[:, 0], 0, -1).reshape(height, width, planes * samples)
        if page.bitspersample < 8:
            values = (values * (255 / (2**page.bitspersample - 1))).round().astype(np.uint8)
        mode, extra = TIFF_COLOURS[kind], (*page.extrasamples, 0)[0]
        mode += TIFF_ALPHAS.get(extra, "") if mode != "CMYK" else ""
        picture = eight_bit(values[..., : len(mode)], mode, negative=kind == "MINISWHITE")
        for tag in Tag.Orientation, Tag.XResolution, Tag.YResolution:
            if value := page.tags.valueof(int(tag)):
                picture.getexif()[tag] = IFDRational(*value[:2]) if isinstance(value, tuple) else value
    picture.format = "TIFF"
    return picture, len(pages)


def _tag(image: Image.Image, tag: int) -> float:
    """A tag's number. If it is missing or damaged, a viewer shows the picture as it is stored, which 1 stands for."""
    with suppress(Exception):
        return float(image.getexif()[tag])
    return 1


def _oblong(image: Image.Image) -> float:
    """How many times as high as wide the pixels are, when upright. Viewers heed this in a TIFF, as faxes need it."""
    if image.format != "TIFF":
        return 1
    across, down = _tag(image, Tag.XResolution), _tag(image, Tag.YResolution)
    if not 1.1 * min(across, down) < max(across, down) < MOST_OBLONG * min(across, down):
        return 1
    return down / across if _tag(image, Tag.Orientation) > 4 else across / down


def _upright(image: Image.Image, longest: int) -> Image.Image:
    """A copy in L, RGB or RGBA, within `longest`. Shrinking in strips spares a second one at full size."""
    oblong = _oblong(image)
    image.load()  # Here Pillow turns a TIFF, and drops its orientation.
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    image = image.convert("LA") if image.mode == "La" else image
    factor = math.ceil(max(image.size) / longest)
    if factor == 1:
        picture = image.convert(mode)
    else:
        picture = Image.new(mode, (math.ceil(image.width / factor), math.ceil(image.height / factor)))
        for top in range(0, picture.height, 256):
            strip = image.crop((0, top * factor, image.width, min((top + 256) * factor, image.height)))
            picture.paste(strip.convert(mode).reduce(factor), (0, top))
    if (orientation := _tag(image, Tag.Orientation)) in TURNS:
        picture = picture.transpose(TURNS[int(orientation)])
    if oblong == 1:
        return picture
    size = np.multiply(picture.size, (max(1 / oblong, 1), max(oblong, 1)))
    width, height = np.ceil(size / math.ceil(size.max() / longest)).astype(int).tolist()
    _check_size(width, height)
    return picture.resize((width, height), Image.Resampling.BILINEAR)
