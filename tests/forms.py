"""Symbols saved as people save them. Each form takes 28×28 ink (0..255, as in MNIST), a path without its suffix and a
random generator, and writes one file."""

import numpy as np
import pillow_heif
from PIL import Image, ImageChops, ImageFilter
from scipy import ndimage
from skimage.morphology import skeletonize

pillow_heif.register_heif_opener()
WHITE, BLACK, BLUE = (255, 255, 255), (0, 0, 0), (30, 50, 150)


def enlarged(ink, side=112):
    return Image.fromarray(ink).resize((side, side), Image.Resampling.BICUBIC)


def painted(mask, colour=BLACK, ground=WHITE):
    return Image.composite(Image.new("RGB", mask.size, colour), Image.new("RGB", mask.size, ground), mask)


def transparent(ink, colour):
    """Every pixel has the ink's colour, so the drawing is in the alpha channel alone."""
    return Image.merge("RGBA", [*Image.new("RGB", (112, 112), colour).split(), enlarged(ink)])


def pen_line(ink, side, width):
    """The strokes' centre lines, drawn again with a pen `width` pixels wide."""
    line = skeletonize(ndimage.gaussian_filter(np.asarray(enlarged(ink, 224)), 2) > 100)
    distance = Image.fromarray(ndimage.distance_transform_edt(~line).astype(np.float32) * side / 224)
    distance = np.asarray(distance.resize((side, side), Image.Resampling.BILINEAR))
    return Image.fromarray((255 * (width / 2 + 0.75 - distance).clip(0, 1)).astype(np.uint8))


def placed(mask, size, rng):
    canvas = Image.new("L", size)
    canvas.paste(mask, tuple(int(rng.uniform(0.15, 0.95) * (size[i] - mask.size[i])) for i in (0, 1)))
    return canvas


