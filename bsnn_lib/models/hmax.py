"""HMAX: Riesenhuber and Poggio (1999), which the paper compares with, and Serre et al. (2007).

S1 matches oriented filters, C1 takes local maxima over size and position, S2 matches patterns of C1 cells,
and C2 keeps each pattern's best match anywhere. The versions differ in their filters and their patterns.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.canvas import blur
from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.base import CalibratedClassifier
from bsnn_lib.models.calibration import HELD_OUT, Calibration, assign_folds, least_familiar
from bsnn_lib.models.softmax import Softmax

ORIENTATIONS = 4
FOLDS = 5
MOST_IMAGES, MOST_SCORES = 100_000, 50_000_000  # The classifier holds a score for each training image and class.
Bands = tuple[tuple[int, tuple[int, ...]], ...]  # for each band, its C1 window and its filters' sizes


def _axes(size: int) -> tuple[Tensor, Tensor]:
    """Each filter pixel's coordinates across and along each orientation: two of (4, size, size)."""
    at = torch.arange(size) - size // 2
    angles = torch.arange(ORIENTATIONS)[:, None, None] * math.pi / ORIENTATIONS
    return at * angles.cos() + at[:, None] * angles.sin(), at[:, None] * angles.cos() - at * angles.sin()


def _normalised(filters: Tensor) -> Tensor:
    return F.normalize((filters - filters.mean((1, 2), keepdim=True)).flatten(1)).view_as(filters)


@cache
def second_derivatives(size: int) -> Tensor:
    """(x²/σ² − 1) exp(−(x² + y²) / 2σ²) with σ = size/4: (4, size, size), zero mean and unit norm."""
    x, y = (axis / (size / 4) for axis in _axes(size))
    return _normalised((x**2 - 1) * torch.exp(-(x**2 + y**2) / 2))


@cache
def gabors(size: int) -> Tensor:
    """exp(−(x² + 0.09y²) / 2σ²) cos(2πx/λ) in a circle, with σ = 0.8λ: (4, size, size), zero mean and unit norm."""
    x, y = _axes(size)
    wavelength = 2 * size / (4 - 0.025 * (size - 7))
    wave = torch.exp(-(x**2 + 0.09 * y**2) / (2 * (0.8 * wavelength) ** 2)) * torch.cos(2 * math.pi * x / wavelength)
    return _normalised(wave * (x**2 + y**2 <= (size / 2) ** 2))


def _box_sums(maps: Tensor, size: int, pad: int) -> Tensor:
    """Sums over every size × size window of square maps, with `pad` zeros on each side."""
    at = torch.arange(maps.shape[-1], device=maps.device)
    start = torch.arange(-pad, len(at) + pad - size + 1, device=maps.device)[:, None]
    inside = ((at >= start) & (at < start + size)).to(maps.dtype)
    return inside @ maps @ inside.T


