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


@dataclass
class Symbols:
    """Each field has a row for each image."""

    plain: Tensor  # (n, 32, 32): the fixated ink, without its small marks
    marked: Tensor  # and with them
    place: Tensor  # (n, 2), as in a record
    size: Tensor  # (n,), likewise; 0 where it is unknown

    def __len__(self) -> int:
        return len(self.size)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(**{name: field[rows] for name, field in vars(self).items()})

    def distances(self, others: Self) -> Tensor:
        """(n, m). A picture and its copy at another size or place lie apart, as c and C must."""

        def rows(symbols: Symbols) -> Tensor:
            measures = torch.column_stack([10 * symbols.place, 5 * symbols.size.clamp_min(1e-9).log()])
            return torch.column_stack([symbols.marked.flatten(1), measures * (self.size.all() & others.size.all())])

        return torch.cdist(rows(self), rows(others))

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
        if is_records(images):
            return Symbols(plain, marked, *(torch.tensor(images[name].copy()).to(device) for name in ("place", "size")))
        height, width = ink.shape[1:]
        return Symbols(
            plain, marked, location[:, :2] / ink.new_tensor([width, height]), location[:, 2] / max(height, width)
        )
