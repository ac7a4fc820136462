import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, cohen_kappa_score
from typer.testing import CliRunner

import medlt
from medlt.cli import app
from tests.reporting.synthetic_runs import GROUPS, make_run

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
    expected = medlt.compare(other.path, strong.path).table
    other.write_split(other.read_split().assign(group=lambda rows: rows["id"]))
    pd.testing.assert_frame_equal(medlt.compare(other.path, strong.path).table[FIGURES], expected[FIGURES])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": GROUPS | {"DF": 31}}, "test cases differ, with 0 only in the first"),
        ({"groups": {"NV": 20, "MEL": 20}}, "expected the same classes"),
        ({"parts": ("val",)}, "the second on validation cases"),
    ],
)
def test_runs_on_other_cases_are_refused(strong, tmp_path, options, message):
    with pytest.raises(medlt.MedltError, match=message):
        medlt.compare(strong.path, make_run(tmp_path, **options).path)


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
