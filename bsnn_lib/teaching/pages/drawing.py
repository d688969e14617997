"""A page with its symbols' boxes and labels drawn on it."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from bsnn_lib.teaching.explanation import FONTS

SURE, DOUBTFUL = "#0072b2", "#d55e00"
USUAL_SIZE, MOST_PIXELS = 44, 30_000_000  # The page is scaled so that its symbols have about this size.


def marked(picture: Image.Image, boxes: np.ndarray, labels: Sequence[str], doubtful: Sequence[bool]) -> Image.Image:
    """Each label stands above its box. Doubtful symbols are orange, with a thick frame."""
    size = np.median((boxes[:, 2:] - boxes[:, :2]).max(1)) if len(boxes) else USUAL_SIZE
    scale = min(USUAL_SIZE / size, (MOST_PIXELS / picture.width / picture.height) ** 0.5)
    page = picture.resize([max(1, round(side * scale)) for side in picture.size], Image.Resampling.BILINEAR)
    page = page.point(lambda tone: 80 + tone * 175 // 255).convert("RGB")
    pen = ImageDraw.Draw(page)
    for box, label, doubt in zip((boxes * scale).tolist(), labels, doubtful, strict=True):
        colour = DOUBTFUL if doubt else SURE
        pen.rectangle(box, outline=colour, width=3 if doubt else 1)
        if label := " ".join(label.encode(errors="backslashreplace").decode().split())[:24]:
            font = _font(label, max(9, round(USUAL_SIZE * min(0.5, 2.4 / len(label)))))
            place = (box[0] + box[2]) / 2, max(box[1] - 3, font.size)
            pen.text(place, label, colour, font, "ms", stroke_width=2, stroke_fill="white")
    return page


@cache
def _font(label: str, size: int) -> ImageFont.FreeTypeFont:
    """The installed font that has most of the label's characters."""
    files = [font_manager.findfont(name) for name in FONTS if name in font_manager.get_font_names()]
    known = [sum(font_manager.get_font(file).get_char_index(ord(letter)) > 0 for letter in label) for file in files]
    return ImageFont.truetype(files[int(np.argmax(known))], size)
