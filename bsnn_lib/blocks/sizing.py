"""The canvas of the models that have no retina of a fixed size."""

from torch import Tensor

from bsnn_lib.blocks.canvas import on_canvas

SMALLEST, LARGEST = 28, 48


def at_training_size(images: Tensor, training_shape: list[int]) -> Tensor:
    """The images on a square as large as the training images, within the range that digit-sized filters suit."""
    return on_canvas(images, min(max(*training_shape, SMALLEST), LARGEST))
