"""Reports, comparisons and tables whose classes are grades."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import medlt
from medlt.errors import MedltError
from medlt.metrics.grades import distance_figures
from medlt.reporting.bench.summary import summarise
from medlt.reporting.bench.table import write_grid
from medlt.reporting.cautions import warnings
from medlt.reporting.results import read_results
from medlt.run.folder import Run
from tests.metrics.synthetic_cases import make_cases
from tests.reporting.synthetic_runs import make_run

GROUPS = {"0": 120, "1": 50, "2": 80, "4": 40}
CARD = {"ordinal": True, "classes": [{"code": code, "grade": int(code)} for code in GROUPS]}


def figures_of(run, **options):
    return medlt.report(run, formats=[], **options).metrics.set_index(["class", "metric"])["value"]


def test_the_figures_of_another_rule_agree_with_scikit_learn(tmp_path):
    run = make_run(tmp_path, GROUPS, card=CARD)
    rows, grades = run.read_predictions().query("split == 'test'"), np.array([0, 1, 2, 4])
    true, probabilities = rows["label"].astype(int), rows.filter(like="p_").to_numpy()
    given = grades[np.abs((probabilities @ grades)[:, None] - grades).argmin(1)]
    found = figures_of(tmp_path, rule="expected")
    expected = {
        ("overall", "quadratic_kappa"): metrics.cohen_kappa_score(true, given, labels=range(5), weights="quadratic"),
        ("overall", "mean_absolute_error"): metrics.mean_absolute_error(true, given),
        ("overall", "within_one_grade"): (abs(true - given) <= 1).mean(),
        ("2", "or_worse_sensitivity"): metrics.recall_score(true >= 2, given >= 2),
        ("2", "or_worse_ppv"): metrics.precision_score(true >= 2, given >= 2),
        ("2", "or_worse_auroc"): metrics.roc_auc_score(true >= 2, probabilities[:, 2:].sum(1)),
    }
    assert found[list(expected)].tolist() == pytest.approx(list(expected.values()))
    with pytest.raises(MedltError, match="ordinal, expected, balanced"):
        figures_of(tmp_path, rule="mean")


def test_each_fold_sets_the_thresholds_of_a_later_rule_on_its_own_validation_cases(tmp_path):
    results = read_results(make_run(tmp_path, GROUPS, folds=3, card=CARD)).by_rule("ordinal")
    task, validation, cases = results.info.task, results.validation, results.cases
    for fold in (1, 2, 3):
        own, tested = validation[validation.folds == fold], cases[cases.folds == fold]
        thresholds = task.choose_thresholds(own.probabilities, own.truths, "ordinal")
        assert (tested.calls == task.decide(tested.probabilities, thresholds, "ordinal")).all()
    assert "decision_rule" in {own.kind for own in warnings(results)}


def test_the_interval_of_the_mean_error_covers_it():
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        errors = random.choice(4, 60, p=[0.55, 0.3, 0.1, 0.05])
        found = distance_figures(make_cases(np.zeros(60, int), np.eye(5)[errors]), range(5))["mean_absolute_error"]
        covered += found.low <= 0.65 <= found.high
    assert 184 <= covered < 200


def test_a_model_that_ranks_the_grades_is_not_called_guessing(tmp_path):
    true = np.repeat(np.arange(5), 20)
    table = pd.DataFrame(np.eye(5)[np.minimum(true + 1, 4)]).add_prefix("p_").assign(grade=true)
    table.to_csv(tmp_path / "table.csv", index=False)
    for ordinal in (None, False):
        run = medlt.evaluate(tmp_path / "table.csv", out=tmp_path / str(ordinal), settings={"data.ordinal": ordinal})
        assert ("guessing" in {own.kind for own in warnings(read_results(Run(run)))}) == (ordinal is False)


def test_a_comparison_has_the_distances_and_the_cuts(tmp_path):
    runs = [make_run(tmp_path / str(seed), GROUPS, seed=seed, card=CARD).path for seed in (0, 1)]
    table = medlt.compare(*runs).table.query("decision == 'predicted'").set_index(["class", "metric"])["difference"]
    change = figures_of(runs[1]) - figures_of(runs[0])
    assert table.dropna()["overall", "mean_absolute_error"] == pytest.approx(change["overall", "mean_absolute_error"])
    assert table.dropna()["2_or_worse", "specificity"] == pytest.approx(change["2", "or_worse_specificity"])


def test_a_benchmark_has_them_too(tmp_path):
    runs = {name: [make_run(tmp_path / name, GROUPS, seed=len(name), card=CARD)] for name in ("ce", "focal")}
    table = write_grid(summarise(runs), tmp_path).table.query("method == 'focal'").set_index(["class", "metric"])
    wanted = [("overall", "quadratic_kappa"), ("overall", "within_one_grade"), ("4", "or_worse_auroc")]
    assert table["mean"].loc[wanted].tolist() == pytest.approx(figures_of(tmp_path / "focal")[wanted].tolist())
    assert "≥ 4" in (tmp_path / "bench.md").read_text("utf-8")
