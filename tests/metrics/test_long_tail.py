from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, precision_score

from medlt.metrics.long_tail import attribute_bands, class_bands
from tests.metrics.synthetic_cases import random_cases


def test_class_bands_are_thirds_by_training_count():
    cases = random_cases(0, size=600, classes=7)
    bands = class_bands(cases, np.array([1, 70, 60, 2, 50, 40, 30]))
    assert [(band.name, band.classes) for band in bands] == [("Many", [1, 2, 4]), ("Medium", [5, 6]), ("Few", [3, 0])]
    for band in bands:
        own = np.isin(cases.labels, band.classes)
        assert band.accuracy.value == pytest.approx(accuracy_score(cases.labels[own], cases.predicted[own]))
        expected = precision_score(cases.labels, cases.predicted, labels=band.classes, average="macro")
        assert band.precision.value == pytest.approx(expected)


def test_two_classes_are_many_and_few():
    assert [band.name for band in class_bands(random_cases(0, classes=2), np.array([9, 1]))] == ["Many", "Few"]


def test_each_attribute_band_is_a_test_set_of_its_own():
    names = np.tile(["Many", "Few"], 150)
    cases = replace(random_cases(1), metadata=pd.DataFrame({"attribute_band": names}))
    many, few = attribute_bands(cases)
    for band in (many, few):
        true, called = cases.labels[names == band.name], cases.predicted[names == band.name]
        expected = accuracy_score(true, called), precision_score(true, called, average="macro")
        assert (band.accuracy.value, band.precision.value) == pytest.approx(expected)
