import time

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import medlt
from medlt.backbones.factory import build_backbone
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.training import floor, steps
from medlt.training.loop import Loop
from medlt.training.optimisation import build_optimizers
from medlt.training.validation import Validation
from tests.methods.support import make_method
from tests.support import train_tiny
from tests.training.test_every_method import assert_learned_and_reloads
from tests.training.test_resume import predictions, stop_after


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """A tiny network whose random weights stand in for pretrained ones."""
    torch.manual_seed(0)
    weights = tmp_path_factory.mktemp("weights") / "resnet.safetensors"
    save_file(build_backbone("test_resnet", (3, 32, 32)).network.state_dict(), weights)
    return {"weights": str(weights), "mistakes_per_class": 0}


@pytest.fixture(scope="module")
def probe_run(class_folder, tmp_path_factory, settings):
    return train_tiny(class_folder, tmp_path_factory.mktemp("runs") / "probe", settings | {"epochs": 0}, recipe="probe")


def probabilities(run):
    return Run(run).read_predictions().filter(regex="^p_")


def test_the_probe_alone_learns_and_leaves_the_backbone_as_it_was(probe_run, class_folder, settings):
    assert_learned_and_reloads(probe_run, class_folder)
    stored = load_file(probe_run / "model.safetensors")
    assert all(
        stored[f"member1.backbone.network.{key}"].equal(value) for key, value in load_file(settings["weights"]).items()
    )
    assert medlt.report(probe_run).files


def test_a_method_that_does_no_better_leaves_the_very_probe(probe_run, class_folder, tmp_path, settings, monkeypatch):
    finish = Loop.finish
    monkeypatch.setattr(Loop, "finish", lambda loop: (found := finish(loop))._replace(losses=found.losses + 1))
    run = train_tiny(class_folder, tmp_path / "run", settings, method="ride")
    assert Run(run).read_info().models[0].kept_probe
    np.testing.assert_allclose(probabilities(run), probabilities(probe_run), atol=1e-5)
    assert_learned_and_reloads(run, class_folder)


def test_fine_tuning_starts_where_the_probe_is(probe_run, class_folder, tmp_path, settings, monkeypatch):
    monkeypatch.setattr(steps.Stepper, "step", lambda *_: torch.zeros(()))
    still = {"probe": "start"}
    run = train_tiny(class_folder, tmp_path / "run", settings | still, method="ce")
    assert not Run(run).read_info().models[0].kept_probe
    np.testing.assert_allclose(probabilities(run), probabilities(probe_run), atol=1e-3)


