import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

import medlt
from medlt.evaluation.local_cases import recalibrated
from medlt.reporting.analysis import Analysis
from medlt.reporting.results import read_results
from medlt.reporting.sections.recalibration import Recalibration
from medlt.run.folder import Run
from medlt.run.models import FittedModel
from medlt.tasks.multi_label import MultiLabel
from medlt.tasks.single_label import SingleLabel
from tests.model.support import assert_alarms_match_the_report, demo_files, noisy_copies, probabilities, rows_tested


def notices(run):
    return {notice.kind: notice for notice in run.read_info().notices}


def fitted(**values):
    return FittedModel(epoch=1, chosen_by="last", class_counts=[800, 150, 50], offsets=[0.5, -1, -2], **values)


def test_it_recovers_the_true_probabilities_where_the_model_is_too_sure_and_the_diseases_commoner():
    random, task, local = np.random.default_rng(0), SingleLabel("abc"), np.array([0.4, 0.3, 0.3])
    truths = np.eye(3)[random.choice(3, 5000, p=local)]
    evidence = 1.5 * (random.normal(size=truths.shape) + 1.5 * truths)
    model = recalibrated(task, fitted(temperature=0.7), 2 * evidence, truths, np.arange(5000), {})
    found = task.probabilities(2 * evidence, model.temperature, model.offsets)
    assert np.abs(found - softmax(evidence + np.log(local), axis=1)).mean() < 0.01
    assert model.prevalence == pytest.approx(truths.mean(0), abs=1e-3) and model.class_counts == [800, 150, 50]


@pytest.mark.parametrize("task", [SingleLabel("abc"), MultiLabel("abc")])
def test_a_disease_that_the_camera_suggests_and_no_local_case_has_becomes_unlikely(task):
    random = np.random.default_rng(0)
    truths = np.eye(3)[random.choice(2, 200)]
    logits = random.normal(size=truths.shape) + truths + [0, 0, 6]
    model = recalibrated(task, fitted(temperature=1), logits, truths, np.arange(200), {})
    assert task.probabilities(logits, model.temperature, model.offsets)[:, 2].mean() < 0.06


def test_a_finding_with_few_local_cases_keeps_its_calls_and_the_others_get_new_thresholds():
    random, task = np.random.default_rng(0), MultiLabel("abc")
    truths = np.column_stack([random.random(300) < 0.4, np.arange(300) < 2, np.full(300, np.nan)])
    logits = random.normal(size=truths.shape) + np.nan_to_num(truths)
    old = fitted(temperature=[1, 2, 0.5], known_counts=[1000] * 3, thresholds=expit(np.array([3, -0.5, 0])).tolist())
    new = recalibrated(task, old, logits, truths, np.arange(300), {})
    before, after = (logit(task.probabilities(logits, m.temperature, m.offsets)) > logit(m.cutoffs) for m in (old, new))
    assert after[:, 0].sum() == truths[:, 0].sum() != before[:, 0].sum()
    assert (after == before)[:, 1:].all() and before[:, 1:].any(0).all() and new.prevalence[2] == 0.05


def test_the_new_run_predicts_with_local_thresholds_and_says_what_it_was_fitted_on(demo_run, tmp_path):
    table = noisy_copies(demo_run, tmp_path / "data", 60)
    run = Run.open(medlt.calibrate(demo_run, table, out=tmp_path / "local", device="cpu"))
    stored, found = run.read_validation(run.read_info(), None), medlt.predict(run.path, table.parent, sensitivity=0.8)
    np.testing.assert_allclose(probabilities(found), probabilities(stored), atol=1e-5)
    assert found["predicted"].tolist() == stored["predicted"].tolist()
    np.testing.assert_allclose(
        probabilities(found).mean(0), run.read_info().task.stated_truths(stored).mean(0), atol=0.05
    )
    referred = stored["label"].isin(["RING", "DOTTED", "CORE"])
    assert found["alarm_refer"][referred].mean() >= 0.8 and referred.sum() < 19
    assert f"has {referred.sum()} (about {-(-19 * 60 // referred.sum())} in all" in notices(run)["cases_needed"].message
    medlt.report(run.path)
    assert "cross-fitted" in run.report_file("html").read_text("utf-8")

    trained_on = Run(demo_run).read_split().query("split == 'train'").drop_duplicates("label")[:2]
    again = pd.read_csv(table)[:4]
    again.loc[:1, "image"] = list(map(str, demo_files(trained_on["id"])))
    again.loc[3] = [str(*demo_files(rows_tested(demo_run, 999)["id"][-1:])), "PLAIN", "someone else"]
    again.to_csv(table.with_name("again.csv"), index=False)
    later = Run(medlt.evaluate(run.path, table.with_name("again.csv"), out=tmp_path / "later", device="cpu"))
    assert len(notices(later)["seen"].examples) == 3 and later.read_info().source.calibrated


