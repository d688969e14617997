"""Labelling a pile from a few examples: which of its images BSNNPlus should learn from, and as what."""

import math

import numpy as np
import torch
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from bsnn_lib.imaging.chunks import in_chunks
from bsnn_lib.models.plus.readout import Readout
from bsnn_lib.models.plus.replay import deform
from bsnn_lib.models.plus.unlabelled.graph import Coder, diffuse, distinct, neighbour_graph, poisson
from bsnn_lib.models.plus.vision import Vision

FEWEST, MANY = 4, 40  # pile images for each class: too few to use, and enough for neighbours to outvote the model
CROSSING = 0.03  # Classes are clearly apart if less than this share of the edges' weight runs between them.
CORE = 0.7  # the most typical share of a class
MOST_IN_CORE, MOST_KEPT = 100, 200  # of each class
UNTAUGHT = 0.2  # A smaller share of a class may be a rare style. A larger one is taken for an untaught class.


def _one_hot(answers: np.ndarray, classes: int) -> np.ndarray:
    return (answers[:, None] == np.arange(classes)).astype(np.float32)


def _vote(graph: sparse.csr_array, beliefs: np.ndarray, rounds: int) -> np.ndarray:
    """Neighbours vote on the beliefs, then on their own majority."""
    for _ in range(rounds):
        beliefs = diffuse(graph, beliefs, steps=12, keep=0.1) ** 3
        beliefs /= beliefs.sum(1, keepdims=True)
    return beliefs


def _levelled(potentials: np.ndarray) -> np.ndarray:
    """The potentials, each class's raised or lowered until the classes lead about equally often."""
    count, classes = potentials.shape
    potentials = potentials / (potentials.std() + 1e-12)
    for step in 0.6 * 0.93 ** np.arange(40):
        excess = np.bincount(potentials.argmax(1), minlength=classes) * classes / count - 1
        potentials -= step * excess.clip(max=1)
    return potentials


def partition(graph: sparse.csr_array, labels: np.ndarray, proba: np.ndarray) -> np.ndarray:
    """One-hot classes (n, classes) that cut few edges. The graph's first rows are the examples.

    An odd example can lose its whole class to another. So the graph is cut in three ways, and the best is kept.
    """
    count, classes = proba.shape
    given = _one_hot(np.pad(labels, (0, count - len(labels)), constant_values=-1), classes)
    from_examples, from_model = poisson(graph, given), poisson(graph, proba**4)

    def cut(potentials: np.ndarray) -> tuple[float, np.ndarray]:
        parts = _one_hot(_vote(graph, _one_hot(potentials.argmax(1), classes), rounds=2).argmax(1), classes)
        # A part is named by the examples that lie in it, and by what the model makes of it.
        believed = parts.T @ proba / parts.sum(0).clip(1)[:, None]
        examples_in = diffuse(graph, parts, steps=5).T @ given / given.sum(0)
        names = linear_sum_assignment(examples_in + believed, maximize=True)[1]
        # The normalised cut. Its constant counts against a class that has shrunk to an island.
        edges = parts.T @ (graph @ parts)
        inside = (edges.diagonal() - 0.01 * edges.sum() / classes) / edges.sum(1).clip(1e-9)
        return inside.clip(0).sum() + 0.2 * believed[np.arange(classes), names].sum(), parts[:, names.argsort()]

    cuts = map(cut, [from_examples + from_model / 10, from_examples / 3 + from_model, _levelled(from_model)])
    return max(cuts, key=lambda found: found[0])[1]


def with_stray_stroke(seen: Tensor, generator: torch.Generator) -> Tensor:
    """Each (s, s) image with one more straight stroke, which crosses or touches its ink at a random place."""
    side = seen.shape[1]
    at = torch.multinomial(seen.flatten(1).cpu() ** 2 + 1e-9, 1, generator=generator)[..., None]
    angle, shift, length = torch.rand(3, len(seen), 1, 1, generator=generator)
    down, across = torch.arange(side)[:, None] - at // side, torch.arange(side) - at % side
    cos, sin = (math.pi * angle).cos(), (math.pi * angle).sin()
    past_the_end = ((across * cos + down * sin - 10 * (shift - 0.5)).abs() - 3.5 - 5 * length).relu()
    return seen.maximum((2 - past_the_end.hypot(down * cos - across * sin)).clamp(0, 1).to(seen))


