"""Pictures of a Neocognitron's layers, drawn from `Neocognitron.responses`."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from bsnn_lib.study.figures.diagrams import mosaic
from bsnn_lib.study.figures.plots import BLUE, GREY, ORANGE

Layers = Mapping[str, np.ndarray]


def layer_diagram(networks: Mapping[str, Layers]) -> Figure:
    """Each layer as a stack of its planes, drawn to scale."""
    figure, axes = plt.subplots(len(networks), figsize=(11, 2.1 * len(networks)))
    for panel, (network, layers) in zip(axes, networks.items(), strict=True):
        for place, (name, layer) in enumerate(layers.items()):
            planes, side = layer.shape[1:3]
            style = {"facecolor": "white", "edgecolor": {"S": BLUE, "C": ORANGE}.get(name[0], GREY)}
            drawn = min(planes, 8)
            for depth in reversed(range(drawn)):
                corner = 1.2 * (depth - (drawn - 1) / 2) - side / 2
                panel.add_patch(plt.Rectangle((45 * place + corner, corner), side, side, **style))
            panel.text(45 * place, -22, f"{name}\n{planes} of {side}×{side}", ha="center", va="top")
            if place:
                panel.text(45 * place - 22.5, 0, "→", ha="center", va="center")
        panel.set(xlim=(-20, 380), ylim=(-38, 20), aspect="equal", title=network)
        panel.set_axis_off()
    figure.suptitle("The nine layers, and the planes in each")
    return figure


def layer_responses(networks: Mapping[str, Layers], shown: int = 8) -> Figure:
    """For the first image: the most active planes of each layer, on one scale, then S4's and C4's cells as bars."""
    figure, axes = plt.subplots(9, len(networks), figsize=(5 * len(networks), 8))
    for column, (network, layers) in zip(axes.T, networks.items(), strict=True):
        for panel, (name, (planes, *_)) in zip(column, layers.items(), strict=True):
            peaks = planes.max((1, 2))
            if name == "S4":
                panel.stairs(peaks, fill=True, color=BLUE)
                panel.set(xlabel="plane", ylim=(0, 1))
            elif name == "C4":
                panel.bar(range(len(peaks)), peaks, color=[ORANGE if peak == peaks.max() else BLUE for peak in peaks])
                panel.set(xlabel="class", xticks=range(len(peaks)), ylim=(0, 1))
            else:
                mosaic(panel, planes[None, np.argsort(-peaks)[:shown]])
            panel.set_ylabel(name, rotation=0, ha="right", va="center")
        column[0].set_title(network)
    figure.suptitle(f"Every layer's response to one digit: the {shown} most active planes")
    return figure
