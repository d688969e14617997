"""Learning new concepts: digits 0–5 first, then 6–9 one at a time."""

import pandas as pd
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

from bsnn_lib.datasets.arrays import Labelled
from bsnn_lib.models.base import ConceptLearner

FIRST = 6  # classes


def learn_in_turn(model: ConceptLearner, train: Labelled, test: Labelled) -> pd.DataFrame:
    """After each step: the error on the digits learnt so far, and on the first six.

    The last step also has the error of training on all ten at once. With a model that has an unfamiliarity score,
    the others have its AUROC for telling the digits not yet learnt from the learnt, in percent.
    """
    steps = []
    for known in range(FIRST, 11):
        model.partial_fit(*train.take(train.y < FIRST if known == FIRST else train.y == known - 1))
        learnt = test.take(test.y < known)
        wrong = 100.0 * (model.predict(learnt.X) != learnt.y)
        step = {"known": known, "error": wrong.mean(), "first six": wrong[learnt.y < FIRST].mean()}
        if known == 10:
            step["all at once"] = 100 * (1 - clone(model).fit(*train).score(*test))
        elif hasattr(model, "unfamiliarity"):
            step["AUROC"] = 100 * roc_auc_score(test.y >= known, model.unfamiliarity(test.X))
        steps.append(step)
    return pd.DataFrame(steps)
