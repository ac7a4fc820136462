"""Cases from training to prediction, on synthetic pictures of which one in a case shows the disease."""

import nibabel
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import medlt
from medlt.backbones.backbone import Backbone
from medlt.backbones.pooling import Pooling
from medlt.errors import MedltError
from medlt.reviewing.sources import open_casebook
from medlt.run.folder import Run
from medlt.run.models import PoolingSpec
from tests.support import slow, train_tiny

SETTINGS = {"batch_size": 8, "data.view_column": "view", "probe": "floor", "split.val": 0.25}
VIEWS = ["front", "left", "right", "top", "back", "low"]


def make_cases(folder, count=48, seed=0):
    """Cases of one to six noisy pictures. In a sick case, one is tinted red."""
    random, rows = np.random.default_rng(seed), []
    for case in range(count):
        name, size = f"c{seed}-{case}", 1 + case // 2 % 6
        (folder / name).mkdir(parents=True)
        telling = random.integers(size) if case % 2 else -1
        for place in range(size):
            pixels = random.integers(0, 150, (32, 32, 3), dtype=np.uint8)
            pixels[..., 0] += 100 * np.uint8(place == telling)
            Image.fromarray(pixels).save(folder / (path := f"{name}/{name}_{VIEWS[place]}.png"))
            rows.append([path, "sick" if case % 2 else "well", name, VIEWS[place], place == telling])
    table = pd.DataFrame(rows, columns=["image", "label", "case", "view", "telling"])
    table.drop(columns="telling").to_csv(folder / "labels.csv", index=False)
    return table


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    table = make_cases(folder / "data")
    return folder / "data", table, train_tiny(folder / "data/labels.csv", folder / "run", SETTINGS, case="case")


@pytest.mark.parametrize("kind", ["attention", "mean", "max"])
def test_pooling_ignores_order_and_padding(kind):
    pooling = Pooling(PoolingSpec(kind=kind, views=("a", "b")), width=6, classes=3, slices=0)
    features, places = torch.randn(1, 5, 6), pooling.places(torch.tensor([[0, 1, 1, 0, 1]]))
    torch.testing.assert_close(pooling(features, places)[0], features.amax(1) if kind == "max" else features.mean(1))
    for parameter in pooling.parameters():
        torch.nn.init.normal_(parameter)
    pooled, weights = pooling(features, places)
    assert weights.sum().item() == pytest.approx(1)
    assert not torch.allclose(pooling(features, places.flip(2))[0], pooled)
    order, present = [3, 0, 4, 2, 1, 0, 0], torch.arange(7)[None] < 5
    again, own = pooling(features[:, order] + 9 * ~present[..., None], places[:, order], present)
    torch.testing.assert_close((again, own), (pooled, weights[:, order] * present))


def test_the_run_has_a_row_for_each_case_and_weighs_the_telling_picture_most(study):
    _, table, run = study
    predictions, attention = (pd.read_csv(run / name) for name in ("predictions.csv", "attention.csv"))
    assert predictions["id"].is_unique and (predictions["label"] == predictions["predicted"]).all()
    assert list(attention) == ["id", "image", "weight"] and set(attention["id"]) == set(predictions["id"])
    np.testing.assert_allclose(attention.groupby("id")["weight"].sum(), 1, atol=1e-5)
    heaviest = attention.loc[attention.groupby("id")["weight"].idxmax()].set_index("id")["image"] + ".png"
    telling = table[table["telling"] & table["case"].isin(heaviest.index)]
    assert heaviest[telling["case"]].tolist() == telling["image"].tolist()
    book, case = open_casebook(run, None), telling["case"].iloc[-1]
    shown = max(book.details(book.numbers[case])["pictures"], key=lambda picture: picture["weight"])
    assert book.paths(book.numbers[case], shown["image"])[0].endswith(heaviest[case])


def test_a_table_in_any_order_and_folders_give_the_answers_of_training(study, tmp_path):
    data, table, run = study
    stored, model = pd.read_csv(run / "predictions.csv").set_index("id")["p_sick"], medlt.load(run, device="cpu")
    rows = table[table["case"].isin(stored.index)].sample(frac=1, random_state=0).rename(columns={"case": "study"})
    by_table = model.predict(rows, data=data, case="study", saliency=tmp_path / "maps").set_index("id")
    by_folder = model.predict([data / case for case in stored.index]).set_index("id")
    for answers in (by_table, by_folder):
        np.testing.assert_allclose(answers["p_sick"][stored.index], stored, atol=1e-4)
    assert (by_table["label"] == by_table["predicted"]).all() and len(model.embed(data / "c0-5")) == 1

    rows = table[table["case"].isin(["c0-2", "c0-3", "c0-4"])].reset_index(drop=True)
    rows.loc[0, "image"], rows.loc[2, "view"] = "gone.png", "oblique"
    errors = model.predict(rows, data=data)["error"]
    assert "gone.png" in errors[0] and "'oblique'" in errors[1] and not errors[2]


