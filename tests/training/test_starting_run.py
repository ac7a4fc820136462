import shutil

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file

import medlt
from medlt.run.folder import Run
from tests.support import make_class_folder, train_tiny

STILL = {"epochs": 1, "learning_rate": 1e-12, "freeze_batch_norm": True, "probe": "start", "mistakes_per_class": 0}


@pytest.fixture(scope="module")
def first(class_folder, tmp_path_factory):
    return train_tiny(class_folder, tmp_path_factory.mktemp("runs") / "first", method="balanced-softmax")


def go_on(data, out, init, **flags):
    return medlt.train(data, init=init, out=out, device="cpu", settings=STILL, **{"method": "ce"} | flags)


def kinds(run):
    return {finding.kind for finding in Run(run).read_info().notices}


def test_the_same_classes_keep_the_whole_model_and_an_unseen_test_split_needs_no_warning(first, class_folder, tmp_path):
    run = go_on(class_folder, tmp_path / "run", first)
    before, after = (Run(each).read_predictions().filter(regex="^p_") for each in (first, run))
    np.testing.assert_allclose(after, before, atol=1e-3)
    assert not kinds(run) & {"init_saw_test", "init_unchecked"}


def test_test_images_that_any_earlier_run_learned_from_are_named(first, class_folder, tmp_path):
    other = make_class_folder(tmp_path / "other", (("new", 9), ("newer", 9)))
    for file in other.rglob("*.png"):
        Image.open(file).rotate(90).save(file)  # or its pixels would be those of the first run
    between = go_on(other, tmp_path / "between", first)
    run = Run(go_on(class_folder, tmp_path / "run", between, split_seed=5))
    tested, learned = (
        set(r.read_split().query(f"split {op} 'test'")["id"]) for r, op in ((run, "=="), (Run(first), "!="))
    )
    (finding,) = [finding for finding in run.read_info().notices if finding.kind == "init_saw_test"]
    assert set(finding.examples) == tested & learned


def test_new_classes_get_the_backbone_of_the_first_expert_of_a_shared_model(class_folder, tmp_path):
    experts = train_tiny(class_folder, tmp_path / "experts", {"epochs": 1, "mistakes_per_class": 0}, method="tade")
    (experts / "split.csv").unlink()
    run = go_on(make_class_folder(tmp_path / "data", (("a", 12), ("b", 8))), tmp_path / "run", experts)
    before, after = (load_file(each / "model.safetensors") for each in (experts, run))
    for old, new in (("conv1.0", "conv1.0"), ("layer4.0.0.conv1", "layer4.0.conv1")):
        np.testing.assert_allclose(
            after[f"backbone.network.{new}.weight"], before[f"backbone.network.{old}.weight"], atol=1e-8
        )
    assert "init_unchecked" in kinds(run)
    shutil.rmtree(experts)
    assert medlt.load(run).classes == ["a", "b"]


def test_another_backbone_is_refused(first, class_folder, tmp_path):
    with pytest.raises(medlt.MedltError, match="sets backbone to 'test_resnet'"):
        go_on(class_folder, tmp_path / "run", first, backbone="resnet18")
