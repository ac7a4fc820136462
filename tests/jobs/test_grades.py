"""From a table of grades to every output of its model."""

import numpy as np
import pytest
from onnxruntime import InferenceSession
from PIL import Image

import medlt
from medlt.errors import MedltError
from medlt.reporting.results import read_results
from medlt.run.folder import Run
from tests.data.layouts_on_disk import make_class_folders, make_table
from tests.manual import run_examples
from tests.support import train_tiny


def make_knees(folder, prefix=""):
    """Brightness tells the grade only roughly, so that the rules differ."""
    random, grades = np.random.default_rng(len(prefix)), np.repeat(range(4), [50, 20, 20, 10])
    table = make_table(folder, "image,grade", [[f"{prefix}{n:03}.png", grade] for n, grade in enumerate(grades)])
    for number, grade in enumerate(grades):
        pixels = random.normal(random.normal(80 + 25 * grade, 20), 15, (32, 32, 3)).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{prefix}{number:03}.png")
    return table


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grades")
    return train_tiny(make_knees(folder / "knees"), folder / "run", {"split.val": 0.25})


@pytest.mark.parametrize("rule", [None, "expected", "balanced"])
def test_predict_gives_the_answers_of_the_report(run, rule):
    results = read_results(Run(run)).by_rule(rule)
    answers = medlt.predict(run, [run.parent / "knees" / f"{name}.png" for name in results.cases.ids], rule=rule)
    assert results.rule == (rule or "ordinal") and answers["predicted"].nunique() > 1
    assert answers["predicted"].tolist() == results.info.task.cells(results.cases.calls).tolist()


@pytest.mark.parametrize("rule", [None, pytest.param("expected", marks=pytest.mark.slow)])
def test_an_export_gives_the_answers_of_predict(run, rule, tmp_path):
    files = sorted(run.parent.glob("knees/*.png"))
    session = InferenceSession(medlt.export(run, out=tmp_path / "m.onnx", rule=rule))
    (answers,) = session.run(["predicted"], {"image": np.stack([Image.open(file) for file in files])})
    assert list(map(str, answers)) == medlt.load(run, rule=rule).predict(files)["predicted"].tolist()
    assert answers.tolist() != medlt.predict(run, files, rule="accuracy")["predicted"].astype(int).tolist()


def test_a_run_that_was_trained_with_another_rule_can_take_the_ordinal_one(run, tmp_path):
    settings, knees = {"split.val": 0.25, "decision_rule": "balanced"}, run.parent / "knees"
    results = read_results(Run(other := train_tiny(knees / "labels.csv", tmp_path / "run", settings)))
    files, later = [knees / f"{name}.png" for name in results.cases.ids], results.by_rule("ordinal")
    for rule, own in ((None, results), ("ordinal", later)):
        assert medlt.predict(other, files, rule=rule)["predicted"].tolist() == own.cases.predicted.astype(str).tolist()
    assert results.info.models[0].thresholds is None and (results.cases.calls != later.cases.calls).any()


def test_evaluate_keeps_the_thresholds_and_calibrate_sets_them_again(run, tmp_path):
    table = make_knees(tmp_path / "clinic", "other")
    for job in (medlt.evaluate, medlt.calibrate):
        results = read_results(Run(job(run, table, out=tmp_path / job.__name__)))
        is_kept = results.info.models[0].thresholds == Run(run).read_info().models[0].thresholds
        assert results.rule == "ordinal" and is_kept == (job is medlt.evaluate)
        assert (results.decide(results.cases) == results.cases.calls).all()
        assert "rounded" in medlt.report(results.run.path, rule="expected").files[1].read_text("utf-8")


def test_a_rule_for_grades_is_refused_before_other_classes_are_trained(class_folder, tmp_path):
    with pytest.raises(MedltError, match="need grades"):
        train_tiny(class_folder, tmp_path / "run", {"decision_rule": "ordinal"})
    assert not (tmp_path / "run").exists()


def test_the_examples_of_the_manual_run(tmp_path, monkeypatch):
    make_knees(tmp_path / "knees")
    make_class_folders(tmp_path / "fundus", dict.fromkeys(["Mild", "No_DR", "Severe"], 8))
    make_class_folders(tmp_path / "biopsies", dict.fromkeys(["atypical", "benign", "invasive"], 4))
    make_class_folders(tmp_path / "new-knees", {"today": 2})
    run_examples("grades.md", tmp_path, monkeypatch)
    assert Run(tmp_path / "runs/fundus").read_info().classes == ["No_DR", "Mild", "Severe"]
    assert read_results(Run(tmp_path / "runs/knees")).rule == "ordinal"
