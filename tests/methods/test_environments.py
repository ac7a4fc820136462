import numpy as np
import pytest

from medlt.methods.environments import discover


def synthetic(seed, shares=(0.1, 0.9, 0.1), apart=1.5):
    """Features of three classes, and a trace that shifts them by 8 standard deviations."""
    random = np.random.default_rng(seed)
    labels = random.choice(3, 700, p=[0.5, 0.25, 0.25])
    has_trace = random.random(700) < np.array(shares)[labels]
    features = random.normal(size=(700, 16))
    features[:, :4] += np.c_[apart * np.eye(3)[labels], 8 * has_trace]
    return features @ np.linalg.qr(random.normal(size=(16, 16)))[0], labels, has_trace


def one_hot(labels):
    return np.eye(3, dtype=bool)[labels]


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_trace_is_found_image_by_image(seed):
    features, labels, has_trace = synthetic(seed)
    found = discover(features, one_hot(labels))
    assert found.is_clear and found.target == 1 and (found.has_trace == has_trace).mean() > 0.99
    assert found.separation == pytest.approx(8, rel=0.15) and found.gap == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize("shares", [(0, 0, 0), (0.5, 0.5, 0.5)])
@pytest.mark.parametrize("apart", [1.5, 6])
def test_hard_cases_and_a_trace_that_every_class_shares_are_no_shortcut(shares, apart):
    features, labels, _ = synthetic(0, shares, apart)
    assert not discover(features, one_hot(labels)).is_clear


@pytest.mark.parametrize("seed", range(3))
def test_wrong_labels_do_not_make_the_disease_a_trace(seed):
    features, labels, _ = synthetic(seed, (0, 0, 0), apart=8)
    random = np.random.default_rng(seed)
    found = discover(features, one_hot(np.where(random.random(700) < 0.15, random.integers(0, 3, 700), labels)))
    assert found.separation > 5 and not found.is_clear


def test_too_few_or_identical_images_give_nothing():
    features, labels, _ = synthetic(0)
    assert discover(features[:30], one_hot(labels[:30])) is None
    assert discover(np.ones_like(features), one_hot(labels)) is None
