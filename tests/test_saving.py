import dataclasses
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.exceptions import NotFittedError

from bsnn_lib import BSNN, HMAX, BSNNPlus, Neocognitron, load
from bsnn_lib.atomic import write
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models import saving

NAMES = np.array(["=zéro", "一", "$2$"])


@pytest.fixture(scope="module")
def digits():
    pool = quick_digits().pool
    return pool.take(pool.y < 3).draw(3, seed=100)


@pytest.fixture
def saved(digits, tmp_path):
    HMAX("1999").fit(*digits).save(tmp_path / "model.bsnn")
    return tmp_path / "model.bsnn"


def rewrite(path, change=lambda description: None, spoil=lambda tensors: None, **header_changes):
    """Alter a model file, and give it a checksum that fits."""
    with safetensors.safe_open(path, "pt") as file:
        header = file.metadata()
    tensors, description = safetensors.torch.load(path.read_bytes()), json.loads(header["model"])
    change(description)
    spoil(tensors)
    text = json.dumps(description)
    header |= {"model": text, "sha256": saving._checksum(text, tensors), **header_changes}
    path.write_bytes(safetensors.torch.save(tensors, header))


@pytest.mark.parametrize(
    "model",
    [
        BSNN(reselect=False, cd_steps=1),
        BSNNPlus(replayed=60),
        HMAX(),
        HMAX("1999"),
        Neocognitron(),
        Neocognitron("classic", merge=False),
        Neocognitron("classic", learning="supervised"),
    ],
    ids=repr,
)
def test_a_loaded_model_answers_and_learns_as_the_saved_one(model, digits, tmp_path):
    X, y, others = digits.X, NAMES[digits.y], quick_digits().validation.X[:20]
    model.set_params(random_state=100).fit(X[:6], y[:6]).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict(others), model.predict(others))
    np.testing.assert_allclose(loaded.predict_proba(others), model.predict_proba(others), atol=1e-6)
    assert np.array_equal(loaded.familiar(others), model.familiar(others))
    if hasattr(model, "partial_fit"):
        loaded.partial_fit(X[6:], y[6:])
        model.partial_fit(X[6:], y[6:])
        assert loaded.classes_.tolist() == sorted(NAMES)
        np.testing.assert_allclose(loaded.predict_proba(others), model.predict_proba(others), atol=1e-3)


@pytest.mark.parametrize("labels", [np.array([7, 3, 200], np.uint8), np.array([True, False, True]), NAMES])
def test_labels_keep_their_type(labels, digits, tmp_path):
    model = HMAX("1999", random_state=np.random.RandomState(100)).fit(digits.X, labels[digits.y])
    model.save(tmp_path / "model")
    answers = load(tmp_path / "model").predict(digits.X)
    assert answers.dtype == labels.dtype and np.array_equal(answers, labels[digits.y])


def test_the_training_device_is_not_kept(saved, digits):
    model = load(saved)
    model.set_params(device="cuda:1").save(saved)
    assert b"cuda" not in saved.read_bytes()
    assert load(saved).score(*digits) == 1
    assert load(saved, device="meta").readout_.weight.is_meta
    with pytest.raises(ValueError, match="device 'cuda:99' is not available"):
        load(saved, device="cuda:99")


def test_any_changed_bit_or_lost_tail_is_refused(saved):
    whole = saved.read_bytes()
    header = 8 + len(whole[8 : 8 + int.from_bytes(whole[:8], "little")].rstrip())
    spoilt = [whole[:cut] for cut in (0, 5, header // 2, len(whole) - 1)]
    for at in [*range(0, header, 7), len(whole) // 2, len(whole) - 1]:
        spoilt.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for content in spoilt:
        saved.write_bytes(content)
        with pytest.raises(ValueError, match=r"model\.bsnn: (damaged|has format)"):
            load(saved)


@pytest.mark.parametrize("content", [pickle.dumps([1]), safetensors.torch.save({"weight": torch.ones(2)})], ids=len)
def test_other_programs_files_are_refused(content, saved):
    saved.write_bytes(content)
    with pytest.raises(ValueError, match="not a model file"):
        load(saved)


def test_a_newer_file_says_so(saved):
    rewrite(saved, bsnn_format="4")
    with pytest.raises(ValueError, match="has format 4, but this bsnn reads formats up to 3"):
        load(saved)


@pytest.mark.parametrize(
    "change",
    [
        lambda description: description.update({"class": "Softmax"}),
        lambda description: description["fitted"]["dict"].update(s2_={"part": "ContrastiveDivergence", "dict": {}}),
        lambda description: description["fitted"]["dict"].update(predict=1),
        lambda description: description["fitted"]["dict"]["calibration_"]["dict"].pop("ceiling"),
    ],
)
def test_a_file_can_name_only_the_listed_classes_and_fitted_attributes(change, saved):
    rewrite(saved)
    load(saved)
    rewrite(saved, change)
    with pytest.raises(ValueError, match="not a model file"):
        load(saved)


@pytest.mark.parametrize("spoil", [lambda weights: weights * torch.nan, lambda weights: weights[1:]])
def test_wrong_weights_are_refused_under_a_valid_checksum(spoil, saved):
    whole = saved.read_bytes()
    readout = json.loads(safetensors.safe_open(saved, "pt").metadata()["model"])["fitted"]["dict"]["readout_"]
    for entry in readout["dict"].values():
        saved.write_bytes(whole)
        rewrite(saved, spoil=lambda tensors, key=entry["tensor"]: tensors.update({key: spoil(tensors[key])}))
        with pytest.raises(ValueError, match="damaged"):
            load(saved)


def test_saving_keeps_the_mode_and_writes_through_a_link(saved, digits):
    link = saved.with_name("link")
    link.symlink_to(saved.name)
    for mode in (0o600, 0o664):
        saved.chmod(mode)
        HMAX("1999", random_state=mode).fit(*digits).save(link)
        assert link.is_symlink() and saved.stat().st_mode & 0o777 == mode and load(saved).random_state == mode


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write(pipe, b"answers")
    assert os.read(reader, 100) == b"answers" and pipe.is_fifo()
    os.close(reader)


def test_a_failed_save_keeps_the_old_file(saved, monkeypatch):
    before, model = saved.read_bytes(), load(saved)
    with pytest.raises(NotFittedError):
        HMAX().save(saved)

    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError("no space left")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        model.save(saved)
    model.s2_ = object()
    with pytest.raises(TypeError, match="cannot hold"):
        model.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_the_tables_name_every_field_of_every_part():
    for name in saving.PARTS:
        kind, fields = saving._part(name)
        assert fields == [field.name for field in dataclasses.fields(kind)]


@pytest.mark.parametrize("model", [BSNN(cd_steps=1), BSNNPlus(replayed=60), HMAX(), Neocognitron()], ids=repr)
def test_the_tables_name_all_that_a_model_learns(model, digits):
    name, learnt = type(model).__name__, vars(model.fit(*digits))
    assert {field for field in learnt if field.endswith("_")} == {*saving.BEGUN[name], *saving.LEARNT[name]}


def test_a_device_that_is_out_of_memory_is_not_blamed_on_the_file(saved, monkeypatch):
    def to(tensor, *how, usual=torch.Tensor.to):
        if how == ("meta",):
            raise torch.OutOfMemoryError("out of memory")
        return usual(tensor, *how)

    monkeypatch.setattr(torch.Tensor, "to", to)
    with pytest.raises(torch.OutOfMemoryError):
        load(saved, device="meta")
