"""The steps of one run. They import no model, so that a result depends on the code of its own model alone."""

from typing import Any

import numpy as np
from sklearn.base import clone


def fit(model: Any, X: np.ndarray, y: np.ndarray, cdbn: object = None, pile: np.ndarray | None = None) -> Any:
    extras = {name: value for name, value in [("cdbn", cdbn), ("unlabelled", pile)] if value is not None}
    return clone(model).fit(X, y, **extras)


def answers(model: Any, X: np.ndarray) -> dict[str, np.ndarray]:
    return {"": model.predict(X)}


def answers_by_stage(model: Any, X: np.ndarray) -> dict[str, np.ndarray]:
    """A BSNN's answers from each pathway, after fusion, and after re-selection."""
    return {stage: model.classes_[proba.argmax(1)] for stage, proba in model.stage_proba(X).items()}


def fit_and_test(*answers_for_each_test_set: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], ...]:
    return answers_for_each_test_set
