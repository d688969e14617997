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
from bsnn_lib.models.plus.shapes import View
from bsnn_lib.models.plus.unlabelled.graph import Coder, diffuse, distinct, neighbour_graph, poisson

FEWEST, MANY = 4, 40  # pile images for each class: too few to use, and enough for neighbours to outvote the model
CROSSING = 0.03  # Classes are clearly apart if less than this share of the edges' weight runs between them.
CORE = 0.7  # the most typical share of a class
MOST_IN_CORE, MOST_KEPT = 100, 200  # of each class
UNTAUGHT = 0.2  # A smaller share of a class may be a rare style. A larger one is taken for an untaught class.
# A pile that would change more of the first model's answers than this is grouped by something else, such as its tilt.
OVERRULED, OVERRULED_BY_MANY = 0.2, 0.4
STRAYS = 0.3  # Above this share, the first model is near guessing, and a small pile would only repeat its mistakes.
BELIEVED = 0.5  # A class is found in a part if the first model gives it this share of the part's likeliest class.


class UnusablePile(Exception):
    """The pile cannot be labelled safely. The message ends the sentence "Nothing was learnt, since ..."."""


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
    """One-hot classes (n, classes) that cut few edges. The graph's first rows have `labels`, or -1 for none.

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


def parts_found(codes: np.ndarray, labels: np.ndarray, proba: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """The graph of the codes, and `partition` among those classes that the pile holds.

    A cut gives every class a part. One that the pile lacks takes a piece of another, in which the model does not
    believe. So such classes are dropped, and the rest is cut again. A large part that lies clearly apart is no piece
    of another, and needs less belief: after one example, the model may take most 9s for 4s.
    """
    (count, classes), taught = proba.shape, len(labels)
    graph, present = neighbour_graph(codes, min(10, 1 + count // classes // 4)), np.arange(classes)
    while len(present) >= max(2, classes / 2):
        among, parts = proba[:, present] + 1e-9, np.zeros_like(proba)
        known = np.where(np.isin(labels, present), np.searchsorted(present, labels), -1)
        parts[:, present] = partition(graph, known, among / among.sum(1, keepdims=True))
        believed, sizes, edges = parts[taught:].T @ proba[taught:], parts.sum(0), parts.T @ (graph @ parts)
        apart = (edges.diagonal() > (1 - CROSSING) * edges.sum(1)) & (sizes > max(MANY, count / len(present) / 2))
        least = np.where(apart, BELIEVED / 3, BELIEVED) * believed.max(1)
        found = present[(believed.diagonal() > least)[present]]
        if len(found) == len(present):
            return graph, parts
        present = found
    raise UnusablePile("most of the classes could not be found in it")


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


def _strays(codes: Tensor, labels: Tensor) -> float:
    """Of the examples that have a fellow, the share whose nearest is of another class."""
    rows = (labels.bincount()[labels] > 1).nonzero()[:, 0]
    if not len(rows := rows[:: 1 + len(rows) // 1000]):
        return 0.0
    nearest = (codes[rows] @ codes.T).scatter_(1, rows[:, None], -torch.inf).argmax(1)
    return float((labels[nearest] != labels[rows]).float().mean())


def label_pile(
    views: list[View], labels: Tensor, proba: Tensor, unfamiliarity: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor, bool]:
    """The rows of the pile to learn from, their classes, and whether the pile is large enough to outvote the model.

    Each view has the examples, and then the pile.
    `proba` and `unfamiliarity` are what the model makes of the pile, having learnt from the examples alone.
    """
    taught, classes, known, vision = len(labels), proba.shape[1], labels.cpu().numpy(), views[0].vision
    rows = distinct(views[0].images) - taught
    rows = rows[rows >= 0]
    # A turned symbol is no neighbour of an upright one, so where symbols may turn the graph says little.
    # A few filled objects cluster by their lighting.
    many, upright = len(rows) >= MANY * classes, vision.turns == "none"
    if len(rows) < (least := (FEWEST if upright and not vision.filled else MANY) * classes):
        raise UnusablePile(f"it takes {least:,} new and different images")
    everyone = np.arange(taught + len(rows))
    images = [view.images[np.concatenate([everyone[:taught], taught + rows])] for view in views]
    alone = np.concatenate([_one_hot(known, classes), proba[rows].cpu().numpy()])
    priority = torch.rand(len(everyone), generator=generator).numpy()
    coders = [Coder.fit(view.vision, seen, generator) for view, seen in zip(views, images, strict=True)]

    def encoded(images: list[Tensor]) -> Tensor:
        return torch.cat([v.weight**0.5 * c.encode(seen) for v, c, seen in zip(views, coders, images, strict=True)], 1)

    codes = encoded(images)
    graph, parts = parts_found(codes.cpu().numpy(), known, alone)
    if not many and _strays(codes[:taught], labels) > STRAYS:
        raise UnusablePile("it is small, and the examples of a class are too unlike one another to label it")
    found = parts[taught:].sum(0) > 0
    answers = np.concatenate([known, parts[taught:].argmax(1)])
    untaught = _untaught(graph, known, answers, np.pad(unfamiliarity[rows].cpu().numpy(), (taught, 0)))

    # A rare style is an island, which a chance edge or two attach to any class. It is often a common style with one
    # more stroke, so a read-out learns each class's core with stray strokes, and judges the rest.
    typical = diffuse(graph, alone, steps=12, keep=0.1)[everyone, answers]
    core = np.union1d(
        _sample(np.where(untaught, -1, answers), typical, CORE, MOST_IN_CORE, priority), everyone[:taught]
    )
    copies = encoded([deform(with_stray_stroke(seen[core].repeat(2, 1, 1), generator), generator) for seen in images])
    targets = torch.from_numpy(answers[core]).to(labels).repeat(3)
    readout = Readout.fit(torch.cat([codes[core], copies]), targets, classes, generator)
    judged = (10 * in_chunks(readout, codes, 500)).softmax(1).cpu().numpy()

    if many and upright and 1 - (parts * diffuse(graph, parts, steps=1)).sum(1).mean() < CROSSING:
        beliefs, share = _vote(graph, judged + parts / 3, rounds=3), 0.99
    else:  # The classes overlap or are small. The more examples there are, the more the model's own answer counts.
        graph_or_model = (classes * parts + 2 * (taught - classes) * alone) / taught
        beliefs, share = judged + diffuse(graph, judged, steps=5, keep=0.3) + graph_or_model, 0.85
    answers = beliefs.argmax(1)
    if np.mean((answers != alone.argmax(1))[taught:]) > (OVERRULED_BY_MANY if many else OVERRULED):
        raise UnusablePile("its images do not group as the examples do")

    # An image that is joined mostly to examples of other classes is left out, so that it cannot outvote the user.
    links = graph[:, :taught] @ alone[:taught]
    usable = (everyone >= taught) & ~untaught & (links.sum(1) <= 2 * links[everyone, answers])
    usable &= found[answers]
    usable &= (many and upright) | (answers == alone.argmax(1))
    lead = np.diff(np.sort(beliefs)[:, -2:])[:, 0]
    # Of a large class, the images that the read-out found harder have more to teach.
    priority = priority / np.sqrt(1.001 - judged[everyone, answers])
    kept = _sample(np.where(usable, answers, -1), lead, share, MOST_KEPT, priority)
    if len(np.unique(answers[kept])) < 2:
        raise UnusablePile("most of the classes could not be found in it")
    return torch.from_numpy(rows[kept - taught]).to(labels), torch.from_numpy(answers[kept]).to(labels), many
