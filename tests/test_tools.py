"""The generators and the training of the shipped networks."""

from itertools import islice

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from bsnn_lib.teaching.pages import network as finder
from bsnn_lib.teaching.reader import network
from tools import train_finder, train_reader, weights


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


def test_the_shipped_finder_knows_new_pages_of_its_generator():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(100)
        examples = train_finder.batches(train_finder.Tiles(None, 100), 16, 256, 0, "cpu")
        grey, ink, targets = next(islice(examples, 20, None))
        untrained = train_finder.losses(finder.Finder()(grey), ink, targets)
    assert (train_finder.losses(finder.pretrained()(grey), ink, targets) < 0.75 * untrained).all()
    assert finder.WEIGHTS.stat().st_size < weights.MOST_BYTES


def test_the_finders_training_goes_on_from_given_weights(tmp_path):
    with torch.random.fork_rng(devices=[]):
        train_finder.main(tmp_path / "on", start=finder.WEIGHTS, steps=2, batch=2, side=96, rate=1e-3, workers=0)
    before, after = (load_file(file)["out.weight"] for file in (finder.WEIGHTS, tmp_path / "on"))
    assert 0 < (after - before).abs().max() < 0.01


def test_weights_too_large_to_ship_are_refused(tmp_path):
    with pytest.raises(ValueError, match="must stay under"):
        weights.store(torch.nn.Linear(1000, 500), tmp_path / "weights")
    assert not any(tmp_path.iterdir())