def photo(mask, size, rng, desk=False):
    """Pen on mottled paper with specks of dirt, under a lamp to one side and the phone's shadow; blurred and noisy."""

    def field(values):
        return np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))

    y, x = np.mgrid[-1:1:300j, -1:1:300j]
    lamp, edge = rng.uniform(0, 2 * np.pi, 2)
    light = 0.8 + 0.15 * (x * np.cos(lamp) + y * np.sin(lamp)) - 0.08 * (x**2 + y**2)
    across = x * np.cos(edge) + y * np.sin(edge) + 0.1 * np.sin(4 * x) - rng.uniform(-0.5, 0.5)
    light *= 1 - rng.uniform(0.2, 0.45) * (1 + np.tanh(across / rng.uniform(0.03, 0.15))) / 2
    if desk:
        light *= np.where(x + 0.04 * y < -0.88, 0.3, 1)
    shade = field(light * (1 + 0.012 * rng.standard_normal(light.shape)))
    shade = shade * (1 + 0.025 * rng.standard_normal(shade.shape, np.float32))
    pressure = Image.fromarray(rng.integers(170, 256, (6, 6), np.uint8)).resize(mask.size, Image.Resampling.BICUBIC)
    mask = Image.composite(pressure, Image.new("L", mask.size), mask.filter(ImageFilter.GaussianBlur(size[0] / 3000)))
    page = placed(mask, size, rng)
    for left, top in (rng.uniform(size=(4, 2)) * size).astype(int):
        page.paste(110, (left, top, left + size[0] // 700, top + size[0] // 700))
    colours = np.asarray(painted(page, BLUE, (235, 225, 205)))
    return Image.fromarray((colours * shade[..., None]).clip(0, 255).astype(np.uint8))


def from_phone(picture, rng):
    """The picture as the sensor held it, and the EXIF tag that turns it upright."""
    tag, turn = [(3, Image.Transpose.ROTATE_180), (6, Image.Transpose.ROTATE_90), (8, Image.Transpose.ROTATE_270)][
        rng.integers(3)
    ]
    exif = Image.Exif()
    exif[0x0112] = tag
    return picture.transpose(turn), {"exif": exif.tobytes(), "quality": 85}


def form(suffix, make, **options):
    def write(ink, stem, rng):
        made = make(ink, rng)
        picture, more = made if isinstance(made, tuple) else (made, {})
        path = stem.with_name(stem.name + suffix)
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, **options, **more)
        return path

    return write


def scan(ink, rng=None):
    return painted(enlarged(ink))


def deep(ink, top):
    return Image.fromarray((top * (0.9 - 0.8 * np.asarray(enlarged(ink)) / 255)).astype(np.uint16))


def cropped(ink, rng):
    return scan(ink).crop(enlarged(ink).point(lambda level: level > 60).getbbox())


def any_shape(ink, rng):
    side = int(rng.integers(28, 300))
    return painted(placed(enlarged(ink, side), tuple((side * rng.uniform(1, 3, 2)).astype(int)), rng))


def on_card(ink, rng):
    picture = Image.new("RGBA", (128, 128))
    picture.paste(scan(ink), (8, 8))
    return picture


def phone_photo(size, pen=None, desk=False):
    def make(ink, rng):
        side = int(rng.uniform(0.07, 0.2) * size[0])
        return from_phone(photo(pen_line(ink, side, pen) if pen else enlarged(ink, side), size, rng, desk), rng)

    return form(".JPG", make)


def on_desk(ink, rng):
    sheet = photo(pen_line(ink, 200, 4), (700, 560), rng).convert("RGBA").rotate(rng.uniform(-15, 15), expand=True)
    wood = rng.normal(1, 0.1, (900, 1, 1)) * rng.normal(1, 0.03, (900, 1200, 1)) * (70, 45, 30)
    picture = Image.fromarray(wood.astype(np.uint8))
    picture.paste(sheet, (150, 80), sheet)
    return picture


def ruled(colour, squared=False):
    """A photo of paper with lines that are tilted, converge a little and sag."""

    def make(ink, rng):
        side = int(rng.uniform(110, 230))
        y, x = np.mgrid[-350:350, -450:450].astype(np.float32)
        tilt, gap, sag = rng.uniform(-0.15, 0.15), side * rng.uniform(0.4, 1), rng.uniform(-2, 2)
        lines = np.zeros_like(x)
        for down, across in [(y + tilt * x, x), (x - tilt * y, y)][: 1 + squared]:
            height = down * (1 + across / 20_000) + sag * (across / 450) ** 2
            lines = np.maximum(lines, (1.5 - abs(height % gap - gap / 2)).clip(0, 1))
        ruling = painted(Image.fromarray((255 * lines).astype(np.uint8)), colour)
        return ImageChops.multiply(photo(pen_line(ink, side, 4), (900, 700), rng), ruling)

    return form(".jpg", make)


def out_of_focus(ink, rng):
    grey = np.asarray(painted(placed(enlarged(ink, 300), (640, 480), rng), (90, 90, 90)).convert("L"))
    noisy = grey * np.linspace(0.5, 0.95, 640) + rng.normal(0, 8, grey.shape)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


FORMS = {
    "clean scan": form(".png", lambda ink, rng: scan(ink).convert("L")),
    "light on dark": form(".png", lambda ink, rng: enlarged(ink)),
    "28 pixels": form(".png", lambda ink, rng: Image.fromarray(255 - ink)),
    "blue ink": form(".png", lambda ink, rng: painted(enlarged(ink), BLUE)),
    "yellow ink": form(".png", lambda ink, rng: painted(enlarged(ink), (255, 240, 60))),
    "red on equally bright green": form(".png", lambda ink, rng: painted(enlarged(ink), (255, 0, 0), (0, 130, 0))),
    "black on transparent": form(".png", lambda ink, rng: transparent(ink, BLACK)),
    "white on transparent": form(".png", lambda ink, rng: transparent(ink, WHITE)),
    "transparent margins": form(".png", on_card),
    "transparent GIF": form(".gif", lambda ink, rng: enlarged(ink).point(lambda v: v > 127), transparency=0),
    "16-bit PNG": form(".png", lambda ink, rng: deep(ink, 65535)),
    "12 of 16 bits TIFF": form(".tif", lambda ink, rng: deep(ink, 4095)),
    "1-bit": form(".tiff", lambda ink, rng: scan(ink).convert("1", dither=Image.Dither.NONE), compression="group4"),
    "1-bit dithered": form(".png", lambda ink, rng: scan(ink).convert("1")),
    "palette": form(".png", lambda ink, rng: painted(enlarged(ink), BLUE).quantize(16)),
    "CMYK JPEG": form(".jpg", lambda ink, rng: scan(ink).convert("CMYK")),
    "CMYK TIFF": form(".TIF", lambda ink, rng: scan(ink).convert("CMYK")),
    "JPEG": form(".jpeg", scan, quality=40),
    "GIF": form(".gif", scan),
    "BMP": form(".BMP", scan),
    "WebP": form(".webp", scan),
    "HEIC": form(".HEIC", lambda ink, rng: from_phone(scan(ink), rng), enc_params={"preset": "ultrafast"}),
    "spaces and accents": form(" é 字 (copy).PNG", scan),
    "tight crop": form(".png", cropped),
    "mixed sizes and shapes": form(".png", any_shape),
    "thin pen": form(".png", lambda ink, rng: painted(placed(pen_line(ink, 700, 3), (1200, 900), rng))),
    "photo": phone_photo((1200, 1600)),
    "photo, thin pen": phone_photo((1200, 1600), pen=3),
    "photo with the desk's edge": phone_photo((1200, 1600), pen=5, desk=True),
    "whole sheet on a desk": form(".jpg", on_desk),
    "ruled paper": ruled((170, 200, 235)),
    "squared paper": ruled((180, 180, 180), squared=True),
    "out of focus and noisy": form(".jpg", out_of_focus),
}
