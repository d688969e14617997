"""The paper's diagrams and its pictures of population codes, drawn from a fitted BSNN."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bsnn_lib.models.bsnn.model import BSNN, FUSED
from bsnn_lib.models.bsnn.reselection import CLOSE
from bsnn_lib.study.figures.inspection import concept, visible_of
from bsnn_lib.study.figures.plots import BLUE, ORANGE, picture


def mosaic(axes: Axes, tiles: Any, title: str = "", kept: np.ndarray | None = None) -> None:
    """(rows, columns, h, w) tiles on one scale, with lines between them. Tiles that are not `kept` are blanked."""
    tiles = np.asarray(tiles)
    rows, columns, height, width = tiles.shape
    shown = tiles if kept is None else tiles * kept.reshape(rows, columns, 1, 1)
    picture(axes, shown.swapaxes(1, 2).reshape(rows * height, -1), title, limit=np.abs(tiles).max())
    for draw, count, size in (axes.axhline, rows, height), (axes.axvline, columns, width):
        for line in range(1, count):
            draw(line * size - 0.5, color=ORANGE, linewidth=0.6)


def in_rows(maps: Any, rows: int) -> np.ndarray:
    return np.asarray(maps).reshape(rows, -1, *maps.shape[-2:])


def relationship_matrix(axes: Axes, matrix: np.ndarray, title: str, kept: np.ndarray | None = None) -> None:
    """(8, 8, 3, 3) RNeuron responses, as in figure 13. Directions and distances each fill the colour scale."""
    shown, is_distance = matrix.copy(), np.arange(9).reshape(3, 3) == 4
    for neurons in is_distance, ~is_distance:
        values = matrix[..., neurons] - max(matrix[..., neurons].min(), 0)
        shown[..., neurons] = values / np.abs(values).max()
    mosaic(axes, shown, title, kept)
    ticks, names = np.arange(len(matrix)) * 3 + 1, [f"S{j + 1}" for j in range(len(matrix))]
    axes.set(xticks=ticks, xticklabels=names, yticks=ticks, yticklabels=names, xlabel="to", ylabel="from")
    axes.grid(False)


def _procedure(steps: list[str], title: str) -> tuple[Figure, list[Axes]]:
    """A column of boxes joined by arrows, and beside each an empty panel for its example."""
    figure, axes = plt.subplots(len(steps), 2, figsize=(8.5, 1.45 * len(steps)), width_ratios=[1, 1.15])
    style = {"boxstyle": "round,pad=0.7", "facecolor": (*BLUE, 0.12), "edgecolor": BLUE}
    above = None
    for step, panel in zip(steps, axes[:, 0], strict=True):
        panel.set_axis_off()
        box = panel.text(0.5, 0.5, step, ha="center", va="center", bbox=style)
        if above:
            arrow = {"arrowstyle": "-|>", "color": BLUE, "shrinkA": 9, "shrinkB": 9}
            panel.annotate("", (0.5, 1), (0.5, 0), xycoords=box, textcoords=above, arrowprops=arrow).set_in_layout(
                False
            )
        above = box
    figure.suptitle(title)
    return figure, list(axes[:, 1])


def training_procedure(model: BSNN, image: np.ndarray, label: int) -> Figure:
    """Figure 1."""
    figure, panels = _procedure(
        [
            "A training image",
            "Block 1: episodic features\na two-layer CDBN, without labels",
            "Block 2: semantic features\nk-means on their reconstructions",
            "Block 3: positions\nPNeurons around the object's centre",
            "Block 4: relationships and concepts\nRNeurons, averaged over each class",
            "Block 5: a classifier for each pathway,\nand the pathway's weight",
        ],
        "Figure 1: training",
    )
    picture(panels[0], image)
    mosaic(panels[1], in_rows(model.features([image], "layer2")[0], 4), "40 episodic maps")
    mosaic(panels[2], in_rows(model.features([image], "semantic")[0], 2), "8 semantic maps")
    mosaic(panels[3], in_rows(model.features([image], "position16")[0], 2), "8 position matrices")
    mosaic(panels[4], concept(model, "relation", label), f"the concept of {label}")
    panels[5].barh(FUSED[::-1], model.weights_.tolist()[::-1])
    panels[5].set(xlabel="weight")
    return figure


def recognition_procedure(model: BSNN, image: np.ndarray) -> Figure:
    """Figure 2, for an ambiguous image."""
    figure, panels = _procedure(
        [
            "A new image",
            "Blocks 1–4: episodic, semantic\nand structural features",
            "Block 5: each pathway answers",
            "Bayesian fusion. One candidate is the answer;\nan unfamiliar image can start a new concept",
            "Block 6: with several candidates,\nre-select features and decide among them",
        ],
        "Figure 2: recognition",
    )
    proba, answers = model.predict_proba([image])[0], model.pathway_proba([image])
    close = proba >= CLOSE * proba.max()
    picture(panels[0], image)
    mosaic(panels[1], in_rows(model.features([image], "position64")[0], 2), "8 position matrices")
    picture(panels[2], np.concatenate([answers[name] for name in FUSED]), "probability of each class", limit=1)
    panels[2].set(yticks=range(len(FUSED)), yticklabels=FUSED, xticks=range(len(proba)), xticklabels=model.classes_)
    panels[2].grid(False)
    panels[3].bar(model.classes_.astype(str), proba, color=[ORANGE if rival else BLUE for rival in close])
    panels[3].set(ylabel="probability")
    title = f"kept to tell {' from '.join(map(str, model.classes_[close]))}; the answer is {model.predict([image])[0]}"
    kept = model.selection(model.classes_[close])["position64"]
    mosaic(panels[4], in_rows(model.features([image], "position64")[0], 2), title, kept)
    return figure


def crbm_layers(model: BSNN, image: np.ndarray, k: int) -> Figure:
    """Figure 3: channel k of layer 1, with one filter's window and one pool marked."""
    visible, crbm = visible_of(model, image[None]), model.cdbn_.layer1
    hidden, width = crbm.hidden(visible)[0, k].cpu(), crbm.weight.shape[-1]
    row, column = (int(at) // 2 * 2 for at in np.unravel_index(int(hidden.argmax()), hidden.shape))
    stages = {
        "visible layer $V$": (visible[0, 0], (row, column, width)),
        "filter $W^k$": (crbm.weight[k, 0], (0, 0, width)),
        r"hidden layer $H^k$, and a pool $B_\alpha$": (hidden, (row, column, 2)),
        r"pooling layer $P^k$, and its $p_\alpha$": (crbm.pooled(visible)[0, k], (row // 2, column // 2, 1)),
    }
    figure, axes = plt.subplots(1, 4, figsize=(10, 3), width_ratios=[3, 1.5, 3, 3])
    for panel, (name, (values, (top, left, size))) in zip(axes, stages.items(), strict=True):
        picture(panel, values.cpu())
        panel.set_title(name, size=9, parse_math=True)
        panel.set_xlabel(f"{len(values)} × {len(values)}")
        panel.add_patch(plt.Rectangle((left - 0.5, top - 0.5), size, size, fill=False, color=ORANGE, linewidth=2))
        if panel is not axes[-1]:
            panel.text(1.03, 0.5, "→", transform=panel.transAxes, size=16, va="center")
    figure.suptitle("Figure 3: a CRBM with probabilistic max-pooling")
    return figure
