"""How often the 95% intervals of a multi-label report hold the truth, on synthetic patients.

    python benchmarks/finding_coverage.py

Exits 1 if a figure covers less than 93% of the time in any setting.
"""

import argparse
import sys
from collections import defaultdict
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtri

from medlt.metrics.cases import Cases
from medlt.metrics.intervals import Estimate, paired_difference
from medlt.metrics.several_labels import score

REQUIRED = 0.93
SHARES = np.array([0.2, 0.12, 0.08, 0.05, 0.03, 0.02, 0.01])
PATIENTS = (100, 400, 2000)
SKILLS = (0.7, 1.5, 3.0)  # a finding's lead in standard deviations of the noise: AUROC 0.69, 0.86 and 0.98
UNKNOWN = 0.1


def figures(patients: int, skill: float, rng: np.random.Generator) -> dict[str, Estimate]:
    """A patient has three images on average and some have many. Their findings and their noise are mostly shared."""
    groups = np.repeat(np.arange(patients), rng.geometric(1 / 3, patients))

    def noise(shared: float) -> np.ndarray:
        of_patient, own = rng.normal(size=(patients, len(SHARES)))[groups], rng.normal(size=(len(groups), len(SHARES)))
        return np.asarray(np.sqrt(shared) * of_patient + np.sqrt(1 - shared) * own)

    present = noise(0.8) < ndtri(SHARES)
    truths, evidence = np.where(rng.random(present.shape) < UNKNOWN, np.nan, present), skill * present + noise(0.6)

    def scored(scores: np.ndarray) -> dict[str, Estimate]:
        calls, zeros = scores > 1.5, np.zeros(len(groups), int)
        found = score(Cases(groups, truths, calls, calls, scores, groups, zeros, zeros + 1, pd.DataFrame()))
        ends = {"commonest": found.classes[0], "rarest": found.classes[-1]}
        return {f"{name}, {which}": own for which, each in ends.items() for name, own in each.items()} | found.overall

    first, weaker = scored(evidence), scored(evidence + 0.7 * noise(0.6))
    paired = ("average_precision, commonest", "average_precision, rarest", "macro_auroc", "mean_average_precision")
    return first | {f"difference in {name}": paired_difference(first[name], weaker[name]) for name in paired}


def coverage(repeats: int, rng: np.random.Generator) -> pd.DataFrame:
    truths, columns = {skill: figures(150_000, skill, rng) for skill in SKILLS}, {}
    for patients, skill in product(PATIENTS, SKILLS):
        covered = defaultdict(list)
        for _ in range(repeats):
            for name, found in figures(patients, skill, rng).items():
                if found.known:
                    covered[name].append(found.low <= truths[skill][name].value <= found.high)
        columns[patients, skill] = {name: np.mean(hits) for name, hits in covered.items()}
    return pd.DataFrame(columns).rename_axis(columns=["patients", "skill"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=300, help="test sets for each setting")
    table = coverage(parser.parse_args().repeats, np.random.default_rng(0))
    for shown in (table, table.agg(["min", "mean"], axis=1)):
        print(shown.to_string(float_format="{:.1%}".format))
    sys.exit(int(table.min().min() < REQUIRED))
