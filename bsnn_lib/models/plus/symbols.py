"""What BSNNPlus makes of an image or a record before it knows what matters: all that any choice could need."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.datasets.arrays import unit_range
from bsnn_lib.imaging.canvas import as_bytes, on_canvas
from bsnn_lib.imaging.chunks import chunk_size, joined
from bsnn_lib.imaging.records import is_records
from bsnn_lib.models.plus.ground import STRONG, WORKING_SIDE, ink_and_marks
from bsnn_lib.models.plus.retina import fixate, locate

PICTURES = ("picture", "whole")
MEASURED = ("place", "size", "size_on_page", "colour")


@dataclass
class Symbols:
    """Each field has a row for each image."""

    plain: Tensor  # (n, 32, 32): the fixated ink, without its small marks
    marked: Tensor  # and with them
    place: Tensor  # (n, 2), as in a record
    size: Tensor  # (n,), likewise; 0 where it is unknown
    size_on_page: Tensor  # (n,), likewise
    colour: Tensor  # (n, 3), likewise
    pictured: Tensor  # (n,): whether it came as a record
    pictures: Tensor | None  # (n, 2, 32, 32): a record's PICTURES; None if there are only arrays

    def __len__(self) -> int:
        return len(self.size)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, **{name: field[rows] for name, field in vars(self).items() if field is not None})

    def distances(self, others: Self) -> Tensor:
        """(n, m). One ink at another size or place, in another colour or in a box lies apart, as C does from c."""

        def apart(ours: Tensor, theirs: Tensor) -> Tensor:
            return torch.cdist(ours.flatten(1), theirs.flatten(1))

        def placed(symbols: Symbols) -> Tensor:
            return torch.column_stack([5 * symbols.place, 2 * symbols.size.clamp_min(1e-9).log()])

        distances = apart(self.marked, others.marked)
        distances += apart(placed(self), placed(others)) * (self.size[:, None] * others.size > 0)
        if self.pictures is not None and others.pictures is not None:
            shown = apart(self.colour, others.colour) + apart(self.pictures / 1270, others.pictures / 1270)
            distances += shown * (self.pictured[:, None] & others.pictured)
        return distances

    def in_bytes(self) -> Self:
        return replace(self, plain=as_bytes(self.plain), marked=as_bytes(self.marked))

    def in_floats(self) -> Self:
        return replace(self, plain=self.plain / 255, marked=self.marked / 255)


@dataclass
class Retina:
    fixates: bool = True
    strong: float = STRONG
    working_side: int = WORKING_SIDE

    def see(self, images: np.ndarray, device: str) -> Symbols:
        step = chunk_size(500, device)
        return joined([self._see(images[start : start + step], device) for start in range(0, len(images), step)])

    def _see(self, images: np.ndarray, device: str) -> Symbols:
        pixels = torch.from_numpy(unit_range(images)).to(device)
        ink, marks = ink_and_marks(pixels, self.strong, self.working_side)
        location = locate(ink)
        plain = fixate(ink, location) if self.fixates else F.pad(on_canvas(pixels, 28), (2, 2, 2, 2))
        marked = plain.clone()
        if self.fixates and len(rows := marks.amax((1, 2)).nonzero()[:, 0]):
            whole = (ink[rows] + marks[rows]).clamp_max(1)
            location[rows] = locate(whole)
            marked[rows] = fixate(whole, location[rows])
        pictured = torch.full((len(images),), is_records(images), device=device)
        if is_records(images):
            fields = {name: torch.tensor(images[name].copy(), device=device) for name in MEASURED}
            pictures = torch.from_numpy(np.stack([images[name] for name in PICTURES], axis=1)).to(device)
            return Symbols(plain, marked, **fields, pictured=pictured, pictures=pictures)
        height, width = ink.shape[1:]
        place, size = location[:, :2] / ink.new_tensor([width, height]), location[:, 2] / max(height, width)
        size *= ink.any(2).any(1)
        return Symbols(plain, marked, place, size, 0 * size, ink.new_zeros(len(ink), 3), pictured, None)
