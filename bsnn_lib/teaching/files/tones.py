"""From the numbers that a file stores to the tones that a viewer shows."""

import numpy as np
from PIL import Image

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the number of channels
WHITES = (1, 255, 65535)  # the usual values of white


def eight_bit(values: np.ndarray, mode: str | None = None, negative: bool = False) -> Image.Image:
    """A picture from (height, width) or (height, width, channels) numbers of any kind. If `negative`, 0 is white."""
    values = np.atleast_3d(values)
    mode = mode or MODES[values.shape[2]]
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise FloatingPointError("holds NaN or infinity")
    colours, levels = slice(len(mode.rstrip("Aa"))), np.empty(values.shape, np.uint8)
    visible: np.ndarray | bool = True
    if mode[-1] in "Aa":
        alpha = values[..., -1:]
        _rescale(alpha, 0, float(alpha.max()) or 1, levels[..., -1:])
        visible = alpha > 0 if alpha.max() > 0 else True
    _rescale(values[..., colours], *_black_and_white(values[..., colours], visible), levels[..., colours])
    if negative:
        levels[..., colours] = ~levels[..., colours]
    return Image.frombytes(mode, values.shape[1::-1], levels.tobytes())


def _black_and_white(values: np.ndarray, visible: np.ndarray | bool) -> tuple[float, float]:
    """The usual range that the values fill. Cameras and instruments often fill none, and then it is their own."""
    low = float(values.min(where=visible, initial=values.max()))
    high = float(values.max(where=visible, initial=values.min()))
    white = next((white for white in WHITES if high <= white), high)
    fills = low >= 0 and high > white / 4 and high - low >= white / 16
    return (0, white) if fills or low == high or values.dtype == np.uint8 else (low, high)


def _rescale(values: np.ndarray, black: float, white: float, out: np.ndarray) -> None:
    for top in range(0, len(values), 256):  # in strips, which spares a copy of a huge picture in doubles
        strip = (values[top : top + 256].astype(np.float64) - black) * (255 / (white - black))
        out[top : top + 256] = strip.round().clip(0, 255)


def opaque(image: Image.Image) -> Image.Image:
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
