import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from typer.testing import CliRunner

import medlt
from medlt.cli import app
from tests.reporting.synthetic_runs import GROUPS, make_run

SMALL = {"NV": 60, "MEL": 40, "BCC": 20}


def written(run):
    table = pd.read_csv(run.report_file("csv")).set_index(["class", "metric"])
    assert table.index.is_unique
    return table


def report(run, **options):
    """The JSON content and the HTML."""
    medlt.report(run.path, formats=["json", "html"], **options)
    return json.loads(run.report_file("json").read_bytes()), run.report_file("html").read_text("utf-8")


@pytest.mark.parametrize("folds", [1, 3])
def test_scikit_learn_reproduces_metrics_csv(tmp_path, folds):
    run = make_run(tmp_path, folds=folds, card={"ordinal": True})
    result = medlt.report(run.path)
    assert result.files == [run.report_file("csv"), run.report_file("html")]
    assert list(pd.read_csv(result.files[0])) == [
        "class",
        "metric",
        "value",
        "low",
        "high",
        "n",
        "split",
        "unit",
        "synthetic",
    ]

    rows, found = pd.read_csv(tmp_path / "predictions.csv").query("split == 'test'"), written(run)
    for code in GROUPS:
        truth, calls, scores = rows["label"] == code, rows["predicted"] == code, rows[f"p_{code}"]
        expected = {
            "sensitivity": metrics.recall_score(truth, calls),
            "specificity": metrics.recall_score(~truth, ~calls),
            "ppv": metrics.precision_score(truth, calls),
            "npv": metrics.precision_score(~truth, ~calls),
            "f1": metrics.f1_score(truth, calls),
            "auroc": metrics.roc_auc_score(truth, scores),
            "average_precision": metrics.average_precision_score(truth, scores),
        }
        assert found["value"][code].filter(regex="^(?!or_worse_)").to_dict() == pytest.approx(expected)
        assert found["n"][code, "sensitivity"] == truth.sum()
    kappa = metrics.cohen_kappa_score(rows["label"], rows["predicted"], labels=list(GROUPS), weights="quadratic")
    assert found["value"]["overall", "quadratic_kappa"] == pytest.approx(kappa)
    assert found.notna().all(axis=None)


@pytest.mark.parametrize(
    ("parts", "unit", "synthetic", "split"),
    [(("val", "test"), "image", False, "test"), (("val",), "group", True, "validation")],
)
def test_each_row_of_metrics_csv_says_what_it_was_measured_on(tmp_path, parts, unit, synthetic, split):
    run = make_run(tmp_path, SMALL, parts=parts, card={"synthetic": synthetic})
    medlt.report(run.path, formats=[], unit=unit)
    assert written(run)[["split", "unit", "synthetic"]].drop_duplicates().to_numpy().tolist() == [
        [split, unit, synthetic]
    ]


def test_a_model_that_never_had_a_recipe_is_not_another_tool_s_and_a_lost_recipe_is_refused(tmp_path):
    run = make_run(tmp_path, SMALL)
    run.recipe_file.unlink()
    with pytest.raises(medlt.MedltError, match=r"lacks its recipe\.yaml"):
        medlt.report(run.path)
    stored = json.loads((tmp_path / "run.json").read_bytes())
    (tmp_path / "run.json").write_text(json.dumps(stored | {"digests": {}}))
    _, page, _, checklist = medlt.report(run.path, formats=["html", "checklist"]).files
    said = page.read_text("utf-8") + checklist.read_text("utf-8")
    assert "another tool" not in said and "calibrated on validation data" in said
    assert medlt.runs(tmp_path)["state"].tolist() == ["finished"]


