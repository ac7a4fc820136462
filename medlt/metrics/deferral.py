"""When to leave a case to a person. Everything here counts one image per group, and needs one label per image."""

from dataclasses import dataclass, replace

import numpy as np

from medlt.metrics.cases import Cases
from medlt.metrics.conformal import fit_conformal
from medlt.metrics.intervals import Estimate, proportion

_SHARES_REFERRED = np.arange(0, 81, 5) / 100


@dataclass(frozen=True)
class SetFigures:
    """What conformal sets did on test cases. Lists have an entry per class."""

    levels: list[float]  # promised; with folds, by the weakest
    coverage: list[Estimate]
    mean_size: float
    single: Estimate  # the share of cases whose set holds exactly one class
    single_error: Estimate  # and how often that class is wrong
    settled: Cases  # those cases, with that class as the answer


@dataclass(frozen=True)
class ConformalFigures:
    validation_groups: list[int]  # in the fold that has fewest
    too_few: list[bool]
    at_level: SetFigures
    at_supported_levels: SetFigures | None  # only where some class has too few groups


def conformal_figures(validation: Cases, test: Cases, level: float) -> ConformalFigures:
    test = test.one_per_group()
    strict, relaxed = np.zeros((2, *test.probabilities.shape), bool)
    fits = []
    for fold in np.unique(test.folds):
        own, tested = validation[validation.folds == fold], test.folds == fold
        fits.append(fit := fit_conformal(own.probabilities, own.labels, own.groups, level))
        strict[tested] = fit.sets(test.probabilities[tested])
        relaxed[tested] = fit.sets(test.probabilities[tested], relaxed=True)
    too_few = np.any([fit.too_few for fit in fits], axis=0)
    supported = np.min([fit.supported_levels for fit in fits], axis=0)
    return ConformalFigures(
        validation_groups=np.min([fit.groups for fit in fits], axis=0).tolist(),
        too_few=too_few.tolist(),
        at_level=_set_figures(test, strict, [level] * test.classes),
        at_supported_levels=_set_figures(test, relaxed, supported.tolist()) if too_few.any() else None,
    )


def _set_figures(cases: Cases, sets: np.ndarray, levels: list[float]) -> SetFigures:
    covered, sizes = sets[np.arange(len(cases)), cases.labels], sets.sum(axis=1)
    return SetFigures(
        levels,
        coverage=[proportion(covered, cases.groups, cases.labels == index) for index in range(cases.classes)],
        mean_size=float(sizes.mean()),
        single=proportion(sizes == 1, cases.groups),
        single_error=proportion(~covered, cases.groups, sizes == 1),
        settled=replace(cases, calls=sets)[sizes == 1],
    )


def kept_after_referral(cases: Cases) -> dict[float, Cases]:
    """By the share of cases referred, least sure first: those that the model keeps."""
    cases = cases.one_per_group()
    confidence = cases.probabilities[np.arange(len(cases)), cases.predicted]
    # Ties are broken by a fixed shuffle, because ids often run in the order of the classes.
    rank = np.lexsort((np.random.default_rng(0).permutation(len(cases)), confidence)).argsort()
    return {float(share): cases[rank >= round(share * len(cases))] for share in _SHARES_REFERRED}
