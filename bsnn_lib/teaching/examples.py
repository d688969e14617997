"""A folder such as a user might have, for notebook 13 to learn from when it is given none."""

from pathlib import Path

import numpy as np
from PIL import Image

from bsnn_lib.datasets.symbols import typeset

SYMBOLS = "αβλπΩ&$=%§≠∞"


def write_examples(folder: Path, seed: int) -> None:
    """A dozen typeset and distorted symbols, five times each, and each time saved in another way."""
    rng = np.random.default_rng(seed)
    for index, (ink, label) in enumerate(zip(*typeset(SYMBOLS, 5, seed), strict=True)):
        mask = Image.fromarray((255 * ink).astype(np.uint8)).resize((144, 144), Image.Resampling.BICUBIC)
        place = folder / SYMBOLS[label]
        place.mkdir(parents=True, exist_ok=True)
        match index // len(SYMBOLS):
            case 0:
                _photo(mask, rng).save(place / "1 photo.JPG")
            case 1:
                mask.point(lambda level: 255 * (level < 110), "1").save(place / "2 scan.tif")
            case 2:
                _written(mask, "white", "darkgreen").save(place / "3 blackboard.webp")
            case 3:
                Image.merge("RGBA", [*Image.new("RGB", mask.size, "red").split(), mask]).save(place / "4 tablet.png")
            case 4:
                _written(mask, "black", "white").resize((40, 40)).save(place / "5 icon.gif")


def _written(mask: Image.Image, ink: str, paper: str) -> Image.Image:
    return Image.composite(Image.new("RGB", mask.size, ink), Image.new("RGB", mask.size, paper), mask)


def _photo(mask: Image.Image, rng: np.random.Generator) -> Image.Image:
    """The symbol somewhere on a grainy, unevenly lit page."""
    page = Image.new("L", (640, 480))
    page.paste(mask, (int(rng.integers(30, 460)), int(rng.integers(30, 300))))
    light = np.linspace(0.5, 0.95, 640) + rng.normal(0, 0.02, (480, 640))
    return Image.fromarray((_written(page, "navy", "oldlace") * light.clip(0, 1)[..., None]).astype(np.uint8))
