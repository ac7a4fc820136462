import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import balanced_accuracy_score, f1_score, recall_score, roc_auc_score

import medlt
from medlt.data.images.cache import CachedImages
from medlt.run.folder import Run
from medlt.training import loop
from medlt.training.optimisation import rate_factor
from tests.support import train_tiny


def test_a_run_holds_the_files_of_the_contract(demo_run):
    info = json.loads((demo_run / "run.json").read_text())
    split, predictions = pd.read_csv(demo_run / "split.csv"), pd.read_csv(demo_run / "predictions.csv")
    assert (info["format_version"], info["state"]) == (4, "finished")
    assert list(split)[:4] == ["id", "label", "group", "split"]
    assert split.groupby("group")["split"].nunique().max() == 1
    columns = [f"p_{code}" for code in info["classes"]]
    assert list(predictions) == ["id", "split", "label", "predicted", "method_predicted", *columns]
    assert sorted(predictions["id"]) == sorted(split.loc[split["split"] != "train", "id"])
    assert {"epoch", "seconds", "images_per_second"} <= set(pd.read_csv(demo_run / "history.csv"))
    prevalence = split.loc[split["split"] == "train", "label"].value_counts(normalize=True)[info["classes"]]
    balanced = np.array(info["classes"])[(predictions[columns].to_numpy() / prevalence.to_numpy()).argmax(1)]
    assert predictions["predicted"].tolist() == balanced.tolist()


@pytest.mark.parametrize("fixture", ["demo_run", "folds_run"])
def test_scikit_learn_reproduces_the_report(request, fixture, tmp_path):
    run = shutil.copytree(request.getfixturevalue(fixture), tmp_path / "run")
    medlt.report(run)
    metrics = pd.read_csv(run / "report" / "metrics.csv").set_index(["class", "metric"])["value"]
    test = pd.read_csv(run / "predictions.csv").query("split == 'test'")
    truth, predicted = test["label"], test["predicted"]
    assert metrics["overall", "balanced_accuracy"] == pytest.approx(balanced_accuracy_score(truth, predicted))
    assert metrics["overall", "macro_f1"] == pytest.approx(f1_score(truth, predicted, average="macro"))
    for code in truth.unique():
        assert metrics[code, "sensitivity"] == pytest.approx(recall_score(truth == code, predicted == code))
        assert metrics[code, "auroc"] == pytest.approx(roc_auc_score(truth == code, test[f"p_{code}"]))


def test_folds_test_each_image_once_with_weights_of_their_own(folds_run):
    run = Run.open(folds_run)
    assert sorted(run.read_predictions().query("split == 'test'")["id"]) == sorted(run.read_split()["id"].unique())
    assert run.read_history()["fold"].tolist() == [1, 1, 2, 2, 3, 3]
    weights = load_file(run.weights_file)
    assert len(torch.stack([weights[f"fold{k}.member1.head.weight"] for k in (1, 2, 3)]).unique(dim=0)) == 3


def test_the_stored_recipe_repeats_the_run_and_another_seed_keeps_only_the_split(class_folder, tmp_path):
    first = train_tiny(class_folder, tmp_path / "first")
    again = medlt.train(class_folder, recipe=first / "recipe.yaml", device="cpu", out=tmp_path / "again")
    other = train_tiny(class_folder, tmp_path / "other", seed=1)
    predictions = [(run / "predictions.csv").read_text() for run in (first, again, other)]
    assert predictions[0] == predictions[1] != predictions[2]
    assert (first / "split.csv").read_text() == (other / "split.csv").read_text()


def test_no_test_never_reads_a_test_image(class_folder, tmp_path, monkeypatch):
    train_tiny(class_folder, tmp_path / "first", epochs=1)  # the check for duplicates reads every image, once
    read, served = CachedImages.__getitem__, set()
    monkeypatch.setattr(CachedImages, "__getitem__", lambda self, at: served.update(at.tolist()) or read(self, at))
    run = Run.open(train_tiny(class_folder, tmp_path / "run", no_test=True, ifl=True))
    assert set(run.read_split().sort_values("id").iloc[sorted(served)]["split"]) == {"train", "val"}
    assert set(run.read_predictions()["split"]) == {"val"}


@pytest.mark.parametrize(
    ("large_enough", "flags", "chosen"),
    [(True, {}, 2), (False, {}, 5), (True, {"ifl": True}, 4), (True, {"method": "ldam"}, 5)],
)
def test_the_epoch_is_the_best_in_which_the_whole_method_was_at_work(
    class_folder, tmp_path, monkeypatch, large_enough, flags, chosen
):
    validate, losses, found = loop.validate, iter([3, 1, 2, 4, 5]), []

    def scripted(*arguments):
        found.append(validate(*arguments))
        return found[-1]._replace(losses=np.array([next(losses)]))

    monkeypatch.setattr(loop, "validate", scripted)
    settings = {"split.val": 0.4 if large_enough else 0.1, "precision": "float32"}
    run = train_tiny(class_folder, tmp_path / "run", settings, epochs=5, **{"method": "ce"} | flags)
    fitted = Run.open(run).read_info().models[0]
    assert (fitted.epoch, fitted.temperature) == (chosen, found[chosen - 1].scaling.temperature)
    assert validation_log_loss(Run.open(run)) == pytest.approx(found[chosen - 1].log_loss, abs=1e-4)


