"""What matters, worked out from the examples: turns, faint ink and small marks."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.imaging.moments import moments
from bsnn_lib.imaging.warps import dilate, resample
from bsnn_lib.models.calibration import rank_in_class
from bsnn_lib.models.plus.features import Neurons, edges_and_bars
from bsnn_lib.models.plus.readout import class_means
from bsnn_lib.models.plus.retina import even_pen, rounded

_ANGLES = torch.arange(16, dtype=torch.float32) * math.pi / 8
_TURNS = torch.stack([_ANGLES.cos(), -_ANGLES.sin(), _ANGLES.sin(), _ANGLES.cos()], dim=1).view(-1, 2, 2)
_ANY = torch.cat([_TURNS, _TURNS * torch.tensor([-1, 1])])
POSES = {"none": _ANY[:1], "flips": _ANY[::8], "any": _ANY}  # (m, 2, 2): the ways round that a symbol may lie
MOST_COMPARED = 600  # examples
FAINT_POWER = 3.0  # Ink to this power loses its faint lines, and the blur between close strokes.


def _alignment(seen: Tensor, labels: Tensor) -> float:
    """1 if the long axes of each class's examples are parallel, and 0 if they point anywhere."""
    _, _, xx, yy, xy = moments(seen)
    axes = torch.stack([xx - yy, 2 * xy], dim=1) / (xx + yy)[:, None]
    fellows, lengths = (labels[:, None] == labels).fill_diagonal_(False), axes.norm(dim=1)
    return float((axes @ axes.T)[fellows].sum() / (lengths[:, None] * lengths)[fellows].sum().clamp_min(1e-9))


def _neighbours(seen: Tensor, labels: Tensor, power: float) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """For each key of POSES, and "tilted": each example's log distance to its nearest fellow; each class's error."""
    viewed, filters = rounded(even_pen(seen) ** power, 0.5), edges_and_bars().to(seen)

    def codes(pose: Tensor) -> Tensor:
        posed = resample(viewed, pose.expand(len(viewed), 2, 2), viewed.new_zeros(len(viewed), 2, 1, 1))
        return F.normalize(
            in_chunks(lambda some: Neurons().episodic_maps(some, filters, 5, stride=2), posed).flatten(1)
        )

    posed = torch.stack([codes(pose) for pose in _ANY.to(seen)])
    log_distance = (2 - 2 * posed @ posed[0].T).clamp_min(1e-4).log() / 2
    log_distance.diagonal(dim1=1, dim2=2).fill_(torch.inf)
    same, paired = labels[:, None] == labels, labels.bincount()[labels] > 1
    # A step either way from a pose is no more than a hand's unsteadiness.
    steps = {
        "none": [0, 1, 15],
        "tilted": [0, 1, 2, 14, 15],
        "flips": [i + j for i in (0, 1, 7, 8, 9, 15) for j in (0, 16)],
        "any": list(range(32)),
    }
    own, errors = {}, {}
    for turns, poses in steps.items():
        nearest = log_distance[poses].amin(0)[paired]
        own[turns], other = (nearest.where(which[paired], torch.inf).amin(1) for which in (same, ~same))
        # The nearest neighbour's near misses count in part.
        errors[turns] = class_means(((own[turns] - other) / 0.08).sigmoid()[:, None], labels[paired])[:, 0]
    return own, errors


def turns_and_power(seen: Tensor, labels: Tensor, whole: Tensor | None = None) -> tuple[str, float]:
    """The key of POSES, and the power of the ink, that suit these examples, by their nearest neighbours.

    `whole` has the examples' pictures, with the marks that their ink lacks.
    """
    sizes = labels.bincount()
    few = rank_in_class(labels) < min(10, max(5, 50 // len(sizes)))
    if few.sum() > MOST_COMPARED or (sizes > 2).sum() < max(2, len(sizes) / 2):
        return "none", 1.0
    own, errors = _neighbours(seen[few], labels[few], 1.0)
    enough = sizes.median() >= 5
    if not (enough and _alignment(seen[few], labels[few]) < 0.18):
        # Tilted symbols gain from turns too, and then 6 is lost to 9. So turns must also beat a mere tilt, unless
        # enough examples show that the symbols point anywhere. A tilt merges + with ×, so it may only lower an error.
        own["none"], errors["none"] = own["tilted"], errors["none"].minimum(errors["tilted"])
    if errors["none"].mean() < 0.12:  # There is too little to gain.
        return "none", 1.0

    def better(turns: str, than: str, by: float, risk: float = 0.03) -> bool:
        rise = errors[turns] - errors[than]
        merged = ((rise > 0.25) & (errors[than] < 0.3)).sum() > 1  # as 6 would with 9
        return bool((own[than] - own[turns]).mean() > by and rise.mean() < risk and not merged)

    turns = "flips" if better("flips", "none", by=0.08) else "none"
    turns = (
        "any"
        if better("any", "none", 0.1, 0.08 if enough else 0.01) and better("any", "flips", 0.03, risk=0.13)
        else turns
    )
    if turns != "none" and whole is not None:  # A turn would also merge a line above with a line below.
        in_pictures = _neighbours(whole[few], labels[few], 1.0)[1]
        turns = "none" if ((in_pictures[turns] > 0.3) & (in_pictures["none"] < 0.05)).sum() > 1 else turns
    error = errors[turns].mean()
    # Losing faint ink costs easy collections a little, and mends much in some hard ones.
    hard = turns != "none" or error > 0.27
    strong = hard and _neighbours(seen[few], labels[few], FAINT_POWER)[1][turns].mean() < error + 0.04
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
