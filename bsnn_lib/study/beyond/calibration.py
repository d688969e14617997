"""Whether a model's probabilities can be taken at their word."""

import numpy as np
import pandas as pd

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.models.base import ImageClassifier

BINS = 15


def confidences(model: ImageClassifier, train: Labelled, test: Labelled) -> pd.DataFrame:
    """Fit the model. For each test image: its answer, that answer's probability, and whether it is right."""
    proba = model.fit(*train).predict_proba(test.X)
    answer = model.classes_[proba.argmax(1)]
    return pd.DataFrame({"answer": answer, "confidence": proba.max(1), "right": answer == test.y})


def calibration_error(answers: pd.DataFrame) -> float:
    """The expected gap between confidence and accuracy, over 15 equal bins of confidence."""
    bins = np.minimum(BINS * answers.confidence, BINS - 1).astype(int)
    return float((answers.confidence - answers.right).groupby(bins).sum().abs().sum() / len(answers))


def error_when_declining(answers: pd.DataFrame) -> pd.DataFrame:
    """The error on the images that are left when the least confident ones are declined. Both are in percent."""
    wrong = ~answers.sort_values("confidence").right.to_numpy()
    shares = [0, 1, 2, 5, 10, 15, 20, 30]
    return pd.DataFrame({"declined": shares, "error": [100 * wrong[len(wrong) * s // 100 :].mean() for s in shares]})
