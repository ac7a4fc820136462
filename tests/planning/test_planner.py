"""Plans for synthetic images. A stand-in gives each network's speed, so that no test depends on a clock."""

import numpy as np
import pytest
import torch
from PIL import Image

import medlt
from medlt.backbones import from_recipe
from medlt.data.images.cache import ImageCache
from medlt.planning import budgets, candidates, costs, planner
from medlt.planning.fingerprint import Fingerprint
from medlt.planning.trials import clear_loser
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.training.trial import fresh_method
from tests.support import TINY, resolved, session_for, train_tiny
from tests.training.test_resume import predictions

CONVNEXT, DINO = "convnext_tiny.fb_in22k", "facebook/dinov2-small"
NOMINAL = candidates.nominal_speed


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Grey, though saved in three channels."""
    folder, random = tmp_path_factory.mktemp("scans"), np.random.default_rng(0)
    for name, count in {"common": 700, "middling": 200, "rare": 60}.items():
        (folder / name).mkdir()
        for index in range(count):
            picture = Image.fromarray(random.integers(0, 256, (12, 12), dtype=np.uint8))
            picture.convert("RGB").save(folder / name / f"{name}-{index}.png")
    return folder


@pytest.fixture
def no_clock(monkeypatch):
    monkeypatch.setattr(budgets, "monotonic", lambda: 0)
    monkeypatch.setattr("medlt.jobs.plan.monotonic", lambda: 0)
    monkeypatch.setattr(budgets.MeasuredBudget, "_timed", lambda own, recipe: NOMINAL(recipe, own.task))
    monkeypatch.setattr(planner, "clear_loser", lambda *_: None)


def planned(dataset, **arguments):
    return Recipe.model_validate(medlt.plan(dataset, device="cpu", **arguments))


def nominal_seconds(recipe, dataset):
    work = costs.Workload.of(session_for(dataset, TINY | {"split.folds": recipe.split.folds}))
    return sum(costs.seconds(own, work, NOMINAL(own, "single-label")) for own in recipe.member_recipes())


def test_without_a_time_the_plan_is_the_same_for_tuning_and_no_longer_than_quick(scans):
    recipe, tuning = planned(scans), planned(scans, settings={"score_test": False})
    assert tuning == recipe.model_copy(update={"score_test": False})
    assert (recipe.backbone, recipe.method) == (CONVNEXT, "balanced-softmax")
    assert 0.8 < nominal_seconds(recipe, scans) / nominal_seconds(session_for(scans, {}).recipe, scans) < 1


def test_grades_are_smoothed_only_where_the_loss_can_take_it(scans):
    settings = {"data.grades": ["common", "middling", "rare"]}
    recipe = planned(scans, ordinal=True, settings=settings)
    assert recipe.decision_rule == "ordinal"
    assert recipe.grade_smoothing and not planned(scans, method="bpaco", settings=settings).grade_smoothing
    assert not resolved(recipe, {"method": "bpaco"}).grade_smoothing
    with pytest.raises(medlt.MedltError, match="plain cross-entropy"):
        resolved("quick", {"grade_smoothing": 0.1})
    method = fresh_method(resolved("quick", TINY | {"method": "ce", "grade_smoothing": 0.1}))  # of 5, 2 and 1 images
    expected = np.array([[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0, 0.1, 0.9]])
    np.testing.assert_allclose(method.batch_of(None, torch.arange(3)).targets, expected, atol=1e-6)
    np.testing.assert_allclose(method.class_counts, [5, 2, 1] @ expected, atol=1e-6)


def test_stated_epochs_are_whole_ones_where_no_time_was_given(scans):
    assert planned(scans, epochs=100).max_images_per_class == 400


def test_only_colour_images_are_turned(scans, class_folder):
    assert [planned(data).augment.rotate for data in (scans, class_folder)] == [0, 180]


@pytest.mark.parametrize(
    ("minutes", "flags"), [(4, {}), (15, {"method": "bpaco"}), (40, {"folds": 3}), (90, {"refit": True})]
)
def test_a_plan_fills_its_time(scans, no_clock, minutes, flags):
    recipe = planned(scans, time=f"{minutes}m", **flags)
    assert nominal_seconds(recipe, scans) == pytest.approx(60 * minutes, rel=0.1)
    assert (len(recipe.members) > 1) == (minutes == 90)


def test_every_member_obeys_the_flags(scans, no_clock):
    settings = {"image.size": 112, "learning_rate": 0.0003, "augment": {"flip": "none"}, "method_options.alpha": 0.1}
    recipes = planned(scans, time="30m", method="bpaco", epochs=7, settings=settings).member_recipes()
    assert {own.backbone for own in recipes} == {CONVNEXT, DINO}
    found = {
        (r.method, r.epochs, r.image.size, r.learning_rate, r.augment.flip, r.method_options["alpha"]) for r in recipes
    }
    assert found == {("bpaco", 7, 112, 0.0003, "none", 0.1)}


def test_only_the_transformer_starts_from_a_probe_and_only_convnexts_adapters_get_muon(scans, no_clock):
    members = planned(scans, time="90m").member_recipes()[:4]
    assert [(own.backbone, own.adapter_rank, own.probe, own.optimizer) for own in members] == [
        (CONVNEXT, 16, "curve", "muon"),
        (DINO, 16, "start", "adamw"),
        (CONVNEXT, 16, "none", "muon"),
        (CONVNEXT, 0, "none", "adamw"),
    ]


def test_a_member_of_stated_length_joins_only_if_it_fits(scans, no_clock):
    recipe = planned(scans, time="30m", settings={"epochs": 12.0, "max_images_per_class": None, "image.size": 160})
    assert nominal_seconds(recipe, scans) <= 1800


@pytest.mark.parametrize("decoding", [30, 120])
def test_decoding_at_each_size_comes_out_of_the_time(class_folder, no_clock, monkeypatch, decoding):
    sizes, decode = [], ImageCache.decode
    monkeypatch.setattr(ImageCache, "decode", lambda own, image: sizes.append(image.size) or decode(own, image))
    monkeypatch.setattr(budgets, "monotonic", lambda: decoding * len(sizes))
    monkeypatch.setattr(planner, "take_fingerprint", lambda _: Fingerprint(32, 32, True, decoding))
    recipe = planned(class_folder, time="5m")
    assert decoding * len(sizes) + nominal_seconds(recipe, class_folder) <= 300
    assert bool(recipe.members) == (decoding == 30)


def test_the_default_time_on_cuda_never_leaves_a_few_images_to_train_on(scans, no_clock, monkeypatch):
    monkeypatch.setattr(planner, "budget_for", lambda plan, *_: budgets.MeasuredBudget(plan, 300))
    at_once = planned(scans)
    monkeypatch.setattr(budgets, "monotonic", lambda: 3600)  # decoding took an hour
    assert planned(scans) == at_once
    assert planned(scans, epochs=200).max_images_per_class == 400


def test_a_family_that_clearly_loses_its_trial_gets_no_time(scans, no_clock, monkeypatch):
    monkeypatch.setattr(planner, "clear_loser", lambda *_: candidates.ADAPTED_CONVNEXT.title)
    assert {own.backbone for own in planned(scans, time="90m").member_recipes()} == {DINO}
    assert {own.backbone for own in planned(scans, time="20m").member_recipes()} == {CONVNEXT, DINO}  # too short to try


def test_a_trial_starts_each_head_as_its_member_will(scans, no_clock, monkeypatch):
    tried = {}
    monkeypatch.setattr(planner, "clear_loser", lambda session, recipes: tried.update(recipes))
    members = planned(scans, time="90m").member_recipes()
    for recipes in (tried.values(), members):
        assert {(own.backbone, own.probe == "start") for own in recipes} == {(CONVNEXT, False), (DINO, True)}


def test_a_lone_family_has_no_trial(scans, no_clock, monkeypatch):
    monkeypatch.setattr(planner, "clear_loser", None)
    assert len(planned(scans, time="90m", settings={"image.size": 28}).members) > 1


def test_a_trial_finds_the_recipe_that_learns_nothing():
    session = session_for("demo", TINY | {"method": "ce", "epochs": 4, "split.val": 0.3})
    stuck = session.recipe.model_copy(update={"learning_rate": 1e-9, "epochs": 1})
    assert clear_loser(session, {"stuck": stuck, "learning": session.recipe}) == "stuck"
    assert clear_loser(session, {"stuck": stuck, "the same": stuck}) is None


@pytest.mark.parametrize("settings", [{"backbone": "resnet50"}, {"pretrained": False}, {"patch_dropout": 0.5}])
def test_a_named_network_keeps_its_recipe_and_a_time_changes_only_its_length(scans, no_clock, settings):
    fixed, timed = session_for(scans, settings).recipe, planned(scans, time="10m", settings=settings)
    assert planned(scans, settings=settings) == fixed
    assert {name for name, value in timed if value != getattr(fixed, name)} <= costs.length_for(
        1, costs.Workload(np.ones(1), 0, 0), {}
    ).keys()
    assert nominal_seconds(timed, scans) == pytest.approx(600, rel=0.1)


def test_a_timed_run_resumes_by_the_same_command(class_folder, tmp_path, no_clock):
    flags = {"settings": {"members": [{}], "mistakes_per_class": 0}, "method": "ce", "time": "5m", "resume": True}
    assert train_tiny(class_folder, tmp_path, **flags) == train_tiny(class_folder, tmp_path, **flags)


def test_a_time_that_is_too_short_is_said_at_once_and_the_probe_stands_by(scans, no_clock, capsys):
    assert planned(scans, time="10s").probe == "floor"
    printed = "".join(capsys.readouterr())
    assert "the run will take about" in printed and "very little training" in printed


def test_a_size_that_convnext_cannot_take_goes_to_the_transformer(class_folder):
    assert {own.backbone for own in planned(class_folder, settings={"image.size": 28}).member_recipes()} == {DINO}


def test_the_file_repeats_the_planned_run_and_replaces_only_a_plan(class_folder, tmp_path, monkeypatch):
    build = from_recipe.build_backbone
    tiny = {CONVNEXT: "test_convnext", DINO: "test_resnet"}
    for module in (from_recipe, medlt.model.member):
        monkeypatch.setattr(module, "build_backbone", lambda name, shape, *_, **__: build(tiny[name], shape))
    flags, file = {"epochs": 2, "settings": {"image.size": 32}, "device": "cpu"}, tmp_path / "plan.yaml"
    medlt.plan(class_folder, out=file, **flags)
    direct = medlt.train(class_folder, out=tmp_path / "direct", **flags)
    assert [member.epoch for member in Run(direct).read_info().models[0].members][1:] == [0]  # the probe joined it
    assert predictions(medlt.train(class_folder, recipe=file, device="cpu", out=tmp_path / "again")) == predictions(
        direct
    )
    onward = planned(class_folder, settings={"init": direct, "split.from_run": direct})
    assert (onward.backbone, onward.adapter_rank, onward.image.size) == (CONVNEXT, 16, 32)
    medlt.plan(class_folder, out=file)
    file.write_text("epochs: 3")
    with pytest.raises(medlt.MedltError, match="holds no plan"):
        medlt.plan(class_folder, out=file)