def test_a_test_part_stays_out_of_the_fit_even_for_an_ensemble(folds_run, tmp_path):
    table = noisy_copies(folds_run, tmp_path / "data", 60, split=["train"] * 40 + ["test"] * 20)
    pd.read_csv(table)[:40].to_csv(table.with_name("first.csv"), index=False)
    run, alone = (
        Run(medlt.calibrate(folds_run, table.with_name(f"{name}.csv"), out=tmp_path / name)) for name in ("t", "first")
    )
    (found,), (expected,) = run.read_info().models, alone.read_info().models
    assert found.offsets == pytest.approx(expected.offsets, abs=1e-3) and len(found.members) == 3
    assert "cross_fitted" not in notices(run) and len(rows_tested(run.path, 99)) == 20
    files = [table.with_name(f"{name}.png") for name in rows_tested(run.path, 99)["id"]]
    assert_alarms_match_the_report(run, medlt.predict(run.path, files, sensitivity=0.7), 0.7)


def test_too_few_cases_are_refused_with_the_number_needed(demo_run, tmp_path):
    with pytest.raises(medlt.MedltError, match=r"at least 20 patients.*Found 12"):
        medlt.calibrate(demo_run, noisy_copies(demo_run, tmp_path / "data", 12), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_without_test_rows_no_case_is_reported_under_a_fit_that_saw_its_label(demo_run, tmp_path):
    table = noisy_copies(demo_run, tmp_path / "data", 40)
    rows = pd.read_csv(table)
    rows.loc[0, "label"] = "CORE" if rows["label"][0] != "CORE" else "PLAIN"
    rows.to_csv(table.with_name("changed.csv"), index=False)
    first, second = (
        rows_tested(medlt.calibrate(demo_run, table.with_name(f"{name}.csv"), out=tmp_path / name), 99)
        for name in ("t", "changed")
    )
    assert sorted(first["id"]) == [f"new-{number:03}" for number in range(40)]
    moved = np.abs(probabilities(first) - probabilities(second)).max(1) > 1e-6
    assert moved.tolist() == (first["fold"] != first["fold"][first["id"] == "new-000"].item()).tolist()


def test_what_trained_the_model_stays_out_of_the_fit(demo_run, tmp_path):
    run = Run(medlt.calibrate(demo_run, "demo", out=tmp_path / "run"))
    fitted = run.read_validation(run.read_info(), None)["id"]
    assert fitted.tolist() == rows_tested(demo_run, 10_000)["id"].tolist()


@pytest.mark.parametrize(("source", "columns"), [("demo_run", {}), ("folds_run", {"split": ["train", "test"] * 30})])
def test_before_and_after_are_the_figures_of_an_evaluation_and_of_the_new_run(
    request, tmp_path, capsys, source, columns
):
    source = request.getfixturevalue(source)
    table = noisy_copies(source, tmp_path / "data", 60, **columns)
    after = medlt.calibrate(source, table, out=tmp_path / "after", device="cpu")
    assert re.search(
        r"Recalibration +Before +After.*Specificity.*Calibration slope", capsys.readouterr().out, re.DOTALL
    )
    runs = {"before": medlt.evaluate(source, table, out=tmp_path / "before", device="cpu"), "after": after}
    section = Recalibration(Analysis(read_results(Run(after)), 0.7))
    found = pd.DataFrame(section.data()["recalibration"]).query("kind == 'question' and metric == 'specificity'")
    for when, run in runs.items():
        settings = Analysis(read_results(Run(run)), 0.7).questions[0].settings
        expected = {name: own.detection.specificity.value for name, own in settings.items()}
        assert found[found["when"] == when].set_index("decision")["value"].to_dict() == expected and len(expected) == 2
