"""The generators and the training of the shipped networks."""

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from bsnn_lib.teaching.reader import network
from tools import train_reader, weights


def test_the_shipped_reader_knows_new_pictures_of_its_generator():
    examples = train_reader.batches(8, np.random.default_rng(100))
    planes, facts, ink, holds = map(torch.cat, zip(*(next(examples) for _ in range(8)), strict=True))
    logits, verdicts = network.pretrained()(planes, facts)
    assert (verdicts.argmax(1) == holds).float().mean() > 0.9
    assert np.corrcoef(logits.sigmoid().flatten(), ink.flatten())[0, 1] > 0.8


def test_the_readers_training_is_seeded_and_changes_the_weights(tmp_path):
    with torch.random.fork_rng(devices=[]):
        for name, steps in ("first", 3), ("again", 3), ("longer", 4):
            train_reader.main(tmp_path / name, steps, seed=100)
    first, again, longer = (load_file(tmp_path / name) for name in ("first", "again", "longer"))
    assert first.keys() == load_file(network.WEIGHTS).keys()
    assert torch.equal(first["ink.weight"], again["ink.weight"])
    assert not torch.equal(first["ink.weight"], longer["ink.weight"])


def test_weights_too_large_to_ship_are_refused(tmp_path):
    with pytest.raises(ValueError, match="must stay under"):
        weights.store(torch.nn.Linear(1000, 500), tmp_path / "weights")
    assert not any(tmp_path.iterdir())
