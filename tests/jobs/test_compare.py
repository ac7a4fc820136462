import docx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, balanced_accuracy_score, cohen_kappa_score, log_loss, roc_auc_score
from sklearn.utils.class_weight import compute_sample_weight
from typer.testing import CliRunner

import medlt
from medlt.cli import app
from medlt.reporting.analysis import Analysis
from medlt.reporting.results import read_results
from tests.reporting.synthetic_runs import FINDINGS, GROUPS, make_findings_run, make_run

FIGURES = ["value", "low", "high", "difference", "difference_low", "difference_high"]


@pytest.fixture(scope="module")
def strong(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("strong"))


def test_differences_are_paired_under_both_decisions(strong, tmp_path):
    weak = make_run(tmp_path / "weak", skill=0.5, seed=1)
    arguments = [strong.path, weak.path, strong.path, "--out", tmp_path / "all.csv"]
    shown = CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False).output
    assert all(text in shown for text in ("Melanoma", "#3", "method_predicted", "lower", "no clear difference"))
    table = pd.read_csv(tmp_path / "all.csv").query("metric == 'balanced_accuracy'")
    for decision in ("predicted", "method_predicted"):
        tests = (run.read_predictions().query("split == 'test'") for run in (strong, weak))
        first, second = (balanced_accuracy_score(rows["label"], rows[decision]) for rows in tests)
        rows = table[table["decision"] == decision][1:]
        assert rows["difference"].tolist() == pytest.approx([second - first, 0])
        assert rows["verdict"].tolist() == ["lower", "no clear difference"]


@pytest.mark.parametrize("unit", ["image", "group"])
def test_the_order_of_rows_and_classes_does_not_matter(strong, tmp_path, unit):
    other = make_run(tmp_path, seed=1)
    expected = medlt.compare(strong.path, other.path, unit=unit).table
    info = other.read_info()
    info.classes.reverse()
    info.card = info.card.model_copy(update={"classes": info.card.classes[::-1]})
    info.models[0].class_counts.reverse()
    other.write_info(info)
    other.write_predictions(other.read_predictions().sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(medlt.compare(strong.path, other.path, unit=unit).table, expected)


def test_groups_known_to_either_run_count_for_both(strong, tmp_path):
    other = make_run(tmp_path, seed=1, kind="table")

    def figures():  # an alarm is each run's own, set on its validation groups
        return medlt.compare(other.path, strong.path).table.query("decision != 'target_sensitivity'")[FIGURES]

    expected = figures()
    other.write_split(other.read_split().assign(group=lambda rows: rows["id"]))
    pd.testing.assert_frame_equal(figures(), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": {"NV": 20, "MEL": 20}}, "expected the same classes"),
        ({"parts": ("val",)}, "the second on validation cases"),
    ],
)
def test_runs_on_other_cases_are_refused(strong, tmp_path, options, message):
    with pytest.raises(medlt.MedltError, match=message):
        medlt.compare(strong.path, make_run(tmp_path, **options).path)


def test_runs_are_paired_on_the_cases_that_they_share(strong, tmp_path, capsys):
    other = make_run(tmp_path, GROUPS | {"DF": 60}, seed=1)
    table = medlt.compare(other.path, strong.path).table.query("metric == 'accuracy' and decision == 'predicted'")
    shared = strong.read_predictions().query("split == 'test'")["id"]
    tests = [run.read_predictions().set_index("id").loc[shared] for run in (other, strong)]
    assert table["value"].tolist() == pytest.approx([(own["label"] == own["predicted"]).mean() for own in tests])
    said = " ".join(capsys.readouterr().out.split())
    assert f"from the {len(shared)} they share" in said and "No prediction was stored" not in said

    other.write_split(other.read_split().assign(id=lambda rows: "new-" + rows["id"]))
    other.write_predictions(other.read_predictions().assign(id=lambda rows: "new-" + rows["id"]))
    with pytest.raises(medlt.MedltError, match="test cases differ"):
        medlt.compare(strong.path, other.path)


def test_runs_with_other_labels_are_refused(strong, tmp_path):
    other = make_run(tmp_path)
    other.write_split(other.read_split().replace({"label": {"DF": "NV"}}))
    other.write_predictions(other.read_predictions().replace({"label": {"DF": "NV"}}))
    with pytest.raises(medlt.MedltError, match="different labels"):
        medlt.compare(strong.path, other.path)


def test_one_run_or_an_existing_out_file_is_refused(strong):
    with pytest.raises(medlt.MedltError, match="two runs or more"):
        medlt.compare(strong.path)
    with pytest.raises(medlt.MedltError, match="expected a new file"):
        medlt.compare(strong.path, strong.path, out=strong.path / "predictions.csv")


