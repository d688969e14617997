"""The record of one picture's symbol: what the reader makes of a file, and every model takes."""

import numpy as np

# Users store records and models, so these two numbers are part of both formats.
SIDE = 32
SPREAD = 6.5  # The ink's standard deviation along its longer axis, in pixels.

SYMBOL = np.dtype(
    [
        ("ink", np.uint8, (SIDE, SIDE)),  # light on black, centred, and scaled to SPREAD
        ("picture", np.int8, (SIDE, SIDE)),  # the greys at the same place: the ground is 0, and the ink's tone positive
        ("whole", np.int8, (SIDE, SIDE)),  # likewise, but centred and scaled by all the marks that the file shows
        ("place", np.float32, (2,)),  # the ink's x and y from the picture's centre, as shares of its width and height
        ("size", np.float32),  # the ink's spread, as a share of the picture's longer side; 0 for a symbol of a page
        ("size_on_page", np.float32),  # the spread as a share of the size of its page's writing; 0 for a file
        ("colour", np.float32, (3,)),  # the ink's red, green and blue less the ground's, from -1 to 1
        ("blank", np.bool_),  # whether the reader found no ink
    ]
)


def is_records(images: object) -> bool:
    return getattr(getattr(images, "dtype", None), "names", None) is not None


def pixels_of(images: np.ndarray) -> np.ndarray:
    """(n, h, w): the ink of records, or plain images as they are."""
    return images["ink"] if is_records(images) else images
