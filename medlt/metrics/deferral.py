"""When to leave a case to a person. Everything here counts one image per group, and needs one label per image."""

from dataclasses import dataclass, replace

import numpy as np

from medlt.metrics.cases import Cases
from medlt.metrics.conformal import fit_conformal
from medlt.metrics.intervals import Estimate, proportion

_SHARES_REFERRED = np.arange(0, 81, 5) / 100


@dataclass(frozen=True)
class ConformalFigures:
    """What conformal sets did on test cases. Lists have an entry per class."""

    validation_groups: list[int]  # in the fold that has fewest
    coverage: list[Estimate]
    mean_size: float
    single: Estimate  # the share of cases whose set holds exactly one class
    single_error: Estimate  # and how often that class is wrong
    settled: Cases  # those cases, with that class as the answer


def conformal_figures(validation: Cases, test: Cases, level: float) -> ConformalFigures:
    test = test.one_per_group()
    sets, fits = np.zeros(test.probabilities.shape, bool), []
    for fold in np.unique(test.folds):
        own, tested = validation[validation.folds == fold], test.folds == fold
        fits.append(fit := fit_conformal(own.probabilities, own.labels, own.groups, level))
        sets[tested] = fit.sets(test.probabilities[tested])
    covered, sizes = sets[np.arange(len(test)), test.labels], sets.sum(axis=1)
    return ConformalFigures(
        validation_groups=np.min([fit.groups for fit in fits], axis=0).tolist(),
        coverage=[proportion(covered, test.groups, test.labels == index) for index in range(test.classes)],
        mean_size=float(sizes.mean()),
        single=proportion(sizes == 1, test.groups),
        single_error=proportion(~covered, test.groups, sizes == 1),
        settled=replace(test, calls=sets)[sizes == 1],
    )


def kept_after_referral(cases: Cases) -> dict[float, Cases]:
    """By the share of cases referred, least sure first: those that the model keeps."""
    cases = cases.one_per_group()
    confidence = cases.probabilities[np.arange(len(cases)), cases.predicted]
    # Ties are broken by a fixed shuffle, because ids often run in the order of the classes.
    rank = np.lexsort((np.random.default_rng(0).permutation(len(cases)), confidence)).argsort()
    return {float(share): cases[rank >= round(share * len(cases))] for share in _SHARES_REFERRED}
