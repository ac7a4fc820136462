"""Synthetic cases for the tests of the figures."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from medlt.metrics.cases import Cases


def make_cases(labels, probabilities, groups=None, folds=None, **metadata):
    labels, probabilities = np.asarray(labels), np.asarray(probabilities, float)
    order = np.arange(len(labels))
    one_hot = np.eye(probabilities.shape[1])
    called = one_hot[probabilities.argmax(axis=1)] == 1
    groups = order if groups is None else np.asarray(groups)
    folds = order * 0 if folds is None else np.asarray(folds)
    metadata = pd.DataFrame(metadata, index=order, dtype=object)
    return Cases(
        order, one_hot[labels.astype(int)], called, called, probabilities, groups, folds, order * 0 + 1, metadata
    )


def random_cases(seed, size=300, classes=4, skill=1.5):
    rng = np.random.default_rng(seed)
    labels = np.r_[np.arange(classes), rng.choice(classes, size - classes, p=softmax(-0.6 * np.arange(classes)))]
    return make_cases(labels, softmax(skill * np.eye(classes)[labels] + rng.normal(size=(size, classes)), axis=1))