def test_other_cases_are_evaluated_and_reported_as_cases(study, demo_run, tmp_path):
    make_cases(tmp_path / "other", 12, seed=1)
    run = medlt.evaluate(study[2], tmp_path / "other/labels.csv", out=tmp_path / "run", device="cpu")
    assert pd.read_csv(run / "attention.csv")["id"].nunique() == 12
    medlt.report(run)
    assert "12 test cases" in (run / "report/report.html").read_text("utf-8")
    with pytest.raises(MedltError, match="an answer for each image"):
        medlt.evaluate(demo_run, tmp_path / "other/labels.csv", case="case", out=tmp_path / "refused")


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("bbn", {}),
        *slow(("mixup", {}), ("ride", {}), ("crt", {"refit": True}), ("ce", {"ifl": True})),
        *slow(("bpaco", {"task": "multi-label"})),
    ],
)
def test_methods_train_on_at_most_four_pictures_of_a_case(study, tmp_path, monkeypatch, method, options):
    forward, batches = Backbone.forward, set()

    def noting(backbone, images):
        if torch.is_grad_enabled() and backbone.training:
            batches.add(len(images))
        return forward(backbone, images)

    monkeypatch.setattr(Backbone, "forward", noting)
    settings = SETTINGS | {"probe": "none", "mistakes_per_class": 0, "precision": "float32"}
    run = train_tiny(study[0] / "labels.csv", tmp_path, settings, case="case", method=method, **options)
    assert batches == {8 * 4 * (2 if method in ("bbn", "bpaco") else 1)}
    assert Run.open(run).read_info().models[0].members[0].epoch > 0
    assert not medlt.predict(run, study[0] / "c0-11", device="cpu")["error"].any()


@pytest.mark.slow
def test_a_run_with_a_named_pooling_resumes_to_the_same_answers(study, tmp_path, monkeypatch):
    def trained(name, **flags):
        settings = SETTINGS | {"pooling": "max", "probe": "start"}
        return train_tiny(study[0] / "labels.csv", tmp_path / name, settings, case="case", **flags)

    def stop(row, epochs):
        raise KeyboardInterrupt

    whole = trained("whole")
    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, MedltError)):
        patch.setattr("medlt.training.members.show_epoch", stop)
        trained("parts")
    assert (trained("parts", resume=True) / "predictions.csv").read_text() == (whole / "predictions.csv").read_text()
    assert Run.open(whole).read_info().pooling.kind == "max"


@pytest.mark.slow
def test_the_export_takes_a_case_of_any_size(study, tmp_path):
    from onnxruntime import InferenceSession

    data, table, run = study
    session = InferenceSession(medlt.export(run, out=tmp_path / "model.onnx"))
    for case in ("c0-0", "c0-9"):
        rows = table[table["case"] == case]
        images = np.array([Image.open(data / name) for name in rows["image"]])
        views = np.array([sorted(VIEWS).index(view) for view in rows["view"]])
        expected = medlt.predict(run, data / case, device="cpu")[["p_sick", "p_well"]]
        np.testing.assert_allclose(session.run(None, {"image": images, "view": views})[0], expected, atol=1e-4)


def test_a_volume_is_a_case_of_slices(tmp_path):
    random, lesions = np.random.default_rng(0), {}
    for number in range(32):
        (folder := tmp_path / "data" / ("sick" if number % 2 else "well")).mkdir(parents=True, exist_ok=True)
        voxels, lesions[number] = random.integers(0, 120, (16, 16, 6), dtype=np.uint8), random.integers(6)
        voxels[..., lesions[number]] += 120 * np.uint8(number % 2)
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), folder / f"{number}.nii")
    run = train_tiny(tmp_path / "data", tmp_path / "run", {"epochs": 0, "split.val": 0.25}, method="probe")
    stored = pd.read_csv(run / "predictions.csv").query("label == 'sick'")
    answers = medlt.predict(run, [tmp_path / "data" / f"{name}.nii" for name in stored["id"]], saliency=tmp_path / "m")
    np.testing.assert_allclose(answers["p_sick"], stored["p_sick"], atol=1e-4)
    expected = [f"slice {lesions[int(name.split('/')[1])] + 1} of 6" for name in stored["id"]]
    assert answers["key_image"].str.rpartition(", ")[2].tolist() == expected
