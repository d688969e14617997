import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models.peers.cnn import CNN
from bsnn_lib.models.peers.scattering import scattering_plus, scattering_svm
from bsnn_lib.models.peers.svms import PixelNeighbour, PixelSVM, hog_svm

PEERS = [PixelNeighbour(), PixelSVM(), hog_svm(), scattering_svm()]


def flat(images):
    return images.reshape(len(images), -1) / 255


@pytest.fixture
def train():
    return quick_digits().pool.draw(5, 100)


@pytest.fixture
def validation():
    return quick_digits().validation.take(slice(100))


def test_nearest_neighbour_agrees_with_scikit_learn(train, validation):
    expected = KNeighborsClassifier(1).fit(flat(train.X), train.y).predict(flat(validation.X))
    np.testing.assert_array_equal(PixelNeighbour().fit(*train).predict(validation.X), expected)


@pytest.mark.parametrize("classes", [2, 10])
def test_the_svm_agrees_with_libsvms_own_kernel(train, validation, classes):
    X, y = train.take(train.y < classes)
    unit = normalize(flat(X))
    gamma = 2 / ((unit[:, None] - unit) ** 2).sum(2).mean()
    expected = SVC(C=100, gamma=gamma, break_ties=True).fit(unit, y).predict(normalize(flat(validation.X)))
    np.testing.assert_array_equal(PixelSVM().fit(X, y).predict(validation.X), expected)


@pytest.mark.parametrize("peer", PEERS[2:], ids=["hog", "scattering"])
def test_features_beat_pixels(peer, train, validation):
    assert clone(peer).fit(*train).score(*validation) > PixelSVM().fit(*train).score(*validation) + 0.05


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("peer", PEERS, ids=["neighbour", "pixels", "hog", "scattering"])
def test_learns_one_large_dark_on_light_example_a_class(peer):
    images = 1 - F.interpolate(torch.tensor(quick_digits().pool.X[:22, None] / 255), (105, 90))[:, 0].numpy()
    assert clone(peer).fit(images, range(22)).score(images, range(22)) == 1


def test_our_pipeline_improves_on_plain_scattering(train, validation):
    ours, plain = (
        peer.fit(*train).score(*validation) for peer in (scattering_plus(100, random_state=0), scattering_svm())
    )
    assert ours > plain


def test_a_pipeline_told_the_side_takes_larger_images(train):
    assert hog_svm(side=28).fit(*train).score(train.X.repeat(2, 1).repeat(2, 2), train.y) > 0.9


def test_bfloat16_only_rounds_the_cnns_answers(train):
    model = CNN(1, random_state=0).fit(*train)
    exact = model.predict_proba(train.X[:5])
    np.testing.assert_allclose(model.set_params(bfloat16=True).predict_proba(train.X[:5]), exact, atol=0.01)


def test_the_cnn_learns(train, validation):
    assert CNN(80, random_state=0).fit(*train.take(train.y < 2)).score(*validation.take(validation.y < 2)) >= 0.9


def test_the_cnn_depends_on_its_seed_alone(train):
    state = torch.get_rng_state()
    first, again, other = (CNN(1, random_state=seed).fit(*train).predict_proba(train.X[:2]) for seed in (0, 0, 1))
    assert torch.equal(torch.get_rng_state(), state)
    assert np.array_equal(first, again) and not np.allclose(first, other)
