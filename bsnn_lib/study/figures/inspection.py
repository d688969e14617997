"""Looking inside a fitted BSNN: what its features look like, and how well they work."""

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.models.bsnn.crbm import CRBM, ContrastiveDivergence
from bsnn_lib.models.bsnn.episodic import visible_layer
from bsnn_lib.models.bsnn.model import BSNN


class BSNNWithoutCD(BSNN):
    """The filters stay at their k-means start, while the biases still settle."""

    learning = ContrastiveDivergence(rate=0)


def visible_of(model: BSNN, X: np.ndarray) -> Tensor:
    """What block 1 receives for these images: (n, 1, side, side)."""
    return visible_layer(torch.cat(list(model._batches(X))))


def likeness(features: Tensor) -> Tensor:
    """For each feature, its cosine with the most similar other one."""
    unit = F.normalize(features.flatten(1))
    return (unit @ unit.T).fill_diagonal_(-1).amax(1)


def layer_report(model: BSNN, X: np.ndarray) -> pd.DataFrame:
    """For each layer, on these images: the relative squared reconstruction error, and how distinct its filters are."""
    visible, cdbn = visible_of(model, X), model.cdbn_
    layers = {"layer 1": (cdbn.layer1, visible), "layer 2": (cdbn.layer2, cdbn.middle(visible))}
    return pd.DataFrame(
        {
            "reconstruction error": [crbm.reconstruction_error(data) for crbm, data in layers.values()],
            "largest cosine between filters": [float(likeness(crbm.weight).max()) for crbm, _ in layers.values()],
        },
        index=list(layers),
    )


def feature_measures(model: BSNN, train: Labelled, X: np.ndarray) -> dict[str, float]:
    """Fit the model. In percent: its features' mean `likeness`, and the variance of X that equation 3 misses."""
    cdbn = model.fit(*train).cdbn_
    correlation = np.corrcoef(visible_of(model, X).cpu().numpy().ravel(), model.reconstruct(X).ravel())[0, 1]
    return {
        "episodic likeness": 100 * float(likeness(cdbn.deconvolve(cdbn.layer2.weight)).mean()),
        "semantic likeness": 100 * float(likeness(model.semantics_.centres).mean()),
        "image lost": 100 * (1 - correlation**2),
    }


def strongest_inputs(model: BSNN, layer: CRBM, X: np.ndarray, top: int = 100) -> np.ndarray:
    """For each feature, the mean of the input patches that excite it most, taking one patch from an image at most."""
    visible = visible_of(model, X)
    first = layer is model.cdbn_.layer1
    stride, width = (1, 7) if first else (2, 16)  # the layer's receptive fields, in pixels
    excitation = F.conv2d(visible if first else model.cdbn_.middle(visible), layer.weight)
    strength, place = excitation.flatten(2).max(2)
    images = strength.topk(min(top, len(X)), dim=0).indices
    rows, columns = torch.unravel_index(place.gather(0, images), excitation.shape[2:])
    patches = visible[:, 0].unfold(1, width, stride).unfold(2, width, stride)
    return patches[images, rows, columns].mean(0).cpu().numpy()


def concept(model: BSNN, pathway: str, label: object) -> np.ndarray:
    """A class's mean position matrices (8, cells, cells) or relationship matrices (8, 8, 3, 3)."""
    shape = {"position16": (8, 4, 4), "position64": (8, 8, 8), "relation": (8, 8, 3, 3)}[pathway]
    return model.concepts_[pathway][model.learnt_.tolist().index(label)].reshape(shape).cpu().numpy()
