"""What the tests of prediction, evaluation and export share."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

import medlt
from medlt.backbones.factory import build_backbone
from medlt.data.sources.demo import demo_folder
from medlt.methods.registry import build_method
from medlt.model.novelty import Novelty, write_novelty
from medlt.model.scorer import Scorer
from medlt.recipe.card import Card
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.run.models import FittedModel, MemberSpec
from medlt.run.schema import RunInfo
from medlt.training.handover import hand_over


def probabilities(table):
    return table.filter(regex="^p_").to_numpy(float)


def demo_files(ids):
    return [demo_folder() / "images" / f"{name}.png" for name in ids]


def rows_tested(run, count, fold=None):
    table = Run(run).read_predictions().query("split == 'test'")
    return (table if fold is None else table[table["fold"] == fold]).head(count)


def noisy_copies(run, folder, count, **columns):
    """The label table of another clinic, whose pictures are the demo's test pictures, turned and with noise."""
    rows, random = rows_tested(run, count), np.random.default_rng(0)
    folder.mkdir()
    names = [f"new-{index:03}.png" for index in range(count)]
    for name, file in zip(names, demo_files(rows["id"]), strict=True):
        pixels = np.rot90(Image.open(file))
        Image.fromarray((pixels + random.normal(0, 4, pixels.shape)).clip(0, 255).astype(np.uint8)).save(folder / name)
    table = pd.DataFrame({"image": names, "label": rows["label"].tolist(), "patient": names} | columns)
    table.to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


def assert_alarms_match_the_report(run, table, sensitivity):
    """`table` is a prediction of the run's test images, in their order. The report is written into the run."""
    medlt.report(run.path, formats="json", sensitivity=sensitivity)
    report, info = json.loads(run.report_file("json").read_bytes()), run.read_info()
    truths = pd.DataFrame(info.task.stated_truths(rows_tested(run.path, len(table))), columns=info.classes)
    positive = {code: [code] for code in info.classes} | {q.code: list(q.positive) for q in info.questions}
    assert {row["code"] for row in report["thresholds"]} == set(positive)
    assert any(row["threshold"] for row in report["thresholds"])
    for row in report["thresholds"]:
        alarms = table[f"alarm_{row['code']}"]
        if row["threshold"] is None:
            assert alarms.isna().all()
            continue
        risks = table[f"{'risk' if row['kind'] == 'question' else 'p'}_{row['code']}"]
        assert alarms.tolist() == (risks >= row["threshold"]).tolist()
        wanted = {"code": row["code"], "decision": "target_sensitivity", "metric": "sensitivity"}
        (stated,) = (own["value"] for own in report["decisions"] if wanted.items() <= own.items())
        sick = (truths[positive[row["code"]]] == 1).any(axis="columns")
        assert stated == (pytest.approx(alarms[sick].mean()) if sick.any() else None)


def any_member():
    return MemberSpec(prefix="", image={}, backbone={"name": "test_resnet"})


def load_scorer(path):
    return Scorer(Run(path), None, torch.device("cpu"))


def untrained_run(path, *, classes=("a", "b", "c"), image=None, **settings):
    """A finished run with random weights, for architectures and inputs that would be slow to train."""
    torch.manual_seed(0)
    image = {"size": 32, "channels": 3, "spatial_dims": 2, "stacked": False} | (image or {})
    recipe = Recipe.parse({"method": "ce", "backbone": "test_resnet", "image": image} | settings, "test")
    counts = list(range(10 * len(classes), 0, -10))
    method = build_method(recipe, build_backbone(recipe.backbone, recipe.input_shape), torch.tensor(counts))
    images = torch.rand(8, *recipe.input_shape) * torch.rand(8).view(-1, *[1] * len(recipe.input_shape))
    for module in method.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.momentum = 1  # one batch sets the statistics, so that the output depends on the image
            torch.nn.init.ones_(module.weight)
    with torch.no_grad():
        features = method.backbone(images)
    if hasattr(method, "feature_mean"):
        method.feature_mean.copy_(features.mean(0))

    run, member = Run(path), hand_over(method, recipe, None, 1, None)
    offsets = np.linspace(0.3, 0, len(classes))
    fitted = FittedModel(
        members=[member.spec], epoch=1, chosen_by="last", class_counts=counts, temperature=0.8, offsets=offsets
    )
    card = Card(name="random", classes=classes)
    info = RunInfo(state="finished", classes=card.codes, card=card, has_groups=False, models=[fitted])
    run.write_info(info)
    run.write_recipe(recipe)
    rows = pd.DataFrame({"id": classes, "split": "val", "label": classes})
    run.write_split(rows.assign(group=classes))
    run.write_predictions(rows.assign(predicted=classes, **{f"p_{code}": 1 / len(classes) for code in classes}))
    save_file({name: value.contiguous() for name, value in member.tensors.items()}, run.weights_file)
    descriptions = load_scorer(path).score([(255 * images).byte()]).descriptions[0]
    write_novelty(run, {"": Novelty.fit(descriptions[:6], descriptions[6:])})
    run.finish(info)
    return path


def write_dicom(path, pixels, **attributes):
    """A synthetic 16-bit CT slice."""
    from pydicom import Dataset, uid

    dataset = Dataset()
    dataset.SOPClassUID, dataset.SeriesInstanceUID, dataset.Modality = uid.CTImageStorage, "1.2.3", "CT"
    dataset.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16)
    dataset.update(attributes)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
