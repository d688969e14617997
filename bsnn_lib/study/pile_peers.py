"""BSNNPlus's peers at learning from a pile of unlabelled images: Poisson learning, label spreading, self-training."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.models.peers.scattering import scattering_features
from bsnn_lib.models.plus.unlabelled.graph import neighbour_graph, poisson

NEIGHBOURS, COMPONENTS = 10, 50


def peer_errors(draws: list[Labelled], pile: np.ndarray, test: Labelled) -> list[dict[str, float]]:
    """For each draw of examples, with labels 0, 1, 2 and so on, each peer's error. No peer learns from `test`."""
    groups = [pile, test.X, *(draw.X for draw in draws)]
    spaces = {
        "pixels": [images.reshape(len(images), -1) / 255 for images in groups],
        "scattering": [np.sqrt(scattering_features(images).reshape(len(images), -1).clip(0)) for images in groups],
    }
    answers: list[dict[str, np.ndarray]] = [{} for _ in draws]
    for space, features in spaces.items():
        components = PCA(COMPONENTS, random_state=0).fit(features[0])
        unlabelled, new, *labelled = (normalize(components.transform(rows)) for rows in features)
        for said, draw, examples in zip(answers, draws, labelled, strict=True):
            X, y = np.concatenate([examples, unlabelled]), np.pad(draw.y, (0, len(pile)), constant_values=-1)
            potentials = poisson(neighbour_graph(X, NEIGHBOURS), 1.0 * (y[:, None] == np.unique(draw.y)), steps=500)
            # Poisson learning labels only the graph, so a new image takes its neighbours' potentials.
            nearest = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(X).kneighbors(new, return_distance=False)
            said[f"Poisson learning on {space}"] = potentials[nearest].sum(1).argmax(1)
            if space == "scattering":
                spreading = LabelSpreading("knn", n_neighbors=NEIGHBOURS, alpha=0.99, max_iter=2000)
                regression = LogisticRegression(C=30, class_weight="balanced", max_iter=1000)
                training = SelfTrainingClassifier(regression, criterion="k_best", k_best=len(pile) // 15)
                said["Label spreading on scattering"] = spreading.fit(X, y).predict(new)
                said["Self-training on scattering"] = training.fit(X, y).predict(new)
    return [{peer: 100 * float(np.mean(labels != test.y)) for peer, labels in said.items()} for said in answers]
