"""Each kind of dataset trains and reports through the command line. All the images are synthetic."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import medlt
from medlt.cli import app
from tests.data import layouts_on_disk as disk
from tests.data.images.made_images import noise, write_dicom, write_nifti
from tests.support import slow, tiny_flags

VOLUMES = {"backbone": "resnet10", "image.volume_size": 8, "batch_size": 8}


@pytest.fixture
def trained(tmp_path):
    """Trains and reports, checks what holds for every run, and returns the split, the metrics and all that was said."""

    def run(*arguments, truth=None, **settings):
        before, out, said = sorted((tmp_path / "data").rglob("*")), tmp_path / "run", ""
        flags = tiny_flags(**{"epochs": 1} | settings)
        for command in (["train", *arguments, *flags, "--out", out], ["report", out]):
            said += CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).output
        split, predictions, metrics = (
            pd.read_csv(out / name, dtype=str, keep_default_na=False)
            for name in ("split.csv", "predictions.csv", "report/metrics.csv")
        )
        assert sorted((tmp_path / "data").rglob("*")) == before
        assert truth is None or dict(zip(split["id"], split["label"], strict=True)) == truth
        assert split.groupby(list(split.filter(["fold", "group"])))["split"].nunique().max() == 1
        tested = predictions[predictions["split"] == "test"]
        assert sorted(tested["id"]) == sorted(split["id"][split["split"] == "test"])
        sensitivities = metrics[metrics["metric"] == "sensitivity"].set_index("class")["value"]
        for code, right in (tested["predicted"] == tested["label"]).groupby(tested["label"]):
            assert float(sensitivities[code]) == pytest.approx(right.mean(), abs=1e-4)
        return split, metrics, said, (out / "report" / "report.html").read_text(encoding="utf-8")

    return run


def test_isic2018_with_its_official_test_set(trained, tmp_path):
    truth = disk.make_isic_challenge(tmp_path / "data", official=True, groupings=False)
    split, _, said, page = trained("isic2018", "--data", tmp_path / "data", truth=truth)
    assert (split["split"] == "test").equals(split["id"] >= "ISIC_0034524")
    for text in (said, page):
        assert "official ISIC 2018 test set" in text and "split may leak" in text and "Dermatofibroma" in text


def test_aptos2019_groups_copies_counts_conflicts_and_reports_kappa(trained, tmp_path):
    truth = disk.make_aptos_kaggle(tmp_path / "data")
    split, metrics, _, page = trained("aptos2019", "--data", tmp_path / "data", truth=truth)
    assert split["group"].nunique() == len(truth) - 2 and "quadratic_kappa" in set(metrics["metric"])
    assert metrics["class"][metrics["metric"] == "sensitivity"].tolist()[:5] == list(disk.APTOS_COUNTS)
    assert "2 images in 1 set are identical but carry different labels" in page


def test_octa500_is_cross_validated(trained, tmp_path):
    truth = disk.make_octa500(tmp_path / "data")
    split, _, said, page = trained("octa500", "--data", tmp_path / "data", "--method=probe", truth=truth, epochs=0)
    assert split["fold"].nunique() == 5 and sorted(split["id"][split["split"] == "test"]) == sorted(truth)
    assert "The input is the projection maps" in said and "6mm" in page


@pytest.mark.parametrize("stacked", [False, *slow((True,))])
def test_octa500_projections_are_views_or_channels_in_the_order_of_training(trained, tmp_path, stacked):
    names = disk.OCTA_PROJECTIONS[::-3]
    disk.make_octa500(tmp_path / "data", ["3mm"], names)
    options = {"image.stacked": stacked, "data.projections": ",".join(names)}
    trained("octa500", "--data", tmp_path / "data", "--folds=1", "--method=ce", **options)
    assert (tmp_path / "run/attention.csv").exists() != stacked
    stored = pd.read_csv(tmp_path / "run/predictions.csv", dtype={"id": str})
    folders = tuple(next((tmp_path / "data").rglob(name)) for name in names)
    answers = medlt.predict(tmp_path / "run", [folders], device="cpu")
    answers.index = answers["path"].str.extract(r"(\d+)\.bmp$")[0]
    np.testing.assert_allclose(answers["p_DR"][stored["id"]], stored["p_DR"], atol=1e-4)
    again = medlt.evaluate(tmp_path / "run", "octa500", data=tmp_path / "data", out=tmp_path / "again", device="cpu")
    repeated, first = (own.query("split == 'test'")["p_DR"] for own in (pd.read_csv(again / "predictions.csv"), stored))
    np.testing.assert_allclose(repeated, first, atol=1e-4)


def test_octa500_volumes(trained, tmp_path):
    truth = disk.make_octa500(tmp_path / "data", ["3mm"], projections=(), volumes=["OCTA"], slices=4)
    options = VOLUMES | {"data.volumes": "OCTA"}
    trained("octa500", "--data", tmp_path / "data", "--folds=1", "--method=ce", truth=truth, **options)


def test_class_folders_with_their_own_split(trained, tmp_path):
    truth = disk.make_class_folders(tmp_path / "data", {"NA": 12, "None": 6}, ("train", "test"))
    split, *_ = trained(tmp_path / "data", truth=truth)
    assert (split["split"] == "test").equals(split["id"].str.startswith("test/"))


def test_a_table_of_dicom_files_is_split_by_their_patient(trained, tmp_path):
    truth = {f"IM{number:03}": "01"[number >= 16] for number in range(24)}
    for number, name in enumerate(truth):
        pixels = noise(20, 24, seed=number, high=4096, dtype=np.uint16)
        write_dicom(tmp_path / "data" / name, pixels, "MONOCHROME1", PatientID=f"P{number // 2}")
    table = disk.write_table(tmp_path / "data" / "labels.csv", [["file", "label"], *truth.items()])
    split, *_ = trained(table, truth=truth)
    assert split["group"].tolist() == [f"P{number // 2}" for number in range(24)]


def test_a_table_of_nifti_volumes(trained, tmp_path):
    truth = {f"scan{number:02}": ("healthy", "ill")[number >= 10] for number in range(16)}
    table = disk.write_workbook(tmp_path / "data" / "labels.xlsx", Scans=[["scan", "diagnosis"], *truth.items()])
    for number, name in enumerate(truth):
        write_nifti(tmp_path / "data" / f"{name}.nii.gz", noise(10, 12, 6, seed=number, high=900, dtype=np.int16))
    *_, page = trained(table, truth=truth, **VOLUMES)
    assert "8×8×8 input" in page
    assert "spatial_dims: 3" in (tmp_path / "run" / "recipe.yaml").read_text(encoding="utf-8")


def test_the_glt_protocol(trained):
    split, _, said, page = trained("demo", "--protocol=glt", "--method=ce", "--folds=3")
    tested = split[split["split"] == "test"]
    assert "fold" not in split and tested.groupby(["label", "attribute_band"]).size().nunique() == 1
    assert f"drops {1000 - len(split)} of 1,000 images" in said and "Medium" in page
    assert "untrained network" in said and "untrained network" in page


@pytest.mark.parametrize("folds", [1, 3])
def test_classes_with_one_patient_train_and_are_counted_as_untested(trained, tmp_path, folds):
    truth = disk.make_label_table(tmp_path / "data", {"common": 20, "middling": 12, "rare": 2, "rarer": 1})
    split, _, said, page = trained(tmp_path / "data" / "labels.csv", "--method=ce", f"--folds={folds}", truth=truth)
    assert set(split["split"][split["label"].str.startswith("rare")]) == {"train"}
    for text in (said, page):
        assert "2 of the 4 classes cannot be validated or tested" in text
    assert "the column 'patient' as the group" in said
