"""How well a user's few examples teach: cross-validated accuracy, and the classes that are most confused."""

from collections import Counter
from collections.abc import Callable

import numpy as np
from scipy.stats import binomtest

from bsnn_lib.datasets.arrays import Labelled, are_blank, stray_blanks
from bsnn_lib.models.base import ImageClassifier
from bsnn_lib.progress import progress


def deal_folds(examples: Labelled, folds: int) -> np.ndarray:
    """Each image's fold. Copies of an image share one, and -1 marks a class's only image, which is never held out."""
    fold = np.full(len(examples.y), -1)
    rng, dealt = np.random.default_rng(0), 0
    for label in np.unique(examples.y):
        members = examples.y == label
        distinct, which = np.unique([image.tobytes() for image in examples.X[members]], return_inverse=True)
        if len(distinct) > 1:
            fold[members] = (dealt + rng.permutation(len(distinct))[which.ravel()]) % folds
            dealt += len(distinct)
    return fold


def held_out_answers(
    learn: Callable[[np.ndarray, np.ndarray], ImageClassifier], examples: Labelled, folds: int
) -> list[tuple[str, str]]:
    """(label, answer) for each image that can be held out. `learn(X, y)` returns a new model.

    A model makes its deformed copies from what `learn` gives it, so none of them crosses folds.
    """
    fold = deal_folds(examples, folds)
    pairs: list[tuple[str, str]] = []
    for left_out in progress(np.unique(fold[fold >= 0]), "cross-validating"):
        (X, y), rest = examples.take(fold == left_out), examples.take(fold != left_out)
        # A fold may leave a class of blanks with too few of them. Its model then cannot be asked about a blank.
        model = learn(*rest.take(~stray_blanks(*rest)))
        answers, asked = np.full(len(y), "(blank)", object), ~are_blank(X) | (len(model.blank_classes_) > 0)
        answers[asked] = model.predict(X[asked]) if asked.any() else []
        pairs += zip(y.tolist(), answers.tolist(), strict=True)
    return pairs


def report(pairs: list[tuple[str, str]], images: int) -> str:
    """A few lines on the answers of `held_out_answers`, out of this many images."""
    if not pairs:
        return "Too few examples to cross-validate: that takes two different images of a class."
    mistakes = Counter(pair for pair in pairs if pair[0] != pair[1])
    right = len(pairs) - mistakes.total()
    low, high = binomtest(right, len(pairs)).proportion_ci(method="wilson")
    lines = [
        f"Cross-validated accuracy: {right / len(pairs):.1%} "
        f"({right} of {len(pairs)}; 95% interval about {low:.0%} to {high:.0%})"
    ]
    if len(pairs) < images:
        lines.append(f"Not tested, for want of a second image of their class: {images - len(pairs)}")
    if mistakes:
        lines.append("Most confused:")
        lines += [f"  {label} read as {answer}: {count}" for (label, answer), count in mistakes.most_common(5)]
    return "\n".join(lines)
