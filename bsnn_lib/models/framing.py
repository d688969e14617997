"""How the models that have no retina take an image: as it is framed, on a canvas of the training images' size."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from bsnn_lib.datasets.arrays import are_blank, unit_range
from bsnn_lib.imaging.canvas import FAINT, canvas_side, in_frame, ink_frames, on_canvas, stretched
from bsnn_lib.imaging.records import is_records, pixels_of


@dataclass
class Framing:
    """The reader centres and scales a file's ink. Between records and arrays, ink is moved to where it was learnt."""

    side: int  # of the canvas
    frame: Tensor | None  # where the training images' ink usually lies, and its spread; None never moves any
    of_records: bool
    own_shape: list[int] | None = None  # Arrays of this shape are framed as the training images were.
    faint: float = FAINT

    @classmethod
    def fit(cls, images: np.ndarray, device: str) -> Self:
        pixels = pixels_of(images if are_blank(images).all() else images[~are_blank(images)])
        side, some = canvas_side(max(pixels.shape[1:])), unit_range(pixels[:: 1 + pixels.size // 200_000])
        frame = ink_frames(on_canvas(torch.from_numpy(some), side)).median(0).values
        return cls(side, frame.to(device), is_records(images))

    def moves(self, images: np.ndarray) -> bool:
        mixed = is_records(images) != self.of_records
        return mixed and self.frame is not None and list(images.shape[1:]) != self.own_shape

    def framed(self, images: np.ndarray, device: str) -> Tensor:
        """(n, h, w) floats, not yet on the canvas."""
        pixels = stretched(torch.from_numpy(unit_range(images)).to(device), self.faint)
        return in_frame(pixels, self.frame) if self.frame is not None and self.moves(images) else pixels

    def see(self, images: np.ndarray, device: str) -> Tensor:
        """(n, side, side), light on black."""
        return on_canvas(self.framed(images, device), self.side)

    def aligned(self, seen: Tensor) -> Tensor:
        """Seen images, fit to be compared. Before format 3, the reader left each a little off centre and scale."""
        return on_canvas(in_frame(seen, self.frame), self.side) if self.own_shape and self.frame is not None else seen