def test_folds_may_differ_in_what_they_keep_and_resume_alike(class_folder, tmp_path, settings, monkeypatch):
    verdicts = iter([True, False] * 2)
    monkeypatch.setattr(floor, "_INVERSE_PENALTIES", floor._INVERSE_PENALTIES[:1])
    monkeypatch.setattr(Validation, "clearly_beats", lambda *_: next(verdicts))
    whole = train_tiny(class_folder, tmp_path / "whole", settings, method="bbn", folds=2)
    assert [model.kept_probe for model in Run(whole).read_info().models] == [False, True]
    assert medlt.predict(whole, class_folder / "rare")["error"].eq("").all()
    stop_after(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(class_folder, tmp_path / "run", settings, method="bbn", folds=2)
    assert predictions(medlt.train(class_folder, out=tmp_path / "run", device="cpu", resume=True)) == predictions(whole)


@pytest.mark.parametrize(
    ("gains", "groups", "clear"),
    [
        ([0.1] * 4, [0, 1, 2, 3], True),
        ([0.1] * 4, [0, 0, 0, 0], False),
        ([0.9, -0.2, -0.2, -0.2], [0, 1, 2, 3], False),
        ([0.0] * 4, [0, 1, 2, 3], False),
    ],
)
def test_a_gain_must_stand_out_from_its_noise_over_groups(gains, groups, clear):
    tuned, probe = (Validation(1, np.zeros(2), None, 1 + losses, 0) for losses in (np.zeros(4), np.array(gains)))
    assert tuned.clearly_beats(probe, np.array(groups)) == clear


@pytest.mark.parametrize(("count", "expected"), [(43, [20, 20, 3]), (1000, [100, 30, 3]), (2, [5, 5, 3])])
def test_classes_take_turns_to_give_the_probe_its_images(count, expected):
    labels = torch.arange(3).repeat_interleave(torch.tensor([100, 30, 3]))[torch.randperm(133)]
    chosen = floor.taking_turns(labels, count)
    assert labels[chosen.unique()].bincount().tolist() == expected


@pytest.mark.parametrize(("min_steps", "expected"), [(0, 2 * 3), (20, 2 * 12)])  # 73 images in batches of 32
def test_short_epochs_repeat_their_draw(class_folder, tmp_path, monkeypatch, min_steps, expected):
    taken = []
    monkeypatch.setattr(steps.Stepper, "step", lambda *_: taken.append(None) or torch.zeros(()))
    train_tiny(class_folder, tmp_path / "run", {"min_steps": min_steps, "mistakes_per_class": 0}, method="ce")
    assert len(taken) == expected


def diverge_after(monkeypatch, good_steps):
    step, left = steps.Stepper.step, iter(range(good_steps))

    def failing(stepper, *arguments):
        if next(left, None) is None:
            for parameter in stepper.method.parameters():
                parameter.data.fill_(torch.nan)
        return step(stepper, *arguments)

    monkeypatch.setattr(steps.Stepper, "step", failing)


@pytest.mark.parametrize(("probe", "good_steps", "epoch"), [("none", 7, 2), ("floor", 1, 0)])
def test_after_a_nan_the_best_so_far_is_kept(class_folder, tmp_path, settings, monkeypatch, probe, good_steps, epoch):
    diverge_after(monkeypatch, good_steps)
    run = Run.open(train_tiny(class_folder, tmp_path / "run", settings | {"probe": probe}, method="ce", epochs=4))
    info = run.read_info()
    assert info.models[0].epoch == epoch
    assert [f"epoch {good_steps // 3 + 1} " in found.message for found in info.notices if found.kind == "diverged"] == [
        True
    ]
    assert np.isfinite(probabilities(run.path)).all(axis=None)


def test_a_run_that_diverged_at_once_is_not_advised_to_resume(class_folder, tmp_path, monkeypatch):
    diverge_after(monkeypatch, 0)
    with pytest.raises(medlt.MedltError, match="no longer finite"):
        train_tiny(class_folder, tmp_path / "run")
    with pytest.raises(medlt.MedltError, match="diverged") as refusal:
        medlt.report(tmp_path / "run")
    assert "--resume" not in str(refusal.value)


def test_the_timings_add_up_to_the_runs_time(class_folder, tmp_path, settings, monkeypatch):
    readings = []  # of a clock that ticks once each time that it is read
    monkeypatch.setattr(time, "perf_counter", lambda: readings.append(None) or float(len(readings)))
    monkeypatch.setattr("medlt.jobs.train.show_summary", lambda _: None)
    timings = Run(train_tiny(class_folder, tmp_path / "run", settings | {"image.size": 40})).read_info().timings
    assert timings.keys() == {"planning", "data", "frozen_blocks", "probe", "training", "scoring"}
    assert sum(timings.values()) == len(readings) - 1


@pytest.mark.parametrize(("probe", "stage", "share"), [("start", 0, 0.2), ("start", 1, 1), ("none", 0, 1)])
def test_only_a_head_that_is_the_probe_learns_at_the_backbones_rate(probe, stage, share):
    method = make_method("bpaco")
    groups = build_optimizers(method, Recipe(probe=probe, backbone_rate=0.2), stage)[0].param_groups
    shares = {parameter: group["share"] for group in groups for parameter in group["params"]}
    assert (shares[method.classifier.weight], shares[method.projector[0].weight]) == (share, 1)
