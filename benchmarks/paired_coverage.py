"""How often the paired intervals of `medlt compare` hold the true difference, and how wide they are.

    python benchmarks/paired_coverage.py

The pairs of models are synthetic, from nearly alike to far apart.
Exits 1 if a cell covers less than 93% of the time, by more than its own sampling error.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from interval_coverage import two_models
from scipy.special import expit, logit, softmax
from scipy.stats import binom

from medlt.metrics.cases import Cases
from medlt.metrics.detection import auroc, average_precision
from medlt.metrics.intervals import UNSEEN_DISAGREEMENTS, Estimate, paired_difference, proportion
from medlt.metrics.one_label import score
from medlt.metrics.overall import mean_figure
from medlt.metrics.paired import LOG_LOSS, Distance, balanced_log_loss, difference
from medlt.tasks.base import Task
from medlt.tasks.multi_label import MultiLabel
from medlt.tasks.single_label import SingleLabel

REQUIRED = 0.93
MIXES = {"2 classes": (30, 10), "long tail": (400, 70, 70, 35, 20, 12, 10), "12 classes of 3": (3,) * 12}  # patients
FINDINGS, PATIENTS_WITH_FINDINGS = np.array([0.3, 0.1, 0.05, 0.03]), 300
SKILLS = (1.5, 3.2)  # the true class's lead, in standard deviations of the noise
# The second model adds noise to the first, or leans towards the rarest class by so many log odds.
CHANGES = {"noise 0.03": (0.03, 0), "noise 0.3": (0.3, 0), "noise 0.9": (0.9, 0), "leans by 0.5": (0, 0.5)}
Model = tuple[Cases, dict[str, Estimate]]


def measured(cases: Cases, task: Task, prevalence: np.ndarray, rarest: int) -> Model:
    groups, classes = cases.groups, []
    for truth, calls, scores in zip(cases.truths.T, cases.calls.T, cases.probabilities.T, strict=True):
        classes.append({"sensitivity": proportion(calls, groups, truth == 1), "auroc": auroc(truth, scores, groups)})
        if not task.exclusive:
            classes[-1]["average_precision"] = average_precision(truth, scores, groups)
    means = {f"mean_{name}": mean_figure(classes, name, groups) for name in classes[0]}
    losses = task.class_losses(cases.probabilities, cases.truths, prevalence)
    return cases, classes[rarest] | means | {LOG_LOSS: balanced_log_loss(losses, groups)}


def differences(first: Model, second: Model, rarest: int) -> dict[str, Estimate]:
    distance, found = Distance.between(first[0], second[0]), {}
    for name, own in first[1].items():
        about = None if name.startswith(("mean", "balanced")) else [rarest]
        found[name] = difference(name, [own], [second[1][name]], [distance], about)
    return found


def synthetic(
    mix: str, skill: float, times: int, rng: np.random.Generator
) -> Iterator[tuple[str, dict[str, Estimate]]]:
    """One to three images a patient, half of whose noise is shared."""
    if mix in MIXES:
        patients = np.array(MIXES[mix]) * times
        task, prevalence = SingleLabel(list(map(str, range(len(patients))))), patients / patients.sum()
        has = np.repeat(np.eye(len(patients)), patients, axis=0)
    else:
        task, prevalence = MultiLabel(list(map(str, range(len(FINDINGS))))), FINDINGS
        has = 1.0 * (rng.random((PATIENTS_WITH_FINDINGS * times, len(FINDINGS))) < FINDINGS)
    groups = np.repeat(np.arange(len(has)), rng.integers(1, 4, len(has)))
    truths, zeros, rarest = has[groups], np.zeros(len(groups), int), len(prevalence) - 1

    def noise() -> np.ndarray:
        return (rng.normal(size=has.shape)[groups] + rng.normal(size=truths.shape)) / np.sqrt(2)

    def model(logits: np.ndarray) -> Model:
        risks = softmax(logits + np.log(prevalence), axis=1) if task.exclusive else expit(logits + logit(prevalence))
        calls = task.own_calls(logits)
        cases = Cases(groups, truths, calls, calls, risks, groups, zeros, zeros + 1, pd.DataFrame())
        return measured(cases, task, prevalence, rarest)

    evidence = skill * (truths - 0.5) + noise()
    first = model(skill * evidence)
    for name, (spread, lean) in CHANGES.items():
        logits = skill * (evidence + spread * noise()) / (1 + spread**2) + lean * np.eye(rarest + 1)[rarest]
        yield name, differences(first, model(logits), rarest)


def synthetic_cells(repeats: int, rng: np.random.Generator) -> Iterator[tuple]:
    """By setting, change and figure: the share of intervals that hold the truth, and their mean margin."""
    for mix, skill in product([*MIXES, "4 findings"], SKILLS):
        truth = dict(synthetic(mix, skill, 50_000 // sum(MIXES.get(mix, [PATIENTS_WITH_FINDINGS])), rng))
        found = defaultdict(list)
        for change, figures in (each for _ in range(repeats) for each in synthetic(mix, skill, 1, rng)):
            for name, own in figures.items():
                if own.known:
                    covers = own.low <= truth[change][name].value <= own.high
                    found[change, name].append((covers, (own.high - own.low) / 2))
        yield from ((f"{mix}, skill {skill}", *key, *np.mean(own, axis=0)) for key, own in found.items())


def answer_cells(repeats: int, rng: np.random.Generator) -> Iterator[tuple]:
    """The other figures of a model's answers, for a second model that is far from the first."""

    def found(patients: np.ndarray, skill: float) -> dict[str, Estimate]:
        both = two_models(patients, skill, rng)
        first, second = (scores.classes[-1] | scores.overall for scores in map(score, both))
        distances, rarest = [Distance.between(*both)], [len(patients) - 1]
        about = {"ppv": rarest, "accuracy": None, "macro_f1": None}
        return {name: difference(name, [first[name]], [second[name]], distances, own) for name, own in about.items()}

    for (mix, patients), skill in product(MIXES.items(), SKILLS):
        truth = found(np.array(patients) * (20_000 // sum(patients)), skill)
        drawn = [found(np.array(patients), skill) for _ in range(repeats)]
        for name, true in truth.items():
            known = [own[name] for own in drawn if own[name].known]
            cell = np.mean([(own.low <= true.value <= own.high, (own.high - own.low) / 2) for own in known], axis=0)
            yield f"{mix}, skill {skill}", "weaker", name, *cell


def worst_case(patients: int, unseen: float) -> float:
    """The exact, lowest coverage for a sensitivity when the second model only ever loses cases that the first found."""
    groups, rates = np.arange(patients), np.linspace(0.0005, 0.5, 2000)[:, None]
    first, lost = proportion(groups >= 0, groups), np.arange(patients + 1)
    found = [paired_difference(first, proportion(groups >= count, groups), unseen) for count in lost]
    low, high = np.array([(own.low, own.high) for own in found]).T
    return float((binom.pmf(lost, patients, rates) * ((low <= -rates) & (-rates <= high))).sum(axis=1).min())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeats", type=int, default=300)
    repeats, rng, percent = parser.parse_args().repeats, np.random.default_rng(0), "{:.1%}".format

    worst = {c: {n: worst_case(n, c) for n in (10, 30, 100, 300)} for c in (1, 1.5, UNSEEN_DISAGREEMENTS, 3)}
    print("Lowest exact coverage, by the patients with the disease and the unseen disagreements allowed for")
    print(pd.DataFrame(worst).to_string(float_format=percent), end="\n\n", flush=True)

    rows = [*synthetic_cells(repeats, rng), *answer_cells(repeats, np.random.default_rng(1))]
    cells = pd.DataFrame(rows, columns=["first", "second", "figure", "coverage", "margin"])
    for column, style in {"coverage": percent, "margin": "{:.3f}".format}.items():
        table = cells.pivot(index=["first", "second"], columns="figure", values=column)
        print(f"Paired intervals: {column} ({repeats:,} test sets a cell; the rarest class, or a mean over classes)")
        print(table.to_string(float_format=style, na_rep=""), end="\n\n")
    print(cells.groupby("figure")["coverage"].agg(["min", "mean"]).to_string(float_format=percent))
    sys.exit(int(cells["coverage"].min() < binom.ppf(0.025, repeats, REQUIRED) / repeats))


if __name__ == "__main__":
    main()
