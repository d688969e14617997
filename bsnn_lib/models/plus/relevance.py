"""What matters, worked out from the examples: turns, faint ink and small marks."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.imaging.warps import dilate, resample
from bsnn_lib.models.calibration import rank_in_class
from bsnn_lib.models.plus.features import Neurons, edges_and_bars
from bsnn_lib.models.plus.readout import class_means
from bsnn_lib.models.plus.retina import are_filled, even_pen, rounded, silhouettes

_ANGLES = torch.arange(16, dtype=torch.float32) * math.pi / 8
_TURNS = torch.stack([_ANGLES.cos(), -_ANGLES.sin(), _ANGLES.sin(), _ANGLES.cos()], dim=1).view(-1, 2, 2)
_ANY = torch.cat([_TURNS, _TURNS * torch.tensor([-1, 1])])
POSES = {"none": _ANY[:1], "flips": _ANY[::8], "any": _ANY}  # (m, 2, 2): the ways round that a symbol may lie
MOST_COMPARED = 600  # examples
FAINT_POWER = 3.0  # Ink to this power loses its faint lines, and the blur between close strokes.


def _spread(deviation: float, period: float = 360, mirrored: bool = False) -> Tensor:
    """The chance of each pose of `_ANY`, if one example lies within about `deviation` degrees of another."""
    apart = (_ANGLES.rad2deg() + period / 2) % period - period / 2
    chances = (-((apart / deviation) ** 2) / 2).exp()
    return F.normalize(torch.cat([chances, chances * mirrored]), p=1, dim=0)


# Tilted symbols gain from turns too, and then 6 is lost to 9. So turns must also explain more than a tilt does.
WAYS = {
    "none": _spread(10),
    "tilted": _spread(30),
    "steeply tilted": _spread(60),
    "flips": _spread(15, 180, mirrored=True),
    "any": _spread(math.inf, mirrored=True),
}


def _tried(seen: Tensor, labels: Tensor, power: float) -> tuple[dict[str, float], dict[str, Tensor]]:
    """For each of WAYS: how well the other examples explain each one and its label, and each class's error."""
    viewed, filters = rounded(even_pen(seen) ** power, 0.5), edges_and_bars().to(seen)

    def codes(pose: Tensor) -> Tensor:
        posed = resample(viewed, pose.expand(len(viewed), 2, 2), viewed.new_zeros(len(viewed), 2, 1, 1))
        return F.normalize(
            in_chunks(lambda some: Neurons().episodic_maps(some, filters, 5, stride=2), posed).flatten(1)
        )

    posed = torch.stack([codes(pose) for pose in _ANY.to(seen)])
    likeness = (2 - 2 * posed @ posed[0].T).clamp_min(1e-4) ** -6
    likeness.diagonal(dim1=1, dim2=2).zero_()
    same, paired = labels[:, None] == labels, labels.bincount()[labels] > 1
    evidence, errors = {}, {}
    for way, chances in WAYS.items():
        # A mean over the poses, and not the best of them, so that more freedom has its price.
        mixed = torch.tensordot(chances.to(seen), likeness, 1)[paired]
        own = (mixed * same[paired]).sum(1)
        right = own / mixed.sum(1)
        evidence[way] = float((own.log() + 1.5 * right.log()).mean())
        errors[way] = class_means(1 - right[:, None], labels[paired])[:, 0]
    return evidence, errors


def turns_and_power(seen: Tensor, labels: Tensor, whole: Tensor | None = None) -> tuple[str, float]:
    """The key of POSES, and the power of the ink, that suit these examples.

    `whole` has the examples' pictures, with the marks that their ink lacks.
    """
    sizes = labels.bincount()
    few = rank_in_class(labels) < min(10, max(5, 50 // len(sizes)))
    if few.sum() > MOST_COMPARED or (sizes > 2).sum() < max(2, len(sizes) / 2):
        return "none", 1.0
    seen, labels = seen[few], labels[few]
    if are_filled(seen):  # An object's light may come from any side, though it stands upright.
        seen = silhouettes(seen)
    evidence, errors = _tried(seen, labels, 1.0)
    if errors["none"].mean() < 0.12:  # There is too little to gain.
        return "none", 1.0
    evidence["any"] += 0.5  # Replay covers only a slight tilt, so in doubt a steep one is better served by turns.
    merging = [way for way in POSES if ((errors[way] > errors["none"] + 0.15) & (errors["none"] < 0.3)).sum() > 1]
    turns = max((way for way in WAYS if way not in merging), key=evidence.__getitem__)
    turns = turns if turns in POSES else "none"
    if turns != "none" and whole is not None:  # A turn would also merge a line above with a line below.
        in_pictures = _tried(whole[few], labels, 1.0)[1]
        turns = "none" if ((in_pictures[turns] > 0.3) & (in_pictures["none"] < 0.05)).sum() > 1 else turns
    error = errors[turns].mean()
    # Losing faint ink costs easy collections a little, and mends much in some hard ones.
    hard = turns != "none" or error > 0.27
    strong = hard and _tried(seen, labels, FAINT_POWER)[1][turns].mean() < error + 0.04
    return turns, FAINT_POWER if strong else 1.0


def _variances(rows: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's variance between classes and within them: the two mean squares of an analysis of variance."""
    means, classes = class_means(rows, labels)[labels], len(labels.unique())
    between = (means - rows.mean(0)).square().sum(0) / (classes - 1)
    return between, (rows - means).square().sum(0) / max(1, len(rows) - classes)


def marks_matter(plain: Tensor, marked: Tensor, labels: Tensor) -> bool:
    """Whether the small marks of a class lie in like places, as dots do and specks do not."""
    marks = F.avg_pool2d(marked * (dilate(dilate(plain)) < 0.05), 4).flatten(1)
    between, within = _variances(F.normalize(marks, eps=0.1), labels)
    return bool(labels.bincount().max() > 1 and between.sum() > 1.4 * within.sum() + 1e-4)
