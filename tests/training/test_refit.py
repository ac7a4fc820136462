import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import medlt
from medlt.reporting.results import read_results
from medlt.run.contents import MODEL_FILES
from medlt.run.folder import Run
from medlt.training import members
from medlt.training.steps import require_finite
from tests.model.support import probabilities
from tests.support import make_class_folder, train_tiny
from tests.training.test_resume import predictions, stop_after

SETTINGS = {"batch_size": 16, "max_images_per_class": 40, "mistakes_per_class": 0}


def answers(run, folder):
    return probabilities(medlt.predict(run, folder))


@pytest.fixture(scope="module")
def refitted(class_folder, tmp_path_factory):
    return train_tiny(class_folder, tmp_path_factory.mktemp("refitted"), SETTINGS, method="ce", refit=True)


def test_the_figures_are_the_first_models_and_the_answers_the_seconds(refitted, class_folder, tmp_path):
    first = train_tiny(class_folder, tmp_path / "first", SETTINGS, method="ce")
    assert predictions(refitted) == predictions(first)
    medlt.report(refitted)
    assert "come from the first training" in (refitted / "report/report.html").read_text()

    other = make_class_folder(tmp_path / "other", seed=1)
    found = answers(refitted, other)
    assert np.abs(found - answers(first, other)).max() > 1e-3
    (shared := tmp_path / "shared").mkdir()
    for name in MODEL_FILES:
        shutil.copy(refitted / name, shared)
    np.testing.assert_array_equal(answers(shared, other), found)
    external = medlt.evaluate(refitted, other, out=tmp_path / "external", settings={"data.separate_ids": True})
    tested = pd.read_csv(external / "predictions.csv").query("split == 'test'")
    np.testing.assert_allclose(np.sort(probabilities(tested), axis=0), np.sort(found, axis=0), atol=1e-5)


def test_it_counts_as_having_seen_the_test_images(refitted, class_folder, tmp_path):
    with pytest.raises(medlt.MedltError, match="No image is left"):
        medlt.evaluate(refitted, class_folder, out=tmp_path / "again")
    with pytest.raises(medlt.MedltError, match="has seen all of its data"):
        medlt.train(class_folder, init=refitted, out=tmp_path / "on", device="cpu")


def test_the_offsets_follow_the_class_mix_that_a_cap_changes(refitted):
    """Logits that only repeat the prior of their own epochs must give the same probabilities in both models."""
    info = Run(refitted).read_info()
    model, (before,), (after,) = info.models[0], info.models[0].members, info.refitted.members
    assert np.abs(np.subtract(before.declared_prior, after.declared_prior)).max() > 0.02
    np.testing.assert_allclose(
        np.log(after.declared_prior) / after.temperature + after.offsets,
        np.log(before.declared_prior) / model.temperature + model.offsets,
        atol=1e-5,
    )


def test_a_refit_that_is_stopped_goes_on_to_the_same_model(refitted, class_folder, tmp_path, monkeypatch):
    stop_after(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(class_folder, tmp_path, SETTINGS, method="ce", refit=True)
    medlt.train(class_folder, out=tmp_path, resume=True, device="cpu")
    np.testing.assert_array_equal(*(answers(run, class_folder / "rare") for run in (tmp_path, refitted)))


@pytest.mark.parametrize("method", ["crt", "probe"])
def test_folds_give_one_model_that_trained_on_every_image(class_folder, tmp_path, monkeypatch, method):
    sizes, make = [], members._fold
    monkeypatch.setattr(members, "_fold", lambda *given: sizes.append(make(*given)) or sizes[-1])
    length = {"epochs": 0} if method == "probe" else {"probe": "start"}
    run = train_tiny(class_folder, tmp_path, SETTINGS | length, method=method, folds=2, refit=True)
    assert len(sizes[-1].training_positions) == 104 and not len(sizes[-1].validation_positions)
    table, info = medlt.predict(run, class_folder / "rare"), Run(run).read_info()
    assert "ensemble" not in table["note"][0] and np.isfinite(probabilities(table)).all()
    with pytest.raises(medlt.MedltError, match="refitted as one model"):
        medlt.predict(run, class_folder / "rare", fold=1)
    assert [member.epoch for member in info.refitted.members] == [max(model.epoch for model in info.models)]


@pytest.mark.slow
def test_a_refit_of_folds_is_evaluated_as_one_model_with_the_cases_of_all_folds(class_folder, tmp_path):
    settings = SETTINGS | {"epochs": 0, "split.val": 0.4}
    run = train_tiny(class_folder, tmp_path / "run", settings, method="probe", folds=3, refit=True)
    assert Run(run).read_split().query("split == 'val'")["id"].duplicated().any()
    apart = {"settings": {"data.separate_ids": True}, "device": "cpu"}
    other, later = (make_class_folder(tmp_path / str(seed), seed=seed) for seed in (1, 2))
    external = medlt.evaluate(run, other, out=tmp_path / "external", **apart)
    local = medlt.calibrate(run, other, out=tmp_path / "local", **apart)
    for path in (external, local, medlt.evaluate(local, later, out=tmp_path / "later", **apart)):
        np.testing.assert_allclose(read_results(Run(path)).training_counts, read_results(Run(run)).training_counts)
        text = " ".join(own.read_text("utf-8") for own in medlt.report(path, formats=["md", "checklist"]).files[1::2])
        assert "as refitted on all" in text and "by one model" in text and "were averaged" not in text
    assert not len(read_results(Run(external)).internal().validation)  # they are its internal test cases too


def test_a_run_for_tuning_is_not_refitted(tmp_path):
    with pytest.raises(medlt.MedltError, match="--no-test"):
        train_tiny("demo", tmp_path, refit=True, no_test=True)


def test_a_refit_that_diverges_leaves_the_first_model(refitted, class_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("medlt.training.refit.train_epochs", lambda *_: require_finite(torch.tensor(np.nan), "Epoch"))
    run = train_tiny(class_folder, tmp_path, SETTINGS, method="ce", refit=True)
    info = Run(run).read_info()
    assert predictions(run) == predictions(refitted) and not info.refitted
    assert "The refit diverged, so the first model predicts." in [notice.message for notice in info.notices]