def c1(images: Tensor, filters: list[Tensor], window: int, softening: float = 0) -> Tensor:
    """One band: the maximum, over its sizes and a window, of S1 = |filter·patch| / (‖patch‖ + softening·size).

    (n, h, h) images give (n, 4, cells, cells), at a stride of half the window.
    """
    sizes = [bank.shape[-1] for bank in filters]
    reach = max(sizes) // 2
    # One convolution of many filters costs about the same as one of four.
    stacked = torch.cat([F.pad(bank, [reach - bank.shape[-1] // 2] * 4) for bank in filters]).to(images.device)
    matches = F.conv2d(images[:, None], stacked[:, None], padding=reach).unflatten(1, (len(sizes), ORIENTATIONS))
    norms = torch.stack([_box_sums(images**2, size, size // 2).sqrt() + softening * size for size in sizes], dim=1)
    s1 = matches.abs_().div_(norms.clamp_(min=1e-6)[:, :, None]).amax(1)  # An empty patch gives 0.
    return s1.unfold(2, window, window // 2).amax(-1).unfold(3, window, window // 2).amax(-1)


@dataclass
class Combinations:
    """1999: an S2 cell prefers one orientation in each of four neighbouring C1 cells. Nothing is learnt."""

    bands: Bands = ((4, (7, 9)), (6, (11, 13, 15)), (9, (17, 19, 21)), (12, (23, 25, 27, 29)))

    @classmethod
    def learn(cls, images: Tensor, generator: torch.Generator) -> Self:
        return cls()

    def c1(self, images: Tensor) -> list[Tensor]:
        return [c1(images, [second_derivatives(size) for size in sizes], window) for window, sizes in self.bands]

    def c2(self, images: Tensor) -> Tensor:
        """The maximum of S2 = exp(−Σ(C1 − 1)² / 2) over 2×2 cells two steps apart: (n, 256)."""
        tops, bottoms = [], []
        for band in self.c1(images):
            miss = (band - 1) ** 2
            pairs = (miss[:, :, None, :, :-2] + miss[:, None, :, :, 2:]).flatten(1, 2)
            tops.append(pairs[:, :, :-2].flatten(2))
            bottoms.append(pairs[:, :, 2:].flatten(2))
        bottom = torch.cat(bottoms, dim=2)
        # Taking the top pairs one at a time keeps the sums in the CPU's cache.
        least = [(top[:, None] + bottom).amin(2) for top in torch.cat(tops, dim=2).unbind(1)]
        return torch.exp(-torch.cat(least, dim=1) / 2)


@dataclass
class Imprints:
    """2007: an S2 cell prefers a patch of C1 cells copied from a training image."""

    widths: ClassVar = (4, 6, 8, 10)
    per_width: ClassVar = 96  # A multiple of 16 fills the CPU's vectors.
    most_images: ClassVar = 300  # to copy patches from

    patches: list[Tensor]  # for each width, (per_width, 4, width, width)
    typical: Tensor  # each patch's mean distance from the training images
    bands: Bands = ((4, (5, 7)), (6, (9, 11)))
    softening: float = 0.1

    @classmethod
    def learn(cls, images: Tensor, generator: torch.Generator) -> Self:
        bands = cls([], images[:0]).c1(images[: cls.most_images])
        patches = []
        for width in cls.widths:
            windows = bands[0].unfold(2, width, 1).unfold(3, width, 1)
            image, _, row, column = (torch.randint(n, [cls.per_width], generator=generator) for n in windows.shape[:4])
            patches.append(windows[image, :, row, column].contiguous())
        # An empty patch is at distance 0 from every image that has an empty region.
        return cls(patches, least_distances(bands, patches).mean(0).clamp(min=1e-3))

    def c1(self, images: Tensor) -> list[Tensor]:
        return [c1(images, [gabors(size) for size in sizes], window, self.softening) for window, sizes in self.bands]

    def c2(self, images: Tensor) -> Tensor:
        """exp(−D / the training mean of D): (n, patches)."""
        return torch.exp(-least_distances(self.c1(images), self.patches) / self.typical)


def least_distances(bands: list[Tensor], patches: list[Tensor]) -> Tensor:
    """D, each patch's least squared distance from C1 over all bands and positions: (n, patches)."""
    distances = []
    for group in patches:
        width, pad = group.shape[-1], group.shape[-1] // 2
        # ‖x − p‖² = ‖x‖² − 2 x·p + ‖p‖², and the last term is the same everywhere.
        nearest = [
            F.conv2d(band, -2 * group, padding=pad).add_(_box_sums((band**2).sum(1, True), width, pad)).amin((2, 3))
            for band in bands
        ]
        distances.append(torch.stack(nearest).amin(0) + (group**2).sum((1, 2, 3)))
    return torch.cat(distances, dim=1).clamp(min=0)


VARIANTS: dict[str, type[Combinations] | type[Imprints]] = {"1999": Combinations, "2007": Imprints}


class HMAX(CalibratedClassifier):
    """C2 features, standardised, into a softmax classifier. `variant` is "1999" or "2007"."""

    batch_size = 32  # Larger batches make the allocator give back their memory, and ask for it again.

    def __init__(self, variant: str = "2007", *, random_state: int | None = None, device: str = "cpu") -> None:
        super().__init__(random_state=random_state, device=device)
        self.variant = variant

    def _see(self, images: np.ndarray) -> Tensor:
        seen = super()._see(images)
        if not self.framing_.moves(images):
            return seen
        # Moving the ink blurs it, which doubles HMAX's error. Each image is made as crisp as the training images were.
        choices = torch.stack([(seen + amount * (seen - blur(seen, 1.0))).clamp(0, 1) for amount in range(4)])
        return choices[(_softness(choices) - self.softness_).abs().argmin(0), torch.arange(len(seen))]

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        if self.variant not in VARIANTS:
            raise ValueError(f"variant must be one of {list(VARIANTS)}, not {self.variant!r}")
        if len(seen) > (most := min(MOST_IMAGES, MOST_SCORES // len(self.learnt_))):
            raise ValueError(
                f"HMAX learns {len(self.learnt_):,} classes from at most {most:,} images, not {len(seen):,}"
            )
        order = torch.randperm(len(seen), generator=generator)
        seen, labels = seen[order], labels[order]
        self.softness_: Tensor = _softness(seen[:HELD_OUT]).median()
        self.s2_ = VARIANTS[self.variant].learn(seen, generator)
        features = in_chunks(self.s2_.c2, seen, self.batch_size)
        self.readout_ = Softmax.fit(features, labels, floor=0)
        scores, truth = _held_out(features, labels, generator)
        self.calibration_ = Calibration.fit(scores, truth, usual_sharpness=1.0).with_ceiling(scores, truth)
        self.least_familiar_ = least_familiar(scores, usual=math.log(len(self.learnt_)) / 4)

    def _assess(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.readout_.scores(self.s2_.c2(seen))
        return self.calibration_.proba(scores), scores.amax(1) >= self.least_familiar_


def _softness(images: Tensor) -> Tensor:
    """How far the ink falls short of full strength, on average: 0 for a black and white image."""
    return (images * (1 - images)).sum((-2, -1)) / images.sum((-2, -1)).clamp(min=1e-12)


def _held_out(features: Tensor, labels: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Cross-validated scores, and their labels."""
    fold = assign_folds(labels, FOLDS, generator)
    scores, done = features.new_zeros(len(labels), int(labels.max()) + 1), torch.zeros_like(labels, dtype=torch.bool)
    for left_out in fold[fold >= 0].unique():
        if done.sum() < HELD_OUT:
            rows = fold == left_out
            # A new image would find no patch that was copied from itself.
            fair = features[:, (features[rows].amax(0) < 0.99) | (features[~rows].amax(0) >= 0.99)]
            scores[rows] = Softmax.fit(fair[~rows], labels[~rows], floor=0).scores(fair[rows])
            done |= rows
    return scores[done], labels[done]
