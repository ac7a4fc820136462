"""The report of a multi-label run."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn import metrics

import medlt
from medlt.reporting.analysis import Analysis
from medlt.reporting.cautions import warnings
from medlt.reporting.document import Document
from medlt.reporting.results import read_results
from tests.reporting.synthetic_runs import FINDINGS, first_page, make_findings_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_findings_run(tmp_path_factory.mktemp("run"), folds=3, card={"mined_labels": True})


@pytest.fixture(scope="module")
def content(run):
    medlt.report(run.path, formats=["json"], prevalence={"any_finding": 0.1})
    return json.loads(run.report_file("json").read_bytes())


@pytest.fixture(scope="module")
def rows(run):
    table = pd.read_csv(run.path / "predictions.csv").query("split == 'test'")
    return table.merge(run.read_split()[["id", "group", "view"]].drop_duplicates()).fillna({"predicted": ""})


def test_scikit_learn_reproduces_the_figures_with_unknown_cells_masked(content, rows):
    found = pd.DataFrame(content["metrics"]).set_index(["class", "metric"])["value"]
    expected = {}
    for code in FINDINGS:
        known = rows.dropna(subset=f"y_{code}")
        truth, calls, scores = known[f"y_{code}"] == 1, known["predicted"].str.contains(code), known[f"p_{code}"]
        expected[code] = {
            "sensitivity": metrics.recall_score(truth, calls),
            "specificity": metrics.recall_score(~truth, ~calls),
            "ppv": metrics.precision_score(truth, calls),
            "npv": metrics.precision_score(~truth, ~calls),
            "f1": metrics.f1_score(truth, calls),
            "auroc": metrics.roc_auc_score(truth, scores),
            "average_precision": metrics.average_precision_score(truth, scores),
        }
        assert len(known) < len(rows) and found[code].to_dict() == pytest.approx(expected[code])
    means = pd.DataFrame(expected).mean(axis=1)[["auroc", "average_precision", "sensitivity", "specificity", "f1"]]
    names = ["macro_auroc", "mean_average_precision", "mean_sensitivity", "mean_specificity", "macro_f1"]
    assert found["overall"].to_dict() == pytest.approx(dict(zip(names, means, strict=True)))


def test_any_finding_is_a_question_and_is_measured_by_view(content, rows):
    truths = rows.filter(regex="^y_")
    known = rows[(truths == 1).any(axis=1) | truths.notna().all(axis=1)].query("view == 'AP'")
    truth, risk = (known.filter(regex="^y_") == 1).any(axis=1), 1 - (1 - known.filter(regex="^p_")).prod(axis=1)
    found = pd.DataFrame(content["subgroups"]).query(
        "code == 'any_finding' and level == 'AP' and decision == 'predicted'"
    )
    calls = known["predicted"] != ""
    expected = (
        metrics.recall_score(truth, calls),
        metrics.recall_score(~truth, ~calls),
        metrics.roc_auc_score(truth, risk),
    )
    assert found["value"].tolist() == pytest.approx(expected)


def test_the_share_and_ppv_of_any_finding_count_only_images_with_no_unknown_finding(content, rows):
    whole = rows[rows.filter(regex="^y_").notna().all(axis=1)]
    truth = whole.filter(regex="^y_").max(axis=1) == 1
    found = pd.DataFrame(content["decisions"]).query("code == 'any_finding' and decision == 'predicted'")
    assert found.set_index("metric")["value"]["ppv"] == pytest.approx(truth[whole["predicted"] != ""].mean())
    assert content["conditions"][0]["share"] == pytest.approx(truth.mean())


@pytest.mark.parametrize("has_folds", [True, False])
def test_any_finding_is_scaled_by_each_fold_s_fit_and_a_row_of_no_fold_by_their_mean(tmp_path, has_folds):
    run = make_findings_run(tmp_path, patients=300, folds=3)
    info = run.read_info()
    for model in info.models:
        model.risks = {"any_finding": (model.fold, -0.5 * model.fold)}
    run.write_info(info)
    if not has_folds:
        run.write_split(run.read_split().query("fold == 1").drop(columns="fold"))
        run.write_predictions(run.read_predictions().query("fold == 1").drop(columns="fold"))
    analysis = Analysis(read_results(run), sensitivity=0.8)
    (question,), cases = analysis.questions, analysis.results.cases
    fold = cases.folds if has_folds else 2
    assert question.scores == pytest.approx(expit(logit(1 - (1 - cases.probabilities).prod(1)) / fold - 0.5 * fold))
    assert 0.65 < question.at_target.detection.sensitivity.value < 1


def test_another_tool_s_risk_of_any_finding_is_fitted_on_its_validation_rows(tmp_path):
    run = make_findings_run(tmp_path, {"Effusion": 0.3, "Mass": 0.3}, patients=3000, unknown=0)
    rows, info = run.read_predictions(), run.read_info()
    rows = rows.assign(label=np.where(rows["label"].str.contains("Effusion"), "Effusion|Mass", ""))
    run.write_predictions(rows.assign(p_Mass=rows["p_Effusion"]))  # the two always come together
    run.write_split(run.read_split().drop(columns="label").merge(rows[["id", "label"]]))
    run.write_info(info.model_copy(update={"kind": "table", "models": []}))
    analysis = Analysis(read_results(run))
    (question,), single = analysis.questions, analysis.results.cases.probabilities[:, 0]
    assert (1 - (1 - single) ** 2).mean() > question.share + 0.08
    assert question.scores.mean() == pytest.approx(question.share, abs=0.04)


def test_the_thresholds_shown_are_those_that_made_the_calls(content, rows):
    assert len(content["called_from"]) == 3 * len(FINDINGS)
    for shown in content["called_from"]:
        own = rows[rows["fold"] == shown["fold"]]
        assert (own[f"p_{shown['code']}"] >= shown["threshold"]).equals(own["predicted"].str.contains(shown["code"]))


def test_findings_that_occur_together_stand_in_for_the_confusion_matrix(content, rows):
    found = {(row["finding"], row["with"]): row["cases"] for row in content["co_occurrence"]}
    assert found["Effusion", "Mass"] == len(rows.query("y_Effusion == 1 and y_Mass == 1")) > 0
    assert "confusion" not in content and "referral" not in content


def test_the_first_page_and_the_terminal_give_each_finding_beside_chance(run, rows, capsys):
    page, terminal = first_page(run), capsys.readouterr().out
    assert f"chance {rows['y_Effusion'].mean():.2f}" in page and "Any finding?" in page and "Called from" in page
    assert all("mined from reports by software" in said for said in (page, terminal))
    assert all(word in terminal for word in ("Threshold", "By chance", "Head", "Medium"))
    assert not re.search(
        r"\b(nan|None|diseases)\b",
        re.sub("<[^>]*>", " ", run.report_file("html").read_text("utf-8").split("<body>")[1]),
    )


@pytest.mark.parametrize(("unit", "pool"), [("group", "mean"), ("worst", "max")])
def test_patients_are_scored_on_all_of_their_images(run, rows, unit, pool):
    patients = rows.groupby("group").agg({"y_Mass": "max", "p_Mass": pool})
    unsure = rows["y_Mass"].isna().groupby(rows["group"]).any() & (patients["y_Mass"] != 1)
    found = read_results(run).per(unit).scores.classes[1]["auroc"].value
    assert found == pytest.approx(metrics.roc_auc_score(*patients[~unsure].to_numpy().T))


@pytest.mark.parametrize("unit", ["group", "worst"])
def test_a_patient_s_ppv_and_share_leave_out_those_with_an_unknown_cell(run, rows, unit):
    results, by_patient = read_results(run).per(unit), rows.groupby("group")
    patients = rows.set_index("id")["group"][results.cases.ids]
    truth, whole = (
        by_patient["y_Mass"].max()[patients] == 1,
        (by_patient["y_Mass"].count() == by_patient.size())[patients],
    )
    calls, found = results.cases.calls[:, 1], results.scores.classes[1]
    assert (truth & ~whole & calls).any()  # who would raise the PPV, since a healthy one like them is unknown
    assert found["ppv"].value == pytest.approx(truth[whole & calls].mean())
    assert found["sensitivity"].value == pytest.approx(calls[truth].mean())
    assert results.shares[1] == pytest.approx(truth[whole].mean())
    assert Analysis(results).diseases[1].figures["ppv"] == found["ppv"]


def test_every_figure_for_a_paper_has_its_points(run):
    figures = {own.name: own.points() for own in Document(Analysis(read_results(run))).figures}
    assert {"roc", "precision_recall", "calibration", "decision_curves", "subgroups", "co_occurrence"} <= set(figures)
    assert all(len(points) for points in figures.values())


@pytest.mark.parametrize(("kind", "changed"), [("one_class", {"predicted": ""}), ("guessing", {})])
def test_a_useless_model_says_so(tmp_path, kind, changed):
    run = make_findings_run(tmp_path, {"Effusion": 0.3, "Mass": 0.3}, patients=200)
    rows = run.read_predictions()
    noise = dict(zip(["p_Effusion", "p_Mass"], np.random.default_rng(0).random((2, len(rows))), strict=True))
    run.write_predictions(rows.assign(**noise, **changed, method_predicted=""))
    results = read_results(run)
    assert [own.kind for own in warnings(results)] == [kind] and not results.cases.own_calls.any()
