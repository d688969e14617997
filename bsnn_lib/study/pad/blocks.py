"""A drawn digit on its way through BSNN's six blocks."""

from typing import Any

import numpy as np
import torch
from scipy.ndimage import center_of_mass
from torch import nn

from bsnn_lib.datasets.ambiguous import AIM, BOUND, cnn_answers, perturb, wrong_targets
from bsnn_lib.models.bsnn.model import BSNN
from bsnn_lib.models.bsnn.reselection import candidates_of
from bsnn_lib.study.pad.panels import Panel, Strokes, inked, leading, tiled
from bsnn_lib.study.pad.widget import Pad

SIDE, BOX, PEN = 28, 20, 2.6  # in pixels: MNIST's image, the box that its digits fill, and their usual stroke
SMALLEST = 0.25  # of the pad. A smaller drawing may be only the start of a digit, and does not fill the box.
PATHWAYS = {
    "layer1": "layer 1",
    "layer2": "episodic",
    "semantic": "semantic",
    "position16": "16 PNeurons",
    "position64": "64 PNeurons",
    "relation": "RNeurons",
}
_TURN = np.linspace(0, 1, 16)
FIVE = [
    [
        (0.7, 0.17),
        (0.38, 0.2),
        *zip(0.47 + 0.21 * np.sin(4.7 * _TURN - 0.7), 0.63 - 0.2 * np.cos(4.7 * _TURN - 0.7), strict=True),
    ]
]


def like_mnist(strokes: Strokes) -> np.ndarray:
    """The drawing as MNIST has its digits: fitted to a box, with its centre of mass in the middle."""
    points = np.concatenate(strokes)
    scale = (BOX - PEN) / SIDE / max(np.ptp(points, axis=0).max(), SMALLEST)
    middle = (points.min(0) + points.max(0)) / 2
    boxed = [0.5 + scale * (np.array(stroke) - middle) for stroke in strokes]
    shift = (SIDE / 2 - np.array(center_of_mass(inked(boxed, SIDE, PEN / SIDE)))[::-1]) / SIDE
    return inked([stroke + shift for stroke in boxed], SIDE, PEN / SIDE)


class BlocksPad(Pad):
    """Shows what a BSNN, fitted to digits, makes of a drawn one. The perturbation is made against `victim`."""

    slider = "Adversarial perturbation"

    def __init__(self, model: BSNN, victim: nn.Module, drawing: Strokes = FIVE) -> None:
        self.model, self.victim, self.drawing = model, victim, drawing
        self._attacked = np.zeros((2, 1, SIDE, SIDE), np.float32)  # the last digit, before and after

    def perturbed(self, clean: np.ndarray, share: float) -> np.ndarray:
        """A (1, 28, 28) digit with a share of the change that makes it an ambiguous one."""
        if share == 0:
            return clean
        if not np.array_equal(clean, self._attacked[0]):  # While the slider moves, the attack stays the same.
            target = wrong_targets(cnn_answers(self.victim, clean), AIM)
            self._attacked = np.stack([clean, perturb(self.victim, clean, target, BOUND)])
        return (clean + share * (self._attacked[1] - clean)).clip(0, 1)

    def answer(self, strokes: Strokes, share: float = 0, **_: Any) -> list[Panel]:
        if not strokes:
            return [Panel("Draw a digit")]
        model, X = self.model, self.perturbed(like_mnist(strokes)[None], share)
        episodic, semantic, positions, relations = (
            model.features(X, name)[0] for name in ("layer2", "semantic", "position64", "relation")
        )
        stages = {name: proba[0] for name, proba in model.stage_proba(X).items()}
        votes = [(name, *leading(model.classes_, stages[stage])[0]) for stage, name in PATHWAYS.items()]
        fused = [PATHWAYS[name] for name in model.fused.split("+")]
        return [
            Panel("The input", f"An ordinary CNN reads {cnn_answers(self.victim, X)[0]}.", tiled(model.seen(X), 1)),
            Panel("1 · Episodic maps", "Where each learnt feature responds", tiled(episodic, 7)),
            Panel("2 · Semantic maps", "Similar features, merged", tiled(semantic, 3)),
            Panel("3 · Positions", "Each semantic feature's PNeurons", tiled(positions, 3)),
            Panel(
                "4 · Relations",
                "Where the column's feature lies, seen from the row's",
                tiled(_arrows(relations), len(relations)),
            ),
            Panel("5 · Pathways' votes", bars=[(f"{name}: {label}", sure) for name, label, sure in votes]),
            Panel("5 · Fusion", f"Of {', '.join(fused)}", bars=leading(model.classes_, stages["integrated"], 6)),
            self._second_look(stages["integrated"], stages["reselected"], positions),
        ]

    def _second_look(self, first: np.ndarray, second: np.ndarray, positions: np.ndarray) -> Panel:
        classes, order = self.model.classes_, np.argsort(-first, kind="stable")
        close = int(candidates_of(torch.from_numpy(first).log()[None], self.model.closeness).sum())
        rivals = classes[order[: max(close, 2)]]
        among, answer = " and ".join(map(str, rivals)), classes[second.argmax()]
        if close > 1:
            note = f"A close call between {among}. By the features that tell them apart, it is {answer}."
        else:
            note = f"No close call, so {answer} stands. Between {among}, it would attend to these positions."
        return Panel(
            f"6 · Second look: {answer}", note, tiled(positions, 3, self.model.selection(rivals)["position64"])
        )


def _arrows(relations: np.ndarray) -> np.ndarray:
    """(k, k, 3, 3) RNeurons as k² pictures of their population vectors: each direction weighted by its response."""
    steps = np.arange(-1, 2) + 1j * np.arange(-1, 2)[:, None]  # x + iy
    vectors = (relations * steps / np.maximum(abs(steps), 1)).sum((2, 3)).ravel()
    tips = 0.42 * vectors / max(abs(vectors).max(), 1e-6)
    arrows = 0.5 + 0.5j + tips[:, None] * np.array([-1, 1, 0.2 + 0.5j, 1, 0.2 - 0.5j])
    return np.stack([inked([list(zip(arrow.real, arrow.imag, strict=True))], 24, 0.08) for arrow in arrows])
