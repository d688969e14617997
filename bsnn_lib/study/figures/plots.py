"""One theme, one style for each model, pictures of images, and `show`, which writes and displays any figure."""

import textwrap
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any
from unicodedata import east_asian_width

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
from IPython.display import Image, display
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.image import AxesImage

from bsnn_lib.atomic import write
from bsnn_lib.study.protocol import Study
from bsnn_lib.teaching.explanation import FONTS

COLUMN, PAGE = 3.5, 7.0  # inches: one column of a journal, and two. Figures are drawn at their printed size.
THEME = {
    "figure.constrained_layout.use": True,
    "figure.figsize": (COLUMN, 2.5),
    "font.family": [font for font in FONTS if font in get_font_names()],
    "pdf.fonttype": 42,  # TrueType, as publishers ask
    "figure.titlesize": 9,
    **dict.fromkeys(["font.size", "axes.titlesize", "axes.labelsize", "figure.labelsize"], 8),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize", "legend.title_fontsize"], 7),
    **dict.fromkeys(["xtick.major.size", "ytick.major.size", "xtick.major.pad", "ytick.major.pad"], 2),
}
sns.set_theme("paper", "whitegrid", "colorblind", rc=THEME)
BLUE, ORANGE, GREEN, RED, PURPLE, _, _, GREY, _, SKY = sns.color_palette("colorblind")
# That palette's yellow and pink are faint on white, and its brown is close to its orange.
INDIGO, WINE, BROWN = "#332288", "#882255", "#6b4423"
# (colour, marker, line style). Relatives share a colour, and differ in both of the others.
STYLES: dict[str, tuple[Any, str, str]] = {
    "BSNN": (BLUE, "o", "-"),
    "BSNN Integrated": (BLUE, "o", "-"),
    "BSNN after Re-selection": (BLUE, "x", ":"),
    "BSNNPlus": (RED, "D", "-"),
    "One Layer CDBN": (BROWN, "v", "--"),
    "Two Layer CDBN": (BROWN, "^", "-"),
    "Smoothed CDBN": (BROWN, "s", ":"),
    "Semantic Features": (ORANGE, "s", "-"),
    "Random episodic features": (GREY, "o", "--"),
    "BSNN (16 PNeurons)": (SKY, "v", "--"),
    "BSNN (64 PNeurons)": (SKY, "^", "-"),
    "BSNN (RNeurons)": (WINE, "P", "-."),
    "HMAX 1999": (PURPLE, "v", "--"),
    "HMAX 2007": (PURPLE, "^", "-"),
    "Neocognitron (classic)": (GREEN, "v", "--"),
    "Neocognitron (modern)": (GREEN, "^", "-"),
    "Pixel nearest neighbour": (GREY, "x", ":"),
    "Pixel SVM": (GREY, "v", "--"),
    "HOG SVM": (GREY, "^", "-"),
    "Scattering SVM": (INDIGO, "v", "--"),
    "Scattering, our pipeline": (INDIGO, "^", "-"),
    "CNN": ("black", "s", "-"),
}


def show(study: Study, figure: Figure, name: str, alt: str) -> None:
    """Write figures/NAME.png, and NAME.pdf without the `suptitle` and profile. Display the PNG, described by `alt`."""
    png, pdf = BytesIO(), BytesIO()
    stamp = figure.text(1, -0.01, study.label, ha="right", va="top", size=7, color="dimgrey")
    figure.savefig(png, format="png", dpi=180, bbox_inches="tight")
    stamp.remove()
    figure.suptitle("")
    figure.savefig(pdf, format="pdf", dpi=300, bbox_inches="tight", pad_inches=0.02, metadata={"CreationDate": None})
    plt.close(figure)
    write(study.folder / "figures" / f"{name}.png", png.getvalue())
    write(study.folder / "figures" / f"{name}.pdf", pdf.getvalue())
    display(Image(png.getvalue(), alt=alt, width=round(130 * figure.get_figwidth())), metadata={"figure": name})


def picture(axes: Axes, image: Any, title: str = "", limit: float | None = None) -> AxesImage:
    """One image. Activity is dark on white; signed values are red above zero and blue below."""
    pixels = np.asarray(image, dtype=float)
    limit, signed = limit or np.abs(pixels).max() or 1, pixels.min() < 0
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, size=7, pad=3, parse_math=False)
    colours = "RdBu_r" if signed else "gray_r"
    return axes.imshow(pixels, colours, vmin=-limit if signed else 0, vmax=limit, interpolation="none")


def wrapped(text: object, inches: float) -> str:
    """`text` in lines about this wide at 7 points. Chinese, Japanese and Korean characters are twice as wide."""
    wide = any(east_asian_width(character) in "WF" for character in str(text))
    width = max(3, int(inches * (9 if wide else 16)))
    return "\n".join(textwrap.fill(line, width) for line in str(text).splitlines())


def gallery(
    rows: Mapping[str, Any], title: str, columns: Sequence[object] = (), size: float = 0.6, limit: float | None = None
) -> Figure:
    """Labelled rows of images, each on its own scale unless given a `limit`. `columns` head the first row.

    An image is `size` inches wide, or less if the rows would not fit a page.
    """
    count = max(map(len, rows.values()))
    size = min(size, (PAGE - 1.1) / count)
    labels, headings = [wrapped(label, 1) for label in rows], [wrapped(heading, size) for heading in columns]
    width, line = size * count + 1.1, 0.125  # inches
    heading_lines = max((len(heading.splitlines()) for heading in headings), default=0)
    heights = [max(size, line * len(label.splitlines()) + 0.05) for label in labels]
    figure = plt.figure(figsize=(width, sum(heights) + line * heading_lines + 0.3))
    figure.set_layout_engine("none")  # The grid is regular, and a layout engine takes seconds over a hundred panels.
    top = sum(heights)
    to_figure = np.tile(figure.get_size_inches(), 2)
    for label, images, height in zip(labels, rows.values(), heights, strict=True):
        middle, top = top - height / 2, top - height
        figure.text(1.05 / width, middle / to_figure[1], label, ha="right", va="center", size=7, parse_math=False)
        for place, image in enumerate(images):
            box = (1.1 + size * place, middle - 0.46 * size, 0.92 * size, 0.92 * size)
            heading = headings.pop(0) if headings else ""
            picture(figure.add_axes(tuple(box / to_figure)), image, heading, limit)
        headings = []
    figure.suptitle(wrapped(title, 0.95 * width), y=1 - 0.2 / figure.get_figheight(), va="bottom", parse_math=False)
    return figure
