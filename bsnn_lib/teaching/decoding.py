"""Decoding users' pictures as a viewer would."""

import math
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError

from bsnn_lib.datasets.arrays import LARGEST_IMAGE, SMALLEST_SIDE

pillow_heif.register_heif_opener()
# Blocks of this size go back to the system when they are freed. With smaller ones, each thread would keep its peak.
Image.core.set_block_size(64 * 2**20)

# Pillow knows more formats, but hands some of them to other programs.
FORMATS = ("PNG", "JPEG", "TIFF", "GIF", "BMP", "WEBP", "HEIF", "AVIF", "PPM")
SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}
LONGEST_SIDE = 2048  # Larger pictures are shrunk as they are decoded.
HUGE = 16_000_000  # pixels
ONE_HUGE_PICTURE = threading.Lock()  # Each takes up to a gigabyte while it is decoded.
TOO_LARGE = f"past the limit of {LARGEST_IMAGE // 10**6} megapixels"
# By EXIF orientation. Pillow's `exif_transpose` also rewrites the other tags, and fails on odd ones.
TURNS = dict(zip((2, 4, 8, 3, 6, 5, 7), Image.Transpose, strict=True))

Source = Path | Image.Image | np.ndarray | BinaryIO


class Unusable(ValueError):
    """A picture that cannot be read, with the cause in users' words."""


def decoded(source: Source) -> Image.Image:
    """The first picture, upright and opaque, in 8-bit L or RGB. Its `info["pages"]` counts the file's pictures."""
    try:
        with ExitStack() as stack:
            # Given a path, Pillow would map a TIFF into memory, and scramble one that is stored on its side.
            opened = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
            image, pages = _first_page(opened)
            _check_size(*image.size)
            if image is not source:
                image.draft(None, (LONGEST_SIDE // 2,) * 2)
            if image.width * image.height > HUGE:
                stack.enter_context(ONE_HUGE_PICTURE)
            picture = _upright(image)
            del image
    except Unusable:
        raise
    except Image.DecompressionBombError:
        raise Unusable(TOO_LARGE) from None
    except Exception as error:  # Each decoder has its own kinds.
        cause = getattr(error, "strerror", None) or f"damaged or truncated ({' '.join(str(error).split())})"
        raise Unusable(cause) from None
    picture = _eight_bit(picture) if picture.mode == "F" else _opaque(picture) if picture.mode == "RGBA" else picture
    picture.info = {"pages": pages}
    return picture


def _check_size(width: int, height: int) -> None:
    if width * height > LARGEST_IMAGE:
        raise Unusable(f"{width}×{height} pixels is {TOO_LARGE}")
    # A tightly cropped minus sign is only a pixel or two high.
    if min(width, height) < 1 or max(width, height) < SMALLEST_SIDE:
        raise Unusable(f"{width}×{height} pixels is too small: the least is {SMALLEST_SIDE} along the longer side")


def _first_page(source: Image.Image | np.ndarray | BinaryIO) -> tuple[Image.Image, int]:
    if isinstance(source, Image.Image | np.ndarray):
        return source if isinstance(source, Image.Image) else _from_array(source), 1
    try:
        image = Image.open(source, formats=[name for name in FORMATS if name in Image.OPEN])
    except UnidentifiedImageError:
        # Pillow lacks some of TIFF's kinds of number, such as 16-bit floats.
        with suppress(tifffile.TiffFileError), tifffile.TiffFile(source, name="picture", offset=0) as tiff:
            page = tiff.pages.first
            _check_size(page.imagewidth, page.imagelength * page.imagedepth * max(page.samplesperpixel // 4, 1))
            with ONE_HUGE_PICTURE:
                values = page.asarray()
                return _from_array(np.moveaxis(values, 0, -1) if page.axes == "SYX" else values), len(tiff.pages)
        raise Unusable("damaged, or not an image in a known format") from None
    # The further pictures in a phone's JPEG are previews and depth maps.
    pages = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    image.seek(0)
    return image, pages


def _from_array(values: np.ndarray) -> Image.Image:
    """Bytes are taken as they are. Other numbers have no agreed range, so they are stretched."""
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.dtype.kind not in "buif" or values.ndim < 2 or values.shape[2:] not in [(), (3,), (4,)]:
        raise Unusable(
            f"expected numbers as (height, width) or (height, width, 3 or 4), not {values.dtype} {values.shape}"
        )
    _check_size(*values.shape[1::-1])
    return Image.fromarray(values) if values.dtype == np.uint8 and values.max() > 1 else _eight_bit(values)


def _upright(image: Image.Image) -> Image.Image:
    """A copy in L, RGB, RGBA or F, within LONGEST_SIDE. Shrinking in strips spares a second one at full size."""
    image.load()
    grey = image.mode in ("1", "L")
    mode = "F" if image.mode[0] in "IF" else "RGBA" if image.has_transparency_data else "L" if grey else "RGB"
    factor = math.ceil(max(image.size) / LONGEST_SIDE)
    if factor == 1:
        picture = image.convert(mode)
    else:
        picture = Image.new(mode, (math.ceil(image.width / factor), math.ceil(image.height / factor)))
        for top in range(0, picture.height, 256):
            strip = image.crop((0, top * factor, image.width, min((top + 256) * factor, image.height)))
            picture.paste(strip.convert(mode).reduce(factor), (0, top))
    with suppress(Exception):  # No orientation, or damaged metadata: a viewer shows the picture as it is stored.
        return picture.transpose(TURNS[image.getexif()[ExifTags.Base.Orientation]])
    return picture


def _eight_bit(deep: Image.Image | np.ndarray) -> Image.Image:
    """Deep tones, stretched over 0..255. Pillow would clip them, and cameras seldom use the whole range."""
    values = np.array(deep, dtype=np.float32)
    if not np.isfinite(values).all():
        raise Unusable("holds NaN or infinity")
    values -= values.min()
    values *= 255 / (values.max() or 1)
    return Image.fromarray(values.round(out=values).astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    """An RGBA picture on a ground that its drawing stands out from."""
    alpha = image.getchannel("A")
    most = np.asarray(alpha).max()
    tones = np.cumsum(image.convert("L").histogram(alpha.point(lambda level: 255 * (level >= 0.9 * most))))
    darkest, usual, lightest = np.searchsorted(tones, tones[-1] * np.array([0.001, 0.5, 0.999]))
    if tones[-1] > image.width * image.height / 2 and lightest - darkest > 64:
        ground = int(usual)  # The drawing has its own paper, and only the margins are transparent.
    else:
        ground = 0 if darkest > 127 else 255
    picture = Image.new("RGB", image.size, (ground,) * 3)
    picture.paste(image, mask=alpha)
    return picture if most else Image.new("RGB", image.size)