def test_grades_are_compared_by_kappa(tmp_path):
    runs = [make_run(tmp_path / str(seed), seed=seed, card={"ordinal": True}) for seed in (0, 1)]
    table = medlt.compare(*(run.path for run in runs)).table
    tests = (run.read_predictions().query("split == 'test'") for run in runs)
    expected = [cohen_kappa_score(t["label"], t["predicted"], labels=list(GROUPS), weights="quadratic") for t in tests]
    found = table.query("metric == 'quadratic_kappa' and decision == 'predicted'")["value"]
    assert found.tolist() == pytest.approx(expected)


def test_a_question_of_either_card_is_compared_with_the_reports_own_figures(strong, tmp_path):
    other = make_run(tmp_path, seed=1, skill=1, kind="table", card={"questions": []})
    table = medlt.compare(other.path, strong.path, sensitivity=0.9).table
    found = table.query("kind == 'question'").set_index(["decision", "metric"]).sort_index()
    tests = [run.read_predictions().query("split == 'test'") for run in (other, strong)]
    first, second = (roc_auc_score(t["label"].isin(["MEL", "BCC"]), t["p_MEL"] + t["p_BCC"]) for t in tests)
    assert found.loc["predicted", "auroc"]["difference"].iloc[1] == pytest.approx(second - first)
    assert found.loc["predicted", "auroc"]["verdict"].iloc[1] == "higher"
    alarm = Analysis(read_results(strong), 0.9).questions[0].at_target.detection
    assert found.loc["target_sensitivity", "specificity"]["value"].iloc[1] == alarm.specificity.value
    assert table.query("metric == 'balanced_log_loss'")["difference"].isna().all()  # its prevalence is not known


def test_log_loss_takes_out_each_folds_own_prevalence(tmp_path):
    runs = [make_run(tmp_path / str(skill), skill=skill, folds=3, seed=skill) for skill in (1, 2)]

    def expected(run):
        rows = run.read_predictions().query("split == 'test'")
        prevalence = np.array([model.prevalence for model in run.read_info().models])[rows["fold"] - 1]
        odds = (rows[[f"p_{code}" for code in GROUPS]] / prevalence).sort_index(axis=1)
        weights = compute_sample_weight("balanced", rows["label"])
        return log_loss(rows["label"], odds.div(odds.sum(axis=1), axis=0), sample_weight=weights)

    found = medlt.compare(*(run.path for run in runs)).table.query("metric == 'balanced_log_loss'")
    assert found["value"].tolist() == pytest.approx([expected(run) for run in runs])
    assert found["verdict"].tolist() == ["", "lower"]


def test_word_latex_and_curves_hold_the_comparison_and_no_path(tmp_path):
    runs = [make_run(tmp_path / name, {"NV": 60, "BCC": 40, "MEL": 40}, seed=len(name)) for name in ("a", "bb")]
    word, latex, curves = (tmp_path / f"out.{ending}" for ending in ("docx", "tex", "svg"))
    table = medlt.compare(*(run.path for run in runs), out=[word, latex, curves]).table
    first, second = table.query("kind == 'question' and metric == 'auroc'")["value"]
    file = docx.Document(word)
    cells = [cell.text for cell in file.tables[0].rows[1].cells]
    assert [cell.split()[0] for cell in cells[:4]] == [
        "AUROC",
        f"{first:.2f}",
        f"{second:.2f}",
        f"{second - first:+.3f}",
    ]
    assert len(file.inline_shapes) == 1 and f"{second - first:+.3f}" in latex.read_text("utf-8")
    assert f"#1: {first:.2f}" in curves.read_text("utf-8") and f"#2: {second:.2f}" in curves.read_text("utf-8")
    assert tmp_path.name not in latex.read_text("utf-8").replace("\\", "") + file.element.xml


def test_findings_are_compared_with_unknown_cells_left_out(strong, tmp_path, capsys):
    runs = [make_findings_run(tmp_path / str(skill), patients=500, skill=skill, seed=1) for skill in (0.5, 2.5)]
    table = medlt.compare(*(run.path for run in runs)).table.query("decision == 'predicted' and verdict != ''")

    def means(run):
        rows = run.read_predictions().query("split == 'test'")
        known = [rows[[f"y_{code}", f"p_{code}"]].apply(pd.to_numeric).dropna().to_numpy().T for code in FINDINGS]
        return np.array([[roc_auc_score(*own), average_precision_score(*own)] for own in known if own[0].any()]).mean(0)

    overall = table.query("kind == 'overall'").set_index("metric")
    found = overall.loc[["macro_auroc", "mean_average_precision"], "difference"]
    assert found.tolist() == pytest.approx(means(runs[1]) - means(runs[0]))
    assert overall["verdict"][["macro_auroc", "balanced_log_loss"]].tolist() == ["higher", "lower"]
    assert "Any finding?" in capsys.readouterr().out
    assert set(medlt.compare(*(run.path for run in runs), unit="worst").table["kind"]) >= {"question", "disease"}
    with pytest.raises(medlt.MedltError, match="single-label and the second multi-label"):
        medlt.compare(strong.path, runs[0].path)
