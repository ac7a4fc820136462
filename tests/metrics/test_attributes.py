import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from medlt.metrics.attributes import levels_of, revealed, strongest_link


def link_of(values, labels, groups=None):
    groups = np.arange(len(labels)) if groups is None else groups
    levels = levels_of(pd.Series(values, dtype=str), groups)
    return strongest_link(levels, np.eye(labels.max() + 1)[labels], groups)


def test_a_rare_class_counts_in_full_and_several_sites_count_together():
    labels = np.repeat([0, 1, 2], [2000, 1000, 20])
    sites = np.r_[np.tile(np.arange(20), 150), [3] * 9, [7] * 9, 0, 1].astype(str)
    link = link_of(["site " + site for site in sites], labels)
    assert (link.target, link.levels, link.is_strong) == (2, ["site 3", "site 7"], True)
    assert (link.share, link.other_share) == pytest.approx((0.9, 0.1))


def test_many_images_of_few_patients_show_no_clear_link():
    patients = np.repeat(np.arange(12), 50)
    labels, scanners = patients % 2, np.where(patients % 2 | (patients == 0), "new", "old")
    assert link_of(scanners, labels).is_strong and not link_of(scanners, labels, patients).is_clear


def test_noise_is_hardly_ever_linked():
    random, linked = np.random.default_rng(0), 0
    for _ in range(100):
        labels = random.choice(4, random.integers(30, 600), p=[0.7, 0.2, 0.07, 0.03])
        link = link_of(random.integers(0, random.choice([2, 8, 100]), len(labels)), labels)
        linked += bool(link and link.is_clear)
    assert linked <= 1


@pytest.mark.parametrize("shift", [0, 1, 3])
def test_features_reveal_an_attribute_by_its_own_shift_and_not_by_the_labels(shift):
    random = np.random.default_rng(0)
    labels = random.integers(0, 2, 3000)
    marks = random.random(3000) < np.where(labels, 0.9, 0.1)
    features = random.normal(size=(3000, 8)) + np.c_[5 * labels, shift * marks, np.zeros((3000, 6))]
    (by_label,) = revealed(features, marks[:, None], labels, np.arange(3000))
    assert [own.value for own in by_label] == pytest.approx([norm.cdf(shift / 2**0.5)] * 2, abs=0.06)


def test_knowing_a_patient_again_reveals_nothing():
    random, patients = np.random.default_rng(0), np.repeat(np.arange(100), 5)
    features, marks = random.normal(size=(100, 200))[patients], (random.random((100, 1)) < 0.5)[patients]
    assert revealed(features, marks, np.zeros(500), np.arange(500))[0][0].value > 0.95
    assert revealed(features, marks, np.zeros(500), patients)[0][0].value < 0.65
