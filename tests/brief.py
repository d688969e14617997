"""Short training, for tests of what surrounds the learning."""

from bsnn_lib import BSNN, BSNNPlus
from bsnn_lib.models.bsnn.crbm import ContrastiveDivergence


def shorten_training(monkeypatch):
    monkeypatch.setattr(BSNN, "learning", ContrastiveDivergence(steps=1))
    monkeypatch.setattr(BSNNPlus, "replayed", 60)
