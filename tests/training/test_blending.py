"""A model of two members that differ in backbone and image size."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from monai import bundle as monai_bundle
from onnxruntime import InferenceSession
from PIL import Image
from scipy.special import softmax

import medlt
from medlt.data.images.reading import read_image
from medlt.model.scorer import Scorer
from medlt.run.folder import Run
from medlt.tasks.single_label import SingleLabel
from medlt.training.blending import blend
from medlt.training.handover import FittedMember
from medlt.training.validation import Fold, validate
from tests.model.support import any_member, demo_files, noisy_copies, probabilities, rows_tested
from tests.support import resolved, train_tiny
from tests.training.test_resume import predictions, stop_after


def test_shares_go_to_the_members_that_know_something_and_the_blend_beats_each():
    random = np.random.default_rng(0)
    truths = np.eye(3)[random.choice(3, 3000, p=[0.7, 0.2, 0.1])]
    fold = Fold(None, SingleLabel("abc"), False, None, {}, truths, None, None, truths, np.arange(3000))
    logits = [scale * (random.normal(size=truths.shape) + skill * truths) for scale, skill in ((1, 2), (7, 2), (1, 0))]
    spec = any_member().model_copy(update={"declared_prior": [1 / 3] * 3})
    blended = blend([FittedMember(spec, {}, own) for own in logits], fold)
    assert [member.share for member in blended.members] == pytest.approx([0.5, 0.5, 0], abs=0.08)
    loss = fold.task.balanced_losses(blended.probabilities, truths, fold.prevalence).sum()
    assert loss < 0.75 * min(validate(own, fold, np.full(3, 1 / 3)).log_loss for own in logits)
    assert blended.probabilities.mean(0) == pytest.approx(truths.mean(0), abs=0.02)


SECOND = {"backbone": "test_vit", "image.size": 48, "method": "ldam", "learning_rate": 0.001}


@pytest.fixture(scope="module")
def two_backbones(tmp_path_factory):
    return train_tiny("demo", tmp_path_factory.mktemp("two") / "run", {"members": [SECOND]}, method="ce")


def test_a_run_that_stops_in_its_second_member_goes_on_to_the_same_model(two_backbones, tmp_path, monkeypatch):
    stop_after(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        train_tiny("demo", tmp_path, {"members": [SECOND]}, method="ce")
    before = pd.read_csv(tmp_path / "history.csv")
    assert predictions(medlt.train("demo", out=tmp_path, resume=True, time="1h")) == predictions(two_backbones)
    after = pd.read_csv(tmp_path / "history.csv")
    assert after[["member", "epoch"]].to_numpy().tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]
    assert after["seconds"][:3].tolist() == pytest.approx(before["seconds"].tolist())


def test_the_folds_of_a_blend_predict_their_mean(class_folder, tmp_path):
    run = train_tiny(class_folder, tmp_path, {"members": [{}], "mistakes_per_class": 0}, method="ce", folds=2)
    each = [probabilities(medlt.predict(run, class_folder / "rare", fold=fold)) for fold in (1, 2, None)]
    np.testing.assert_allclose(each[2], np.mean(each[:2], axis=0), atol=1e-6)
    losses = pd.read_csv(run / "history.csv").set_index(["fold", "member", "epoch"])["loss"]
    assert len(losses) == 8 and losses.is_unique  # a member with no change has another seed


@pytest.mark.parametrize("change", [{"split.seed": 1}, {"image": {"crop": "fundus"}}, {"learning_rat": 1}])
def test_a_member_cannot_change_the_data_or_name_an_unknown_setting(change):
    with pytest.raises(medlt.MedltError, match=r"cannot differ|Did you mean 'learning_rate'"):
        resolved("quick", {"members": [change]})


def test_it_predicts_the_calibrated_mean_of_its_members(two_backbones, tmp_path):
    files, scorer = (
        demo_files(rows_tested(two_backbones, 6)["id"]),
        Scorer(Run(two_backbones), None, torch.device("cpu")),
    )
    mean = 0
    for member, spec in zip(scorer.members, scorer.model.members, strict=True):
        logits = member(torch.tensor(np.stack([read_image([str(file)], spec.image) for file in files])) / 255).numpy()
        mean += spec.share * softmax(logits / spec.temperature + spec.offsets, axis=1)
    expected = softmax(np.log(mean) / scorer.model.temperature + scorer.model.offsets, axis=1)
    table = medlt.predict(two_backbones, files, saliency=tmp_path / "maps")
    np.testing.assert_allclose(probabilities(table), expected, atol=1e-5)
    assert "ensemble" not in table["note"][0] and Image.open(table["saliency"][0]).size == (64, 32)
    assert medlt.load(two_backbones).embed(files).shape == (6, sum(member.width for member in scorer.members))


def test_it_is_searched_with_evaluated_and_calibrated(two_backbones, tmp_path):
    table = noisy_copies(two_backbones, tmp_path / "data", 40)
    before = medlt.predict(two_backbones, table.parent)
    found = medlt.find(two_backbones, table.parent, class_="RING", top=1)
    assert found["score"].item() == pytest.approx(before["p_RING"].max(), abs=1e-5)
    tested = rows_tested(medlt.evaluate(two_backbones, table, out=tmp_path / "external"), 99)
    np.testing.assert_allclose(probabilities(tested), probabilities(before), atol=1e-5)

    local = Run(medlt.calibrate(two_backbones, table, out=tmp_path / "local"))
    after, fitted = medlt.predict(local.path, table.parent), local.read_validation(local.read_info(), None)
    np.testing.assert_allclose(probabilities(after), probabilities(fitted), atol=1e-5)
    assert np.abs(probabilities(after) - probabilities(before)).max() > 1e-3


@pytest.mark.slow
def test_both_exports_agree_with_it(two_backbones, tmp_path, monkeypatch):
    files = list(map(str, demo_files(rows_tested(two_backbones, 5)["id"])))
    expected = probabilities(medlt.predict(two_backbones, files))
    session = InferenceSession(medlt.export(two_backbones, out=tmp_path / "m.onnx"))
    (found,) = session.run(["probabilities"], {"image": np.stack([Image.open(file) for file in files])})
    np.testing.assert_allclose(found, expected, atol=1e-4)
    members = json.loads(session.get_modelmeta().custom_metadata_map["members"])
    assert [member["backbone"] for member in members] == ["test_resnet", "test_vit"]

    bundle = medlt.export(two_backbones, format="bundle", out=tmp_path / "bundle")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monai_bundle.run(config_file=str(bundle / "configs/inference.json"), datalist=files, output_dir=str(tmp_path))
    np.testing.assert_allclose(probabilities(pd.read_csv(tmp_path / "predictions.csv")), expected, atol=1e-4)