def test_the_operating_point_is_set_on_validation_rows_and_measured_on_test_rows(tmp_path):
    run = make_run(tmp_path)
    content, _ = report(run, sensitivity=0.9, prevalence={"malignant": 0.02})
    rows = run.read_predictions().query("label in ['MEL', 'BCC']")
    scores = rows["p_MEL"] + rows["p_BCC"]
    validation = np.sort(scores[rows["split"] == "val"])
    threshold = content["thresholds"][0]["threshold"]
    assert np.isclose(validation, threshold).any() and 0.9 <= (validation >= threshold - 1e-12).mean() < 0.97
    found = pd.DataFrame(content["decisions"]).set_index(["code", "decision", "metric"])["value"]
    reached = (scores[rows["split"] == "test"] >= threshold).mean()
    assert found["malignant", "target_sensitivity", "sensitivity"] == pytest.approx(reached)
    assert found["malignant", "predicted", "ppv_at_prevalence"] < found["malignant", "predicted", "ppv"]
    assert content["thresholds"][-1]["threshold"] is None  # three validation lesions


@pytest.mark.parametrize("kind", ["training", "table"])
def test_unit_group_decides_on_mean_probabilities(tmp_path, kind):
    run = make_run(tmp_path, kind=kind, skill=1)
    medlt.report(run.path, unit="group", formats=[])
    rows = run.read_predictions().query("split == 'test'").merge(run.read_split()[["id", "group"]])
    pooled = rows.groupby(["group", "label"])[[f"p_{code}" for code in GROUPS]].mean()
    prevalence = run.read_info().models[0].prevalence if kind == "training" else 1
    called = (pooled / prevalence).idxmax(axis=1).str[2:]
    expected = metrics.accuracy_score(pooled.index.get_level_values("label"), called)
    assert written(run).loc[("overall", "accuracy"), ["value", "n"]].tolist() == pytest.approx([expected, len(pooled)])


def test_patients_with_several_labels_are_named_in_a_warning(tmp_path):
    run = make_run(tmp_path, SMALL)
    run.write_split(run.read_split().assign(group=lambda rows: rows["group"].str[-4:]))
    with pytest.raises(medlt.MedltError, match=r"differ in their labels.*--order"):
        report(run, unit="group")
    content, _ = report(run, unit="group", order=["NV", "BCC", "MEL"])
    assert "mixed_groups" in [warning["kind"] for warning in content["warnings"]]


@pytest.mark.parametrize("folds", [1, 3])
def test_without_a_test_split_figures_are_marked_and_nothing_is_scored_where_it_was_fitted(tmp_path, folds):
    run = make_run(tmp_path, parts=("val",), folds=folds)
    content, page = report(run)
    assert content["split"] == "validation" and "These are validation figures" in page
    assert "conformal" not in content and {row["decision"] for row in content["decisions"]} == {"predicted"}
    assert written(run)["n"]["overall", "accuracy"] == run.read_predictions()["id"].nunique()


def test_an_evaluation_may_reuse_ids_and_lack_a_class(tmp_path):
    run = make_run(tmp_path, SMALL, kind="evaluation")
    for read, write in ((run.read_split, run.write_split), (run.read_predictions, run.write_predictions)):
        rows = read().query("split == 'val' or label != 'BCC'")
        write(rows.assign(id=rows.groupby("split").cumcount()))
    _, page = report(run)
    assert "Not measured: no test cases" in page
    assert written(run).loc[("BCC", "sensitivity")][:4].isna().tolist() == [True, True, True, False]


@pytest.mark.parametrize("unit", ["image", "group"])
def test_a_bare_table_says_what_is_left_out(tmp_path, unit):
    run = make_run(tmp_path, SMALL, kind="table", parts=("test",), has_groups=False)
    run.write_split(run.read_split()[["id", "label", "group", "split"]])
    _, page = report(run, unit=unit, prevalence={"MEL": 0.1})
    for text in ("no threshold can be set", "Conformal sets are left out", "another tool", "may leak"):
        assert text in page


def test_a_protocol_adds_bands_and_figures(tmp_path):
    run = make_run(tmp_path, SMALL, protocol="glt")
    content, page = report(run)
    assert {"accuracy_few_classes", "precision_many_attributes"} <= set(written(run).loc["overall"].index)
    assert "PPV, NPV" in content["notes"][0]
    assert page.count('aria-label="t-SNE') == page.count('aria-label="Logit against cosine"') == len(SMALL)


