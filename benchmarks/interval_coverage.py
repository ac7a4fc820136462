"""How often the 95% intervals hold the truth, on synthetic patients with one or several images.

    python benchmarks/interval_coverage.py

Exits 1 if an interval for a proportion covers less than 93% of the time.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

from medlt.metrics.cases import Cases
from medlt.metrics.detection import Detection
from medlt.metrics.intervals import Estimate, proportion
from medlt.metrics.one_label import score
from medlt.metrics.overall import balanced_accuracy
from medlt.metrics.paired import difference_over_seeds

REQUIRED = 0.93
PATIENTS = (10, 30, 300)
SENSITIVITIES = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98)
IMAGES_PER_PATIENT = {
    "1": lambda rng, shape: np.ones(shape, int),
    "1 to 5": lambda rng, shape: rng.integers(1, 6, shape),
    "skewed, mean 4": lambda rng, shape: rng.geometric(0.25, shape),
}
CORRELATIONS = (0.2, 0.6, 0.95)  # between the outcomes of one patient's images
# Patients in each class, as multiples of the number in the rarest, and the sizes to try for the rarest.
CLASS_MIXES = {"2 classes": ((3, 1), PATIENTS), "4 classes": ((8, 3, 2, 1), PATIENTS), "20 classes": ((1,) * 20, (3,))}
SKILLS = (1.5, 3.2)  # the true class's lead, in standard deviations of the noise


def proportion_coverage(repeats: int, rng: np.random.Generator) -> pd.DataFrame:
    rows = {}
    for patients, (name, draw), correlation in product(PATIENTS, IMAGES_PER_PATIENT.items(), CORRELATIONS):
        if name == "1" and correlation != CORRELATIONS[0]:
            continue
        row = rows[patients, name, "-" if name == "1" else correlation] = {}
        for truth in SENSITIVITIES:
            spread = 1 / correlation - 1
            chances = rng.beta(truth * spread, (1 - truth) * spread, (repeats, patients))
            covered = 0
            for chance, images in zip(chances, draw(rng, chances.shape), strict=True):
                groups = np.repeat(np.arange(patients), images)
                found = proportion(rng.random(len(groups)) < chance[groups], groups)
                covered += found.low <= truth <= found.high
            row[truth] = covered / repeats
    return pd.DataFrame(rows).T.rename_axis(["patients", "images each", "correlation"])


def two_models(patients: np.ndarray, skill: float, rng: np.random.Generator) -> tuple[Cases, Cases]:
    """One to three images a patient, half of whose noise is shared. The second model is like the first, but weaker."""
    groups = np.repeat(np.arange(patients.sum()), rng.integers(1, 4, patients.sum()))
    labels = np.repeat(np.arange(len(patients)), patients)[groups]
    shared, own, other = rng.normal(size=(3, len(groups), len(patients))) / np.sqrt(2)
    evidence = skill * np.eye(len(patients))[labels] + shared[groups] + own
    log_prior, zeros = np.log(patients / patients.sum()), np.zeros(len(groups), int)
    one_hot = np.eye(len(patients), dtype=bool)
    called, probabilities = one_hot[evidence.argmax(axis=1)], softmax(skill * evidence + log_prior, axis=1)
    first = Cases(groups, one_hot[labels], called, called, probabilities, groups, zeros, zeros + 1, pd.DataFrame())
    weaker = evidence + other
    return first, replace(
        first, calls=one_hot[weaker.argmax(axis=1)], probabilities=softmax(weaker + log_prior, axis=1)
    )


def all_figures(cases: Cases) -> dict[str, Estimate]:
    """Those of the rarest class, and the overall ones."""
    scores = score(cases, grades=range(cases.classes))
    ours = scores.classes[-1] | scores.overall
    found = Detection(*(ours[name] for name in ("sensitivity", "specificity", "ppv", "npv", "f1")))
    ratios = {
        "positive_likelihood_ratio": found.positive_likelihood_ratio,
        "negative_likelihood_ratio": found.negative_likelihood_ratio,
    }
    return ours | ratios


def other_coverage(repeats: int, rng: np.random.Generator) -> pd.DataFrame:
    columns = {}
    for (name, (mix, sizes)), skill in product(CLASS_MIXES.items(), SKILLS):
        shares = np.array(mix)
        truth = all_figures(two_models(shares * (200_000 // shares.sum()), skill, rng)[0])
        for size in sizes:
            covered = defaultdict(list)
            for _ in range(repeats):
                for figure, found in all_figures(two_models(shares * size, skill, rng)[0]).items():
                    if found.known:
                        covered[figure].append(found.low <= truth[figure].value <= found.high)
            columns[name, size, skill] = {figure: np.mean(hits) for figure, hits in covered.items()}
    return pd.DataFrame(columns).rename_axis(columns=["", "rarest class", "skill"])


def seed_coverage(repeats: int, rng: np.random.Generator) -> pd.DataFrame:
    """The difference in balanced accuracy that `medlt bench` gives, when a method's skill varies with the seed."""
    groups = np.repeat(np.arange(400), 2)
    members, skills = (groups < 100, groups >= 100), (0.6, 0.8)

    def trained(skill: float, difficulty: np.ndarray) -> Estimate:
        right = skill > difficulty + rng.normal(size=len(groups)) / np.sqrt(2)
        return balanced_accuracy([proportion(right, groups, own) for own in members], groups)

    cells: dict[float, dict[int, float]] = defaultdict(dict)
    for spread, seeds in product((0.0, 0.1, 0.3), (2, 3, 5)):
        (truth,), covered = np.diff(ndtr(np.array(skills) / np.hypot(1, spread))), 0
        for _ in range(repeats):
            difficulty = rng.normal(size=400)[groups] / np.sqrt(2)
            runs = ([trained(own, difficulty) for own in rng.normal(skill, spread, seeds)] for skill in skills)
            found = difference_over_seeds(*runs)
            covered += found.low <= truth <= found.high
        cells[spread][seeds] = covered / repeats
    return pd.DataFrame(cells).rename_axis(index="seeds", columns="spread of skill")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2000, help="for each proportion; a tenth for the other figures")
    repeats, rng = parser.parse_args().repeats, np.random.default_rng(0)
    percent = "{:.1%}".format

    proportions = proportion_coverage(repeats, rng)
    print(f"Coverage for a proportion, by its true value ({repeats:,} synthetic test sets a cell)")
    print(proportions.to_string(float_format=percent))
    print(f"Lowest: {percent(lowest := proportions.min().min())}; required: {percent(REQUIRED)}\n", flush=True)

    others = other_coverage(repeats // 10, rng)
    print(f"Coverage for the other figures ({repeats // 10:,} synthetic test sets a cell)")
    print(others.to_string(float_format=percent))
    print(others.agg(["min", "mean"], axis=1).to_string(float_format=percent))
    print(f"\nCoverage for a difference over seeds ({repeats // 4:,} synthetic grids a cell)")
    print(seed_coverage(repeats // 4, np.random.default_rng(0)).to_string(float_format=percent))
    sys.exit(int(lowest < REQUIRED))


if __name__ == "__main__":
    main()
