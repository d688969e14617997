"""Size, place and colour. They decide only among classes that shape cannot tell apart, such as c and C."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.calibration import rank_in_class
from bsnn_lib.models.plus.readout import class_means, regrouped
from bsnn_lib.models.plus.shapes import Shapes
from bsnn_lib.models.plus.symbols import Symbols

MEASURES = ("place", "place", "size", "colour", "colour", "colour", "size")
USUAL_DEVIATIONS = (0.03, 0.03, 0.1, 0.1, 0.1, 0.2, 0.1)  # within a class
NO_LEAD = 0.12  # of a held-out example's own class over another
SAME_SHAPE = 0.3  # the distance between two classes' mean episodic features, plus a fifth of that lead


def _measured(symbols: Symbols) -> tuple[Tensor, Tensor]:
    """(n, 7): x, y, log size, redness, blueness, log contrast and log size on a page; and which of those are known."""
    contrast = symbols.colour.abs().amax(1)
    red, green, blue = symbols.colour.T / contrast.clamp_min(1e-3)
    amounts = torch.stack([symbols.size, contrast, symbols.size_on_page], 1)
    logs = amounts.clamp_min(1e-3).log()
    measures = torch.column_stack([symbols.place, logs[:, 0], red - green, blue - (red + green) / 2, logs[:, 1:]])
    return measures.double(), (amounts[:, [0, 0, 0, 1, 1, 1, 2]] > 0).double()


def alike_in_shape(shapes: Shapes, symbols: Symbols, labels: Tensor, scores: Tensor, truth: Tensor) -> Tensor:
    """A group number for each class, from the examples, and the `scores` and `truth` of those held out.

    Two classes share one if shape does no better than chance between them, or if their features are all but the
    same. A lead may then rest on something as frail as the blur of the smaller symbol.
    """
    few, classes = rank_in_class(labels) < 10, scores.shape[1]
    features = [
        view.weight**0.5 * in_chunks(partial(view.vision.describe, "episodic"), view.images, 500)
        for view in shapes.views(symbols[few])
    ]
    means = class_means(torch.cat(features, dim=1), labels[few])
    leads = scores.new_zeros(classes, classes).index_add_(0, truth, scores.gather(1, truth[:, None]) - scores)
    tested = truth.bincount(minlength=classes)
    leads = (leads + leads.T) / (tested[:, None] + tested).clamp_min(1)
    by_chance = (leads < NO_LEAD) & (tested[:, None] * tested > 0)
    alike = by_chance | (torch.cdist(means, means) + leads / 5 < SAME_SHAPE)
    return torch.from_numpy(connected_components(alike.cpu().numpy())[1]).to(labels)


@dataclass
class Placement:
    groups: Tensor  # (classes,): those with one number are alike in shape
    usual: Tensor  # (classes, 7): each class's mean measures, or 0 where they are unknown
    weight: Tensor  # (classes, 7): one over the variance within its group's classes, or 0 if that measure tells nothing
    shape: float = 0.5  # how much shape still counts within a group
    strength: float = 0.4
    freedom: float = 4.0  # of Student's t

    @classmethod
    def fit(cls, symbols: Symbols, labels: Tensor, groups: Tensor, choices: dict[str, bool | str]) -> Self | None:
        """None if no measure counts. `choices` has "auto", True or False for each. True counts among all classes."""
        measures, known = _measured(symbols)
        counts = class_means(known, labels) * labels.bincount()[:, None]
        usual = class_means(measures * known, labels) * labels.bincount()[:, None] / counts.clamp_min(1)
        squares = torch.zeros_like(usual).index_add_(0, labels, known * (measures - usual[labels]) ** 2)

        def spreads(groups: Tensor) -> tuple[Tensor, Tensor]:
            def total(values: Tensor) -> Tensor:
                return torch.zeros_like(usual).index_add_(0, groups, values)[groups]

            members, prior = total(torch.ones_like(usual)), usual.new_tensor(USUAL_DEVIATIONS) ** 2
            between = total((usual - total(usual) / members) ** 2) / (members - 1).clamp_min(1)
            within = (total(squares) + prior / 2) / (total((counts - 1).relu()) + 1 / 2)
            return between, within.where(total((counts == 0).double()) == 0, torch.inf)

        auto = torch.tensor([choices[name] == "auto" for name in MEASURES], device=usual.device)
        asked = torch.tensor(
            [choices[name] != "auto" and bool(choices[name]) for name in MEASURES], device=usual.device
        )
        between, within = spreads(groups)
        telling = auto & (between > 3 * within)
        if asked.any():
            groups, telling = torch.zeros_like(groups), asked | telling.any(0)
            within = spreads(groups)[1]
        weight = telling / within
        groups = groups.where(weight.any(1), len(groups) + torch.arange(len(groups)).to(groups))  # Others stand alone.
        return cls(groups, usual.float(), weight.float()) if weight.any() else None

    def page_scale(self, sizes: Tensor, answers: Tensor) -> float:
        """What brings one page's sizes to those of the examples, by the classes that need no size to be told.

        A sheet has as many capitals as small letters, and a text has few, so their writing has not the same size.
        """
        known = self.usual[answers, -1] != 0
        if not (self.weight[:, -1].any() and known.any()):
            return 1.0
        plain = known & (self.weight[answers, -1] == 0)
        return float((self.usual[answers, -1].exp() / sizes)[plain if plain.any() else known].median())

    def revised(self, symbols: Symbols, scores: Tensor) -> Tensor:
        """Each group keeps its best score, and its classes are ranked anew with Student's t for the measures.

        The tails of that are heavy, so an image that lies far from every class is judged by its shape alone.
        """
        (measures, known), usual, weight = _measured(symbols), self.usual.double(), self.weight.double()
        terms = torch.cat([known * measures**2, -2 * known * measures, known], 1)
        distances = (terms @ torch.cat([weight, weight * usual, weight * usual**2], 1).T).relu().to(scores)
        return regrouped(scores, self.shape * scores - self.strength * (distances / self.freedom).log1p(), self.groups)


def placed(placement: Placement | None, symbols: Symbols, scores: Tensor) -> Tensor:
    return scores if placement is None else placement.revised(symbols, scores)
