import itertools

import numpy as np
import pytest
import torch

from bsnn_lib import read_images
from bsnn_lib.datasets.mnist import quick_digits
from bsnn_lib.models.hmax import HMAX, Combinations, Imprints, c1, gabors, least_distances, second_derivatives


def digits(n):
    return torch.tensor(quick_digits().pool.X[:n] / 255, dtype=torch.float32)


@pytest.mark.parametrize("bank", [second_derivatives, gabors])
def test_filters_are_normalised_and_each_prefers_its_own_line(bank):
    filters = bank(9).numpy()
    np.testing.assert_allclose(filters.sum((1, 2)), 0, atol=1e-5)
    np.testing.assert_allclose((filters**2).sum((1, 2)), 1, atol=1e-5)
    upright = np.zeros((9, 9))
    upright[:, 4] = 1
    lines = [upright, np.eye(9)[::-1], upright.T, np.eye(9)]
    assert [np.abs((filters * line).sum((1, 2))).argmax() for line in lines] == [0, 1, 2, 3]


@pytest.mark.parametrize(("bank", "softening"), [(second_derivatives, 0), (gabors, 0.1)])
def test_c1_matches_a_loop(bank, softening):
    image, sizes, window = digits(1), (5, 9), 6
    s1 = np.zeros((len(sizes), 4, 28, 28))
    for (s, size), y, x in itertools.product(enumerate(sizes), range(28), range(28)):
        patch = np.pad(image[0].numpy(), size // 2)[y : y + size, x : x + size]
        if patch.any():
            s1[s, :, y, x] = np.abs((bank(size).numpy() * patch).sum((1, 2))) / (
                np.linalg.norm(patch) + softening * size
            )
    starts = range(0, 28 - window + 1, window // 2)
    expected = [[[s1[:, o, y : y + window, x : x + window].max() for x in starts] for y in starts] for o in range(4)]
    np.testing.assert_allclose(c1(image, [bank(size) for size in sizes], window, softening)[0], expected, atol=1e-5)


def test_1999_c2_matches_a_loop():
    image = digits(1)
    bands = [band[0].numpy() for band in Combinations().c1(image)]
    expected = [
        max(
            np.exp(-((band[orientations, [y, y, y + 2, y + 2], [x, x + 2, x, x + 2]] - 1) ** 2).sum() / 2)
            for band in bands
            for y, x in np.ndindex(band.shape[1] - 2, band.shape[2] - 2)
        )
        for orientations in itertools.product(range(4), repeat=4)
    ]
    np.testing.assert_allclose(Combinations().c2(image)[0], expected, atol=1e-5)


def test_2007_distances_match_a_loop():
    bands = Imprints([], None).c1(digits(1))
    generator = torch.Generator().manual_seed(0)
    patches = [torch.rand(2, 4, width, width, generator=generator) / 4 for width in (4, 10)]
    expected = []
    for patch in itertools.chain(*(group.numpy() for group in patches)):
        width = patch.shape[-1]
        padded = [np.pad(band[0], [(0, 0), (width // 2,) * 2, (width // 2,) * 2]) for band in bands]
        expected.append(
            min(
                ((band[:, y : y + width, x : x + width] - patch) ** 2).sum()
                for band in padded
                for y, x in np.ndindex(band.shape[1] - width + 1, band.shape[2] - width + 1)
            )
        )
    np.testing.assert_allclose(least_distances(bands, patches)[0], expected, rtol=1e-4)


def test_every_imprint_matches_the_image_it_came_from():
    images = digits(3)
    imprints = Imprints.learn(images, torch.Generator().manual_seed(0))
    np.testing.assert_allclose(imprints.c2(images).amax(0), 1, atol=0.01)
    assert imprints.c2(images).mean() < 0.7


@pytest.mark.parametrize(("variant", "most_error"), [("1999", 0.42), ("2007", 0.22)])
def test_learns_digits(variant, most_error):
    splits = quick_digits()
    model = HMAX(variant, random_state=100).fit(*splits.pool.draw(10, 100))
    assert 1 - model.score(*splits.validation.take(slice(400))) < most_error


@pytest.mark.parametrize("variant", ["1999", "2007"])
@pytest.mark.parametrize("shape", [(8, 8), (48, 48), (70, 105)])
def test_learns_one_example_a_class_at_any_size(variant, shape):
    images = torch.nn.functional.interpolate(digits(4)[:, None], shape, mode="area")[:, 0].numpy()
    assert list(HMAX(variant, random_state=0).fit(images, list("abcd")).predict(images)) == list("abcd")


def test_a_model_of_crisp_arrays_reads_softer_files():
    splits = quick_digits()
    model, (X, y) = HMAX(random_state=100).fit(*splits.pool.draw(10, 100)), splits.validation.take(slice(300))
    assert model.score(read_images(X).X, y) > model.score(X, y) - 0.07


def test_unknown_variant_is_refused():
    with pytest.raises(ValueError, match="variant must be one of"):
        HMAX("2020").fit(digits(2).numpy(), [0, 1])


def test_too_many_images_for_so_many_classes_are_refused():
    with pytest.raises(ValueError, match="8,000 classes from at most 6,250 images"):
        HMAX().fit(np.tile(np.eye(4), (8000, 1, 1)), range(8000))
