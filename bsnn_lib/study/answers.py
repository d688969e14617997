"""The job behind every table: fit one model to one draw, and keep its answers."""

import numpy as np

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.models.base import ImageClassifier


def answers(model: ImageClassifier, train: Labelled, tests: dict[str, np.ndarray]) -> dict[str, dict[str, np.ndarray]]:
    """test set → row → answers. A model without `row_answers` has a single row, named ""."""
    model.fit(*train)
    rows = getattr(model, "row_answers", lambda X: {"": model.predict(X)})
    smallest = np.min_scalar_type(train.y.max())
    return {name: {row: said.astype(smallest) for row, said in rows(X).items()} for name, X in tests.items()}