@pytest.mark.parametrize(("card", "order"), [({"ordinal": True}, None), ({}, "0, 1,2,3")])
def test_the_worst_grade_is_the_highest_however_rare_the_others_are(tmp_path, card, order):
    run = make_run(tmp_path, {"0": 100, "1": 20, "2": 80, "3": 50}, card=card)
    run.write_split(split := run.read_split().assign(group=lambda rows: rows["group"].str[-4:]))
    medlt.report(tmp_path, formats=[], unit="worst", order=order)
    rows = run.read_predictions().query("split == 'test'").merge(split[["id", "group"]])
    worst = rows.groupby("group")[["label", "predicted"]].max()
    assert written(run)["value"]["overall", "accuracy"] == pytest.approx((worst["label"] == worst["predicted"]).mean())
    assert written(run)["n"]["3", "sensitivity"] == (worst["label"] == "3").sum()
    assert len(medlt.compare(tmp_path, tmp_path, unit="worst", order=order).table)


def test_a_question_orders_two_classes(tmp_path):
    card = {"questions": [{"code": "q", "name": "Referable", "positive": ["NV"]}]}
    run = make_run(tmp_path, {"NV": 40, "MEL": 20}, card=card)
    assert "worst to mildest, they are Melanocytic nevus, Melanoma" in report(run, unit="worst")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--format htm", "Did you mean 'html'"),
        ("--format pdf", "print the HTML"),
        ("--sensitivity 95", "above 0 and below 1"),
        ("--sensitivity nan", "above 0 and below 1"),
        ("--prevalence MEL=2", "0.02 for 2%"),
        ("--prevalence mel=0.1", "Did you mean 'MEL'"),
        ("--prevalence 0.1", "expected CODE=P"),
        ("--prevalence MEL=2%", "expected CODE=P"),
        ("--prevalence MEL=0.1 --prevalence MEL=0.2", "found two"),
        ("--unit lesion", "image, group"),
        ("--unit worst", "Add --order with all of these .*: NV, MEL, BCC"),
        ("--unit worst --order NV,MEL", "expected each of NV, MEL, BCC once"),
        ("--unit worst --order NV,MEL,MEL,BCC", "expected each of"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(tmp_path, arguments, message):
    make_run(tmp_path, SMALL)
    with pytest.raises(medlt.MedltError, match=message):
        CliRunner().invoke(app, ["report", str(tmp_path), *arguments.split()], catch_exceptions=False)
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda rows: rows.drop(columns="p_MEL"), "lacks the columns p_MEL"),
        (lambda rows: rows.assign(predicted="?"), "'predicted' in predictions.csv is none of"),
        (lambda rows: rows.assign(label="NV"), "with the label that predictions.csv gives"),
        (lambda rows: rows.assign(p_NV=np.inf), "not from 0 to 1"),
        (lambda rows: rows.assign(p_NV=np.nan), "damaged"),
        (lambda rows: pd.concat([rows, rows[:1]]), "repeats"),
        (lambda rows: rows[:0], "has no rows"),
    ],
)
def test_damaged_predictions_are_refused(tmp_path, damage, message):
    run = make_run(tmp_path, SMALL)
    run.write_predictions(damage(run.read_predictions()))
    with pytest.raises(medlt.MedltError, match=message):
        medlt.report(tmp_path)


def test_a_test_image_with_no_prediction_is_not_lost_in_silence(tmp_path):
    run = make_run(tmp_path, SMALL)
    run.write_predictions(run.read_predictions()[1:])
    assert "No prediction was stored for 1 test image." in report(run)[1]


def test_report_and_compare_import_neither_torch_nor_monai(tmp_path):
    make_run(tmp_path / "runs" / "latest", SMALL)
    script = (
        "import sys, medlt; medlt.report(formats=['html', 'xlsx']); medlt.compare('runs/latest', 'runs/latest');"
        "sys.exit(bool({'torch', 'monai'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True)
