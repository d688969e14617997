"""One picture of how a folder's files were read."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont, ImageOps

from bsnn_lib.atomic import replacing
from bsnn_lib.progress import progress
from bsnn_lib.teaching.explanation import FONTS
from bsnn_lib.teaching.files.decoding import Unusable, decoded
from bsnn_lib.teaching.reading import Reading

SIDE, WIDTH, HEIGHT = 80, 176, 120  # of a thumbnail, and of a file's place on the sheet
COLUMNS, MOST = 8, 800


def write_contact_sheet(path: Path, files: Sequence[Path], labels: Sequence[str], readings: Sequence[Reading]) -> None:
    """Each file beside its symbol, with the unusable ones first. Of very many files, an even sample."""
    unusable = [i for i, reading in enumerate(readings) if reading.symbol is None][:MOST]
    usable = [i for i, reading in enumerate(readings) if reading.symbol is not None]
    shown = unusable + usable[:: len(usable) // (MOST + 1) + 1]
    sheet = Image.new("RGB", (COLUMNS * WIDTH, math.ceil(len(shown) / COLUMNS) * HEIGHT), "gainsboro")
    installed = [font_manager.findfont(name) for name in FONTS if name in font_manager.get_font_names()]
    fonts = {ImageFont.truetype(file, 11): set(font_manager.get_font(file).get_charmap()) for file in installed}
    for place, i in enumerate(progress(shown, "contact sheet")):
        tile, symbol = Image.new("RGB", (WIDTH - 8, HEIGHT - 4), "gainsboro"), readings[i].symbol
        caption = f"{labels[i]}\n{files[i].name}".encode(errors="backslashreplace").decode()
        pen, font = ImageDraw.Draw(tile), max(fonts, key=lambda font: len(fonts[font] & set(map(ord, caption))))
        with suppress(Unusable):
            picture = decoded(files[i])
            picture = picture.resize([max(1, side * SIDE // max(picture.size)) for side in picture.size])
            tile.paste(picture)
        if symbol is None:
            pen.text((SIDE + 6, 30), "unusable", "firebrick", font)
        else:
            tile.paste(ImageOps.invert(Image.fromarray(symbol["ink"]).resize((SIDE, SIDE))), (SIDE + 2, 0))
        pen.text((0, SIDE + 2), caption, "black", font)
        sheet.paste(tile, (place % COLUMNS * WIDTH + 6, place // COLUMNS * HEIGHT + 4))
    with replacing(path) as partial:
        sheet.save(partial, "PNG")
