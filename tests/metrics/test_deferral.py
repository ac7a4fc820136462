import numpy as np

from medlt.metrics.deferral import conformal_figures, kept_after_referral
from tests.metrics.synthetic_cases import make_cases


def test_the_least_sure_groups_are_referred_first():
    sureness = np.repeat(np.linspace(0.55, 0.95, 10), 2)
    cases = make_cases(sureness < 0.62, np.column_stack([sureness, 1 - sureness]), groups=np.arange(20) // 2)
    curve = kept_after_referral(cases)
    assert [(len(curve[share]), curve[share].labels.mean()) for share in (0, 0.1, 0.2)] == [
        (10, 0.2),
        (9, 1 / 9),
        (8, 0),
    ]


def test_sets_are_fitted_per_fold():
    labels, folds = np.tile([0, 1], 8), np.repeat([1, 2], 8)
    own = np.where(folds == 1, 0.6, 0.9)
    validation = make_cases(labels, np.where(np.eye(2)[labels], own[:, None], 1 - own[:, None]), folds=folds)
    test = make_cases([0, 0], [[0.7, 0.3]] * 2, folds=[1, 2])
    figures = conformal_figures(validation, test, 0.8)
    assert figures.coverage[0].value == 0.5 and figures.mean_size == 0.5
    assert figures.validation_groups == [4, 4]