def _sample(answers: np.ndarray, sureness: np.ndarray, share: float, most: int, priority: np.ndarray) -> np.ndarray:
    """Of each class's surer `share`, the `most` rows with the lowest `priority`."""
    chosen = []
    for label in np.unique(answers[answers >= 0]):
        members = np.flatnonzero(answers == label)
        surer = members[np.argsort(-sureness[members])[: math.ceil(share * len(members))]]
        chosen += list(surer[np.argsort(priority[surer])[:most]])
    return np.array(chosen, dtype=int)


def _untaught(
    graph: sparse.csr_array, labels: np.ndarray, answers: np.ndarray, unfamiliarity: np.ndarray
) -> np.ndarray:
    """Which rows lie in a large region that is unfamiliar, and more so than the surroundings of its examples."""
    level = diffuse(graph, np.log(unfamiliarity.clip(0.1))[:, None], steps=10)[:, 0]
    usual = np.zeros(labels.max() + 1)
    np.maximum.at(usual, labels, level[: len(labels)] + 0.2)
    unfamiliar = level > usual[answers]
    return unfamiliar & (np.bincount(answers, unfamiliar) > UNTAUGHT * np.bincount(answers))[answers]


def label_pile(
    vision: Vision,
    seen: Tensor,
    labels: Tensor,
    pile: Tensor,
    proba: Tensor,
    unfamiliarity: Tensor,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """The rows of `pile` to learn from, perhaps none, and their classes.

    `proba` and `unfamiliarity` are what the model makes of the pile, having learnt from `seen` and `labels` alone.
    """
    taught, classes, known = len(seen), proba.shape[1], labels.cpu().numpy()
    rows = distinct(torch.cat([seen, pile])) - taught
    rows = rows[rows >= 0]
    # A turned symbol is no neighbour of an upright one, so where symbols may turn the graph says little.
    # A few filled objects cluster by their lighting.
    many, upright = len(rows) >= MANY * classes, vision.turns == "none"
    if len(rows) < FEWEST * classes or not (many or (upright and not vision.filled)):
        return labels[:0], labels[:0]
    images = torch.cat([seen, pile[rows]])
    alone = np.concatenate([_one_hot(known, classes), proba[rows].cpu().numpy()])
    everyone, priority = np.arange(len(images)), torch.rand(len(images), generator=generator).numpy()
    coder = Coder.fit(vision, images, generator)
    codes = coder.encode(images)
    graph = neighbour_graph(codes.cpu().numpy(), min(10, 1 + len(images) // classes // 4))
    parts = partition(graph, known, alone)
    answers = np.concatenate([known, parts[taught:].argmax(1)])
    untaught = _untaught(graph, known, answers, np.pad(unfamiliarity[rows].cpu().numpy(), (taught, 0)))

    # A rare style is an island, which a chance edge or two attach to any class. It is often a common style with one
    # more stroke, so a read-out learns each class's core with stray strokes, and judges the rest.
    typical = diffuse(graph, alone, steps=12, keep=0.1)[everyone, answers]
    core = np.union1d(
        _sample(np.where(untaught, -1, answers), typical, CORE, MOST_IN_CORE, priority), everyone[:taught]
    )
    copies = coder.encode(deform(with_stray_stroke(images[core].repeat(2, 1, 1), generator), generator))
    targets = torch.from_numpy(answers[core]).to(labels).repeat(3)
    readout = Readout.fit(torch.cat([codes[core], copies]), targets, classes, generator)
    judged = (10 * in_chunks(readout, codes, 500)).softmax(1).cpu().numpy()

    if many and upright and 1 - (parts * diffuse(graph, parts, steps=1)).sum(1).mean() < CROSSING:
        beliefs, share = _vote(graph, judged + parts / 3, rounds=3), 0.99
    else:  # The classes overlap or are small. The more examples there are, the more the model's own answer counts.
        graph_or_model = (classes * parts + 2 * (taught - classes) * alone) / taught
        beliefs, share = judged + diffuse(graph, judged, steps=5, keep=0.3) + graph_or_model, 0.85
    answers = beliefs.argmax(1)

    # An image that is joined mostly to examples of other classes is left out, so that it cannot outvote the user.
    links = graph[:, :taught] @ alone[:taught]
    usable = (everyone >= taught) & ~untaught & (links.sum(1) <= 2 * links[everyone, answers])
    usable &= upright | (answers == alone.argmax(1))
    lead = np.diff(np.sort(beliefs)[:, -2:])[:, 0]
    # Of a large class, the images that the read-out found harder have more to teach.
    priority = priority / np.sqrt(1.001 - judged[everyone, answers])
    kept = _sample(np.where(usable, answers, -1), lead, share, MOST_KEPT, priority)
    return torch.from_numpy(rows[kept - taught]).to(labels), torch.from_numpy(answers[kept]).to(labels)
