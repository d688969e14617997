"""How the Neocognitron's S planes learn. Every rule is local and Hebbian, and no weight ever decreases."""

import torch
import torch.nn.functional as F
from sklearn.cluster import AgglomerativeClustering
from torch import Tensor

from bsnn_lib.imaging.canvas import gaussian
from bsnn_lib.models.neocognitron.cells import Planes, fields, s_cells, vc_cells

MOST_CANDIDATES = 600  # The teacher compares every pair of a class's candidates.
TEACHING_Q = 1e4  # So large that the 1s in an S-cell's equation, and with them the input's contrast, hardly count.


def untrained(count: int, inputs: int, c: Tensor, generator: torch.Generator) -> Planes:
    """Small random excitation, so that the planes differ, and no inhibition, so that any pattern can claim one."""
    a = torch.rand(count, inputs, *c.shape, generator=generator).to(c.device) / 2 * c
    return Planes(a, c.new_zeros(count), c)


def strength(patterns: Tensor, c: Tensor) -> Tensor:
    """Vc for receptive fields (..., k, window, window)."""
    return (c * patterns**2).sum((-3, -2, -1)).sqrt()


def reinforce(planes: Planes, which: Tensor, patterns: Tensor, q: float) -> None:
    """a(j, k, v) += q c(v) u(k, n* + v) and b(j) += q Vc(n*).

    Plane which[i] learns patterns[i], (k, window, window): the field of its representative cell n*.
    """
    planes.a.index_add_(0, which, q * planes.c * patterns)
    planes.b.index_add_(0, which, q * strength(patterns, planes.c))


def self_organise(planes: Planes, u: Tensor, r: float, q: float) -> None:
    """Unsupervised learning from each of u, (n, k, h, h), in turn.

    The strongest plane wins each column, and a plane learns at the strongest of the columns that it won.
    """
    window = len(planes.c)
    for one, patterns in zip(u[:, None], fields(u, window), strict=True):
        s = s_cells(one, planes, r, window // 2)[0].flatten(1)
        best, winner = s.max(0, keepdim=True)
        response, cell = torch.zeros_like(s).scatter_(0, winner, best).max(1)
        fired = response > 0
        reinforce(planes, fired.nonzero()[:, 0], patterns.flatten(0, 1)[cell[fired]], q)


def line_segments() -> Tensor:
    """The teacher's 12 patterns for S1, (12, 1, 3, 3).

    A soft line in four orientations, with the representative cell on it or a pixel to either side. Handwriting
    is thicker than a pixel, and the cells beside the line learn its borders.
    """
    at = torch.arange(-1.0, 2.0)
    angles = torch.arange(4)[:, None, None, None] * torch.pi / 4
    across = at * angles.sin() + at[:, None] * angles.cos()
    return gaussian(across - at[:, None, None], 0.6).view(12, 1, 3, 3)


def strong_fields(u: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
    """The fields of one image, (k, h, h), whose Vc is over half its largest, and their Vc, strongest first."""
    vc, order = vc_cells(u[None], c, len(c) // 2).flatten().sort(descending=True, stable=True)
    strong = vc > vc[0] / 2
    return fields(u[None], len(c)).flatten(0, 2)[order[strong]], vc[strong]


def chosen_patterns(u: Tensor, labels: Tensor, count: int, c: Tensor, variations: int = 5) -> Tensor:
    """A teacher's patterns for a higher level, from labelled inputs u: (count, variations, k, window, window).

    The classes take the planes in turn. For each plane the teacher picks the representative cell whose pattern
    best fills what the planes so far miss in that class, and adds its nearest variations there.
    """
    found = [strong_fields(image, c)[0] for image in u]
    patterns = torch.cat(found)
    classes = torch.cat([label.expand(len(some)) for label, some in zip(labels, found, strict=True)])
    unit = F.normalize((c.sqrt() * patterns).flatten(1))
    covered = unit.new_zeros(len(unit))
    chosen = []
    for label in classes.unique().repeat(count)[:count]:
        own = (classes == label).nonzero()[:MOST_CANDIDATES, 0]
        likeness = unit[own] @ unit[own].T
        best = (likeness - covered[own]).relu().sum(1).argmax()
        covered = covered.maximum(unit @ unit[own[best]])
        chosen.append(patterns[own[likeness[best].argsort(descending=True)].repeat(variations)[:variations]])
    return torch.stack(chosen)


def teach(patterns: Tensor, c: Tensor) -> Planes:
    """Supervised learning: plane j is reinforced by each of patterns[j], (variations, k, window, window)."""
    planes = Planes(torch.zeros_like(patterns[:, 0]), c.new_zeros(len(patterns)), c)
    for variation in patterns.unbind(1):
        reinforce(planes, torch.arange(len(patterns), device=c.device), variation, TEACHING_Q)
    return planes


def add_if_silent(u: Tensor, c: Tensor, theta: float, most: int) -> Planes:
    """Wherever a strong input leaves every plane silent, add the plane a = c·u / Vc, up to `most` planes."""
    a = u.new_zeros(0, u.shape[1] * c.numel())
    for image in u:
        patterns, vc = strong_fields(image, c)
        patterns = (patterns / vc[:, None, None, None]).flatten(1)
        silent = patterns[(patterns @ a.T <= theta).all(1)]
        while len(silent) and len(a) < most:
            a = torch.cat([a, silent[:1] * c.flatten().repeat(u.shape[1])])
            silent = silent[silent @ a[-1] <= theta]
    return Planes(a.view(len(a), u.shape[1], *c.shape), c.new_ones(len(a)), c)


def joins(excitation: Tensor, count: int) -> Tensor:
    """Which S planes feed each of `count` C planes, as (count, j) of 0 and 1.

    Planes count as similar if their pooled responses to the training images, (n, j, h, h), are.
    """
    responses = F.normalize(excitation.transpose(0, 1).flatten(1))
    distances = (1 - responses @ responses.T).cpu().numpy()
    groups = AgglomerativeClustering(count, metric="precomputed", linkage="complete").fit_predict(distances)
    return F.normalize(F.one_hot(torch.from_numpy(groups)).T.contiguous().to(excitation), p=1)


def needed_examples(unit: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Which of n unit patterns need an S4 plane: those that the planes so far do not name rightly by `margin`."""
    cosines, same = (unit @ unit.T).cpu(), (labels[:, None] == labels).cpu()
    right, wrong = torch.full([len(unit)], -1.0), torch.zeros(len(unit))
    needed = torch.zeros(len(unit), dtype=torch.bool)
    while (doubtful := (right - wrong < margin) & ~needed).any():
        new = doubtful.byte().argmax()
        needed[new] = True
        right = torch.where(same[new], right.maximum(cosines[new]), right)
        wrong = torch.where(same[new], wrong, wrong.maximum(cosines[new]))
    return needed.to(unit.device)
