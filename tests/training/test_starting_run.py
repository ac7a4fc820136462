import shutil
from unittest.mock import patch

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import medlt
from medlt.run.folder import Run
from tests.model.support import load_scorer
from tests.support import make_class_folder, train_tiny

STILL = {"epochs": 1, "probe": "start", "mistakes_per_class": 0}


@pytest.fixture(scope="module")
def first(class_folder, tmp_path_factory):
    return train_tiny(class_folder, tmp_path_factory.mktemp("runs") / "first", method="balanced-softmax")


def go_on(data, out, init, settings=None, **flags):
    with patch("medlt.training.steps.Stepper.step", lambda *_: torch.zeros(())):  # the weights stay as they came
        return medlt.train(
            data, init=init, out=out, device="cpu", settings=STILL | (settings or {}), method="ce", **flags
        )


def kinds(run):
    return {finding.kind for finding in Run(run).read_info().notices}


def test_the_same_classes_keep_the_whole_model_and_an_unseen_test_split_needs_no_warning(first, class_folder, tmp_path):
    run = go_on(class_folder, tmp_path / "run", first)
    features, (before, after) = torch.randn(20, 96), (load_scorer(each) for each in (first, run))
    calibrated = before.members[0].head(features) / before.model.temperature + torch.tensor(before.model.offsets)
    trained_with = torch.tensor([42.0, 21, 10]).log() - torch.tensor(before.model.prevalence).log()
    torch.testing.assert_close(after.members[0].head(features).softmax(1), (calibrated + trained_with).softmax(1))
    assert Run(run).read_split().equals(Run(first).read_split()) and not kinds(run) & {"seen", "seen_unchecked"}


@pytest.mark.parametrize("shared", [False, True])
def test_no_figure_is_measured_on_what_any_earlier_run_learned_from(shared, first, class_folder, tmp_path):
    other = make_class_folder(tmp_path / "other", (("new", 9), ("newer", 9)), seed=1)
    start = shutil.copytree(first, tmp_path / "start")
    between = go_on(other, tmp_path / "between", start)
    shutil.rmtree(start)  # the record travels with the line
    for name in ("run.json", "split.csv", "seen.csv", "image_digests.csv") if shared else ():
        (between / name).unlink()
    data = shutil.copytree(class_folder, tmp_path / "data")
    make_class_folder(data / "more", (("common", 30), ("middling", 20), ("rare", 10)), seed=2)
    for file in list(data.glob("more/*/*.png")):
        file.rename(data / file.parent.name / f"more-{file.name}")
    shutil.rmtree(data / "more")
    run = Run(go_on(data, tmp_path / "run", between, split_seed=5))
    parts, earlier = (own.read_split().set_index("id")["split"] for own in (run, Run(first)))
    assert set(earlier.reindex(parts.index[parts == "test"]).dropna()) == {"test"}
    assert "train" not in set(earlier.reindex(parts.index[parts == "val"]))
    (notice,) = [notice for notice in run.read_info().notices if notice.kind == "seen"]
    assert len(notice.examples) == 164 - len(parts) > 0 and run.read_info().flow[-1].images == len(parts)
    assert ("seen_unchecked" in kinds(run.path)) == shared


def test_with_nothing_new_to_test_on_it_is_refused_unless_the_ids_merely_collide(first, tmp_path):
    learned = Run(first).read_split().query("split == 'train'")["id"]
    same_names = make_class_folder(tmp_path / "data", seed=1)
    for file in same_names.glob("*/*.png"):
        if f"{file.parent.name}/{file.stem}" not in set(learned):
            file.unlink()
    with pytest.raises(medlt.MedltError, match=r"leaves no test image.*same file name.*data\.separate_ids=true"):
        go_on(same_names, tmp_path / "run", first)
    with pytest.raises(medlt.MedltError, match=r"no test image in one fold.*trained on other data"):
        go_on(same_names, tmp_path / "run", first, {"split.folds": 2})
    assert len(Run(go_on(same_names, tmp_path / "run", first, {"data.separate_ids": True})).read_split()) == len(
        learned
    )


def test_new_classes_get_the_backbone_of_the_first_expert_of_a_shared_model(class_folder, tmp_path):
    experts = train_tiny(class_folder, tmp_path / "experts", {"epochs": 1, "mistakes_per_class": 0}, method="tade")
    (experts / "split.csv").unlink()
    run = go_on(make_class_folder(tmp_path / "data", (("a", 12), ("b", 8)), seed=1), tmp_path / "run", experts)
    before, after = (load_file(each / "model.safetensors") for each in (experts, run))
    for old, new in (("conv1.0", "conv1.0"), ("layer4.0.0.conv1", "layer4.0.conv1")):
        np.testing.assert_allclose(
            after[f"member1.backbone.network.{new}.weight"], before[f"member1.backbone.network.{old}.weight"], atol=1e-8
        )
    assert "seen_unchecked" in kinds(run)
    shutil.rmtree(experts)
    assert medlt.load(run).classes == ["a", "b"]


def test_another_backbone_is_refused(first, class_folder, tmp_path):
    with pytest.raises(medlt.MedltError, match="sets backbone to 'test_resnet'"):
        go_on(class_folder, tmp_path / "run", first, backbone="resnet18")
