"""The tables' rows on validation data, against stored errors.

Contrastive divergence, clustering and the victim's training amplify a processor's rounding into points of error. So
their results are fixtures, and all that follows from them is checked closely. After a change that is meant to move
these errors, `python tests/test_regression.py` stores them again.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from bsnn_lib import BSNN, HMAX, BSNNPlus, Neocognitron
from bsnn_lib.datasets.ambiguous import AIM, BOUND, perturb, train_ordinary_cnn, wrong_targets
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models.bsnn.crbm import CRBM
from bsnn_lib.models.bsnn.episodic import CDBN
from bsnn_lib.models.peers.svms import hog_svm
from bsnn_lib.models.plus import vision
from bsnn_lib.models.plus.features import Neurons

FIXTURES = Path(__file__).parent / "fixtures" / "regression"
POOL, CLEAN, _ = quick_digits()
TRAIN = POOL.draw(10, seed=100)
READINGS = {
    "defaults": {},
    "masks": {"second_look": "mask", "closeness": 0.1, "semantic_map": "filter", "patches": "raw", "fusion": "learnt"},
    "concepts": {"second_look": "concept", "closeness": 0.1, "semantic_map": "max", "fusion": "product"},
}
# In points. The last learns by clustering, where rounding can move a patch to another cluster.
OTHERS = {
    "HMAX 1999": (HMAX("1999", random_state=100), 0.3),
    "HMAX 2007": (HMAX("2007", random_state=100), 0.3),
    "HOG SVM": (hog_svm(), 0.3),
    "Neocognitron": (Neocognitron(random_state=100), 1.5),
}


def error(answers):
    return round(100 * float(np.mean(answers != CLEAN.y)), 1)


def bsnn_errors(reading):
    stored, model = np.load(FIXTURES / "inputs.npz"), BSNN(random_state=100, **READINGS[reading])
    layers = [CRBM(*(torch.tensor(stored[f"{name}{i}"]) for name in "Wba")) for i in (1, 2)]
    model.fit(*TRAIN, cdbn=CDBN(*layers, errors=[], settings=model.episodic_recipe(TRAIN.X)[1]))
    return {
        f"{stage}, {name}": error(proba.argmax(1))
        for name, X in {"clean": CLEAN.X, "ambiguous": stored["ambiguous"]}.items()
        for stage, proba in model.stage_proba(X).items()
    }


def plus_proba(replace_parts):
    parts = np.load(FIXTURES / "parts.npz")
    replace_parts(vision, "learn_parts", lambda *_, **__: (torch.tensor(parts["parts"]), torch.tensor(parts["axes"])))
    return BSNNPlus(random_state=100).fit(*TRAIN).predict_proba(CLEAN.X[:300])


def stray(proba):
    """The most that nearly all images' log probabilities have moved. Rounding may tip a close call or two."""
    return np.quantile(np.abs(np.log(proba) - np.load(FIXTURES / "plus.npy")).max(1), 0.98)


def other_error(name):
    return error(OTHERS[name][0].fit(*TRAIN).predict(CLEAN.X))


@pytest.fixture(scope="module")
def expected():
    return json.loads((FIXTURES / "errors.json").read_bytes())


@pytest.mark.parametrize("reading", READINGS)
def test_every_stage_of_bsnn_after_block_1(reading, expected):
    assert bsnn_errors(reading) == pytest.approx(expected[reading], abs=0.3001)


def test_bsnnplus_after_its_parts(monkeypatch):
    assert stray(plus_proba(monkeypatch.setattr)) < 0.03
    monkeypatch.setattr(Neurons, "compress", lambda self, responses: responses)
    assert stray(plus_proba(monkeypatch.setattr)) > 0.3


@pytest.mark.parametrize("name", OTHERS)
def test_the_other_rows(name, expected):
    assert other_error(name) == pytest.approx(expected[name], abs=OTHERS[name][1] + 1e-4)


if __name__ == "__main__":
    cdbn = CDBN.fit(*BSNN(random_state=100).episodic_recipe(TRAIN.X))
    arrays = {
        f"{name}{i}": tensor.numpy()
        for i, layer in enumerate([cdbn.layer1, cdbn.layer2], start=1)
        for name, tensor in zip("Wba", [layer.weight, layer.hidden_bias, layer.visible_bias], strict=True)
    }
    moved = perturb(train_ordinary_cnn(POOL, 400, seed=100), CLEAN.X, wrong_targets(CLEAN.y, AIM), BOUND)
    FIXTURES.mkdir(exist_ok=True)
    np.savez_compressed(FIXTURES / "inputs.npz", ambiguous=(255 * moved).round().astype(np.uint8), **arrays)
    errors = {name: bsnn_errors(name) for name in READINGS} | {name: other_error(name) for name in OTHERS}
    (FIXTURES / "errors.json").write_text(json.dumps(errors, indent=1) + "\n")
    learnt = BSNNPlus(random_state=100).fit(*TRAIN).vision_
    np.savez_compressed(FIXTURES / "parts.npz", parts=learnt.parts, axes=learnt.axes)
    np.save(FIXTURES / "plus.npy", np.log(plus_proba(setattr)).astype(np.float32))
