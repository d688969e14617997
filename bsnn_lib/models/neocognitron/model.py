"""Fukushima's Neocognitron: four levels of S-cells, which detect features, and C-cells, which tolerate shifts.

`Classic` is the nine-layer network on a 19×19 retina, and `Modern` follows his later learning rules.
Both learn one level at a time, without back-propagation, and their last C layer has one cell for each class.
"""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from bsnn_lib.imaging.canvas import on_canvas
from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.base import CalibratedClassifier
from bsnn_lib.models.calibration import HELD_OUT, Calibration, least_familiar, rank_in_class
from bsnn_lib.models.neocognitron import cells, plasticity
from bsnn_lib.models.neocognitron.cells import Planes

LAYERS = ("retina", "S1", "C1", "S2", "C2", "S3", "C3", "S4", "C4")
BATCH = 50
MOST_IMAGES = 10_000  # S4 may keep a plane for each.
MOST_MEMBERS = 1_000_000  # classes × the largest class's examples, all of which C4 ranks for each image


@dataclass(frozen=True)
class Level:
    """The fixed settings of one classic level."""

    s_planes: int
    c_planes: int
    window: int  # of S and Vc
    c_edge: float
    r_learning: float
    r: float
    q: float
    d_window: int
    d_edge: float
    stride: int
    pad: int
    alpha: float

    def c(self, u: Tensor) -> Tensor:
        return cells.mask(self.window, self.c_edge).to(u.device) / u.shape[1]

    def excitation(self, s: Tensor) -> Tensor:
        return cells.pool(s, cells.mask(self.d_window, self.d_edge), self.stride, self.pad)

    def s_cells(self, u: Tensor, planes: Planes) -> Tensor:
        return cells.s_cells(u, planes, self.r, self.window // 2)

    def c_cells(self, s: Tensor, joins: Tensor) -> Tensor:
        return cells.c_cells(F.conv2d(self.excitation(s), joins[:, :, None, None]), self.alpha)

    def output(self, planes: Planes, joins: Tensor, u: Tensor) -> Tensor:
        return self.c_cells(self.s_cells(u, planes), joins)


@dataclass
class Classic:
    """S1 to S3 organise themselves without labels. S4 gets a labelled plane for each training image that needs one."""

    presentations: ClassVar = 200
    margin: ClassVar = 0.05

    planes: list[Planes]  # S1 to S3
    joins: list[Tensor]  # for C1 to C3: (C planes, S planes)
    top: Planes  # S4
    labels: Tensor  # the class of each S4 plane
    levels: tuple[Level, ...] = (
        Level(12, 8, 3, 0.5, r_learning=9, r=2, q=0.3, d_window=5, d_edge=0.3, stride=2, pad=3, alpha=2),
        Level(38, 22, 5, 0.75, r_learning=7 / 3, r=1.5, q=12, d_window=5, d_edge=0.3, stride=2, pad=3, alpha=0.03),
        Level(32, 30, 3, 0.1, r_learning=2, r=2 / 3, q=50, d_window=3, d_edge=0.8, stride=1, pad=1, alpha=0.5),
    )
    top_r: float = 0.25

    @staticmethod
    def see(images: Tensor, side: int) -> Tensor:
        retina = on_canvas(images, 19)
        # Shrinking makes thin strokes faint, and these cells' responses depend on contrast.
        return retina / retina.amax((1, 2), keepdim=True).clamp(min=1e-12)

    @classmethod
    def learn_planes(cls, level: Level, u: Tensor, labels: Tensor, generator: torch.Generator) -> Planes:
        planes = plasticity.untrained(level.s_planes, u.shape[1], level.c(u), generator)
        plasticity.self_organise(planes, u[torch.arange(cls.presentations) % len(u)], level.r_learning, level.q)
        return planes

    @classmethod
    def learn(cls, seen: Tensor, labels: Tensor, generator: torch.Generator, merge: bool) -> tuple[Self, Tensor]:
        """The network, and the training image behind each S4 plane."""
        u, planes, joins = seen[:, None], [], []
        shown = slice(cls.presentations)
        for level in cls.levels:
            planes.append(cls.learn_planes(level, u[shown], labels[shown], generator))
            excitation = level.excitation(level.s_cells(u[shown], planes[-1]))
            joins.append(plasticity.joins(excitation, level.c_planes if merge else level.s_planes))
            u = in_chunks(partial(level.output, planes[-1], joins[-1]), u, BATCH)
        central = F.normalize(u[:, :, 1:-1, 1:-1].flatten(1))  # the field of the middle one of S4's 3×3 cells
        needed = plasticity.needed_examples(central, labels, cls.margin)
        flat = cells.mask(5, edge=1).to(u.device) / u.shape[1]
        # At Vc = 1 every plane gets the same b, so that no training image outweighs another.
        patterns = central[needed].view(-1, 1, u.shape[1], 5, 5) / flat.sqrt()
        return cls(planes, joins, plasticity.teach(patterns, flat), labels[needed]), needed.nonzero()[:, 0]

    def layers(self, seen: Tensor) -> list[Tensor]:
        layers = [seen[:, None]]
        for level, planes, joins in zip(self.levels, self.planes, self.joins, strict=True):
            s = level.s_cells(layers[-1], planes)
            layers += [s, level.c_cells(s, joins)]
        s = cells.s_cells(layers[-1], self.top, self.top_r, pad=0)
        return [*layers, s, self.c4(s.amax((2, 3)))[:, :, None, None]]

    def c4(self, s: Tensor) -> Tensor:
        """From each S4 plane's best response, (n, planes), to (n, classes)."""
        silent = s.new_zeros(len(s), int(self.labels.max()) + 1)
        return silent.scatter_reduce_(1, self.labels.expand_as(s), s, "amax")


@dataclass
class Taught(Classic):
    """The classic network, with a teacher who chooses each plane's patterns and its representative cell."""

    @classmethod
    def learn_planes(cls, level: Level, u: Tensor, labels: Tensor, generator: torch.Generator) -> Planes:
        if level is cls.levels[0]:
            return plasticity.teach(plasticity.line_segments()[:, None].to(u.device), level.c(u))
        return plasticity.teach(plasticity.chosen_patterns(u, labels, level.s_planes, level.c(u)), level.c(u))


def _lower_layers(
    seen: Tensor, planes: list[Planes], thetas: tuple[float, ...], sigmas: tuple[float, ...]
) -> list[Tensor]:
    """The modern network's retina, S1, C1, and one more level for each of `planes`."""
    layers = [seen[:, None]]
    for learnt, theta, sigma in zip([None, *planes], thetas, sigmas, strict=False):
        s = cells.subtractive_s_cells(layers[-1], learnt, theta) if learnt else cells.edge_cells(layers[0], theta=theta)
        layers += [s, cells.root_c_cells(cells.pool(s, cells.bell(5, sigma), stride=2, pad=2))]
    return layers


@dataclass
class Modern:
    """S1 detects edges, S2 and S3 grow by add-if-silent, and C4 interpolates between a class's training images."""

    presentations: ClassVar = 300
    learning_thetas: ClassVar = (0.66, 0.46)  # of S2 and S3
    most_planes: ClassVar = (192, 320)

    planes: list[Planes]  # S2 and S3
    top: Tensor  # S4: each training image's C3, flattened to unit norm
    members: Tensor  # each class's rows of `top`, padded with -1: (classes, most)
    mutual: Tensor  # the cosines between each row of `top` and its class's `members`: (n, most)
    thetas: tuple[float, ...] = (0.4, 0.6, 0.4)  # of S1 to S3, when recognising
    sigmas: tuple[float, ...] = (0.8, 0.7, 1.6)  # of C1 to C3
    candidates: int = 10  # C4 interpolates among this many of a class's best S4 cells.

    @staticmethod
    def see(images: Tensor, side: int) -> Tensor:
        return on_canvas(images, side)

    @classmethod
    def learn(cls, seen: Tensor, labels: Tensor, generator: torch.Generator, merge: bool) -> tuple[Self, Tensor]:
        """The network, and the training image behind each S4 plane. This network has no planes to merge."""
        planes: list[Planes] = []

        def output(images: Tensor) -> Tensor:
            return in_chunks(lambda some: _lower_layers(some, planes, cls.thetas, cls.sigmas)[-1], images, BATCH)

        for theta, most in zip(cls.learning_thetas, cls.most_planes, strict=True):
            u = output(seen[: cls.presentations])
            planes.append(plasticity.add_if_silent(u, cells.mask(3, edge=1).to(u.device) / u.shape[1], theta, most))
        top = F.normalize(output(seen).flatten(1))
        members = [(labels == label).nonzero()[:, 0] for label in labels.unique()]
        mutual = top.new_zeros(len(top), max(map(len, members)))
        for rows in members:
            mutual[rows, : len(rows)] = top[rows] @ top[rows].T
        network = cls(planes, top, pad_sequence(members, batch_first=True, padding_value=-1), mutual)
        return network, torch.arange(len(top), device=top.device)

    def layers(self, seen: Tensor) -> list[Tensor]:
        layers = _lower_layers(seen, self.planes, self.thetas, self.sigmas)
        s = F.normalize(layers[-1].flatten(1)) @ self.top.T
        return [*layers, s[:, :, None, None], self.c4(s)[:, :, None, None]]

    def c4(self, s: Tensor) -> Tensor:
        """From S4, (n, planes), to (n, classes)."""
        # Padding gets a cosine of 0, which no line can improve on.
        by_class = s[:, self.members].masked_fill_(self.members < 0, 0)
        p, rank = by_class.topk(min(self.candidates, self.members.shape[1]))
        nearest = self.members.expand(len(s), -1, -1).gather(2, rank)
        return cells.interpolate(p, self.mutual[nearest[..., None], rank[..., None, :]])


@dataclass(eq=False, repr=False)
class Neocognitron(CalibratedClassifier):
    """`variant` is "modern" or "classic". The classic one's `learning` is "unsupervised" or "supervised".

    With `merge=False`, the classic one has a C plane for every S plane, in place of one for each group of similar ones.
    """

    variant: str = "modern"
    _: KW_ONLY
    learning: str = "unsupervised"
    merge: bool = True
    random_state: int | None = None
    device: str = "cpu"

    batch_size = BATCH
    networks: ClassVar[dict[tuple[str, str], type[Classic] | type[Modern]]] = {
        ("modern", "unsupervised"): Modern,
        ("classic", "unsupervised"): Classic,
        ("classic", "supervised"): Taught,
    }

    def responses(self, X: ArrayLike) -> dict[str, np.ndarray]:
        """All nine layers' outputs, (n, planes, h, h), by name. C4's planes are in the order of `classes_`."""
        return {name: self._map(partial(self._layer, index), X) for index, name in enumerate(LAYERS)}

    def _layer(self, index: int, seen: Tensor) -> Tensor:
        return self.network_.layers(seen)[index]

    def _network(self) -> type[Classic] | type[Modern]:
        choice = self.variant, self.learning
        if choice not in self.networks:
            raise ValueError(f"(variant, learning) must be one of {list(self.networks)}, not {choice}")
        if self.merge not in (True, False) or (self.variant == "modern" and not self.merge):
            raise ValueError(f"merge must be True, or False for the classic variant, not {self.merge!r}")
        return self.networks[choice]

    def _see(self, images: np.ndarray) -> Tensor:
        return self._network().see(self.framing_.framed(images, self.device), self.framing_.side)

    def _fit(self, seen: Tensor, labels: Tensor, generator: torch.Generator) -> None:
        if len(seen) > MOST_IMAGES:
            raise ValueError(f"the Neocognitron learns from at most {MOST_IMAGES:,} images, but got {len(seen):,}")
        counts = labels.bincount()
        if len(counts) * counts.max() > MOST_MEMBERS:
            raise ValueError(
                f"with {len(counts):,} classes, each may have {MOST_MEMBERS // len(counts):,} images at most"
            )
        order = torch.randperm(len(seen), generator=generator)
        seen, labels = seen[order], labels[order]
        self.network_: Classic | Modern
        self.network_, sources = self._network().learn(seen, labels, generator, self.merge)

        # With its own S4 plane silenced, a training image is answered much as a new one would be.
        rows = torch.arange(min(len(seen), HELD_OUT), device=seen.device)
        s4 = in_chunks(lambda some: self._layer(-2, some).amax((2, 3)), seen[rows], BATCH) * (sources != rows[:, None])
        c4 = in_chunks(self.network_.c4, s4, BATCH)
        # A class with more examples matches any image better. What it gains over the smallest class is taken off.
        levelled = in_chunks(self.network_.c4, s4 * (rank_in_class(labels)[sources] < counts.min()), BATCH)
        excess = (counts / counts.min()).log()
        self.class_bias_ = excess * (c4 - levelled).mean(0).sum() / excess.sum().clamp(min=1e-6)
        held_out = c4[rows, labels[rows]] > 0  # A class's only plane cannot be spared.
        scores, truth = (c4 - self.class_bias_)[held_out], labels[rows][held_out]
        self.calibration_ = Calibration.fit(scores, truth, usual_sharpness=15.0).with_ceiling(scores, truth)
        self.least_familiar_ = least_familiar(scores, usual=0.5)

    def _assess(self, seen: Tensor) -> tuple[Tensor, Tensor]:
        blank_classes = torch.from_numpy(np.isin(self.learnt_, self.blank_classes_)).to(seen)
        blank = ~seen.flatten(1).any(1, keepdim=True)  # It excites no cell.
        scores = self._layer(-1, seen).flatten(1) - self.class_bias_ + blank * blank_classes
        return self.calibration_.proba(scores), scores.amax(1) >= self.least_familiar_
