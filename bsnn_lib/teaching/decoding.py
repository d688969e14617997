"""Users' own image files: finding them, decoding them as a viewer would, and labelling them by their folders."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageOps, UnidentifiedImageError

from bsnn_lib.datasets.arrays import LARGEST_IMAGE, SMALLEST_SIDE

pillow_heif.register_heif_opener()

# Pillow knows more formats, but hands some of them to other programs.
FORMATS = ("PNG", "JPEG", "TIFF", "GIF", "BMP", "WEBP", "HEIF", "AVIF", "PPM")
SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}
# A JPEG is decoded at a half, a quarter or an eighth of its size, if that leaves this many pixels a side.
ENOUGH = 1400


def image_files(path: Path) -> list[Path]:
    """The file itself, or the images at any depth in a folder, by name."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file or folder")
    files = list(_walk(path, set())) if path.is_dir() else [path]
    if not files:
        raise ValueError(f"{path}: the folder holds no image files")
    return files


def _entries(folder: Path) -> list[Path]:
    """A folder's subfolders and image files, less what operating systems leave there."""
    return [
        entry
        for entry in sorted(folder.iterdir())
        if (entry.is_dir() or entry.suffix.lower() in SUFFIXES)
        # Dots alone, as in "...", may well be the name of a symbol.
        and not (entry.name.startswith(".") and entry.name.strip("."))
        and entry.name not in ("__MACOSX", "@eaDir")
    ]


def _walk(path: Path, above: set[Path]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif path.resolve() not in above:  # A link may lead back up.
        for entry in _entries(path):
            yield from _walk(entry, above | {path.resolve()})


def labelled_files(path: Path) -> list[tuple[Path, str]]:
    """The files that `read_images(path)` reads, in its order, each with its label."""
    entries = _entries(path) if path.is_dir() else []
    classes = [entry for entry in entries if entry.is_dir()]
    if not classes:
        return [(file, _label(file.parent)) for file in image_files(path)]
    if loose := [entry for entry in entries if not entry.is_dir()]:
        raise ValueError(f"{loose[0]}: lies beside the class folders: move it into one, or out of {path}")
    return [(file, _label(folder)) for folder in classes for file in image_files(folder)]


def _label(folder: Path) -> str:
    # macOS stores é as e and an accent, which would be another class than the é of other systems.
    return unicodedata.normalize("NFC", Path(os.path.abspath(folder)).name)  # noqa: PTH100 (a link keeps its name)


def decoded(file: Path) -> Image.Image:
    """A file's picture, upright and opaque, in 8-bit RGB."""
    too_large = f"past the limit of {LARGEST_IMAGE // 10**6} megapixels"
    try:
        with Image.open(file, formats=[name for name in FORMATS if name in Image.OPEN]) as image:
            width, height = image.size
            if width * height <= LARGEST_IMAGE:
                image.draft(None, (ENOUGH, ENOUGH))
                ImageOps.exif_transpose(image, in_place=True)
    except Image.DecompressionBombError:
        raise ValueError(too_large) from None
    except UnidentifiedImageError:
        raise ValueError("damaged, or not an image in a known format") from None
    except Exception as error:  # Each decoder has its own kinds.
        cause = getattr(error, "strerror", None) or f"damaged or truncated ({' '.join(str(error).split())})"
        raise ValueError(cause) from None
    if width * height > LARGEST_IMAGE:
        raise ValueError(f"{width}×{height} pixels is {too_large}")
    if min(width, height) < SMALLEST_SIDE:
        raise ValueError(f"{width}×{height} pixels is too small: the least is {SMALLEST_SIDE} a side")
    if image.mode[0] in "IF":
        return _eight_bit(image).convert("RGB")
    return _opaque(image.convert("RGBA")) if image.has_transparency_data else image.convert("RGB")


def _eight_bit(image: Image.Image) -> Image.Image:
    """Deep grey, stretched over 0..255. Pillow would clip it, and cameras seldom use the whole range."""
    values = np.array(image, dtype=np.float32)
    if not np.isfinite(values).all():
        raise ValueError("holds NaN or infinity")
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