def validation_log_loss(run):
    """Class-balanced, from what the stored model predicted."""
    rows, info = run.read_predictions().query("split == 'val'"), run.read_info()
    balanced = rows[[f"p_{code}" for code in info.classes]].to_numpy() / info.models[0].class_counts
    own = balanced[np.arange(len(rows)), pd.Index(info.classes).get_indexer(rows["label"])] / balanced.sum(1)
    return pd.Series(-np.log(own)).groupby(rows["label"].to_numpy()).mean().mean()


def test_skipped_validations_leave_the_training_as_it_was(class_folder, tmp_path):
    every, some = (
        Run.open(train_tiny(class_folder, tmp_path / str(gap), {"validate_every": gap, "split.val": 0.4}, epochs=5))
        for gap in (1, 2)
    )
    validated = some.read_history().set_index("epoch")["val_log_loss"].dropna()
    assert some.read_history()["loss"].tolist() == every.read_history()["loss"].tolist()
    assert validated.to_dict() == every.read_history().set_index("epoch")["val_log_loss"][[2, 4, 5]].to_dict()
    assert some.read_info().models[0].epoch == validated.idxmin()
    medlt.report(some.path)
    page = (some.path / "report" / "report.html").read_text()
    assert "one epoch in 2" in page
    assert not re.search(r"\bnan\b", page)


def test_an_out_that_is_in_use_is_left_alone(class_folder, demo_run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for out, message in ((demo_run, "already holds a run"), (tmp_path, "in use"), (class_folder / "run", "inside")):
        before = {path: path.stat().st_mtime_ns for path in out.rglob("*")}
        with pytest.raises(medlt.MedltError, match=message):
            train_tiny(class_folder, out)
        assert {path: path.stat().st_mtime_ns for path in out.rglob("*")} == before


def test_a_loss_that_turns_non_finite_stops_the_run(class_folder, tmp_path):
    with pytest.raises(medlt.MedltError, match=r"no longer finite.*learning_rate"):
        train_tiny(class_folder, tmp_path / "run", {"optimizer": "sgd", "learning_rate": 1e30})
    assert Run(tmp_path / "run").read_info().state == "diverged"
    assert not (tmp_path / "run" / "predictions.csv").exists()


def test_weights_that_cannot_be_had_leave_no_run(class_folder, tmp_path):
    with pytest.raises(medlt.MedltError, match="Cannot get pretrained"):
        train_tiny(class_folder, tmp_path / "run", {"pretrained": True})
    assert not (tmp_path / "run").exists()


def test_running_out_of_memory_says_what_to_lower(class_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(loop.Stepper, "step", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(medlt.MedltError, match=r"Out of memory.*accumulate"):
        train_tiny(class_folder, tmp_path / "run")


def test_tensorboard_gets_each_epoch(class_folder, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    settings = {"trackers": ["tensorboard"], "validate_every": 2}
    run = Run.open(train_tiny(class_folder, tmp_path / "run", settings, epochs=3))
    logged = EventAccumulator(str(run.tracker_folder / "medlt")).Reload().Scalars("val_log_loss")
    assert {event.step: event.value for event in logged} == pytest.approx(
        run.read_history().set_index("epoch")["val_log_loss"].dropna().to_dict()
    )


def test_schedules_match_torch():
    for name, build in {
        "cosine": lambda optimizer: torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 50),
        "step": lambda optimizer: torch.optim.lr_scheduler.MultiStepLR(optimizer, [30, 40]),
    }.items():
        optimizer = torch.optim.SGD([torch.zeros(1)], 1.0)
        schedule = build(optimizer)
        for step in range(50):
            assert rate_factor(step, 50, name, 0) == pytest.approx(schedule.get_last_lr()[0])
            optimizer.step()
            schedule.step()
    assert [rate_factor(step, 30, "cosine", 0.1) for step in range(4)] == [0.25, 0.5, 0.75, 1]


def test_a_given_split_that_lacks_a_class_is_named_and_cannot_change_on_resuming(class_folder, tmp_path):
    files = sorted(class_folder.rglob("*.png"))
    table = pd.DataFrame({"image": [file.name for file in files], "label": [file.parent.name for file in files]})
    table["split"] = [
        ("train", "test", "val")[n % (2 if label == "rare" else 3)] for n, label in table["label"].items()
    ]
    table.to_csv(tmp_path / "labels.csv", index=False)
    run = train_tiny(tmp_path / "labels.csv", tmp_path / "run", data=class_folder, method="ce")
    assert any("include no rare" in finding.message for finding in Run(run).read_info().notices)
    table.loc[len(table) - 1, "split"] = "val"
    table.to_csv(tmp_path / "labels.csv", index=False)
    with pytest.raises(medlt.MedltError, match="its given split"):
        train_tiny(tmp_path / "labels.csv", run, data=class_folder, method="ce", resume=True)
