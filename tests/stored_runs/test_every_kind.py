"""Every kind of head and stage, as `store.py` stored it with each released format."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import medlt

ARCHIVES = sorted(path for path in Path(__file__).parent.glob("version*/kinds/*.xz") if path.name != "data.tar.xz")
ONLY_FINISHED = ("plain", "frozen-timm-blocks", "volumes", "evaluated")  # a checkpoint would be megabytes
INTERRUPTED = [archive for archive in ARCHIVES if archive.name.removesuffix(".tar.xz") not in ONLY_FINISHED]


def each(archives):
    return pytest.mark.parametrize("stored", archives, indirect=True, ids=lambda a: f"{a.parts[-3]}-{a.name[:-7]}")


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    for archive in (request.param, request.param.with_name("data.tar.xz")):
        with tarfile.open(archive) as opened:
            opened.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return Path(request.param.name.removesuffix(".tar.xz"))


@each(ARCHIVES)
def test_reports_the_figures_that_it_did(stored):
    medlt.report(stored / "finished", formats=["html", "json"])
    expected = pd.read_csv(stored / "metrics.csv")
    found = expected[["class", "metric"]].merge(pd.read_csv(stored / "finished/report/metrics.csv"), how="left")
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-6)
    before, now = (json.loads((folder / "report.json").read_bytes()) for folder in (stored, stored / "finished/report"))
    assert before.keys() <= now.keys()


@each(ARCHIVES)
def test_predicts_what_it_did(stored):
    expected = pd.read_csv(stored / "predicted.csv")
    medlt.predict(stored / "finished", expected["path"].tolist(), out="found.csv", sensitivity=0.5, device="cpu")
    pd.testing.assert_frame_equal(pd.read_csv("found.csv")[expected.columns], expected, atol=1e-5, rtol=0)


@each(INTERRUPTED)
def test_resumes_to_where_it_would_have_ended(stored):
    before = pd.read_csv(stored / "interrupted/history.csv")
    run = medlt.train("pictures/labels.csv", out=stored / "interrupted", device="cpu", resume=True)
    history = pd.read_csv(run / "history.csv")
    assert 0 < len(before) < len(history)
    assert history["seconds"][: len(before)].tolist() == pytest.approx(before["seconds"].tolist())
    assert_same_training(run, stored / "finished")


@pytest.mark.slow
@each(INTERRUPTED)
def test_its_recipe_repeats_it(stored):
    run = medlt.train("pictures/labels.csv", recipe=stored / "finished/recipe.yaml", device="cpu", out="again")
    assert_same_training(run, stored / "finished")


def assert_same_training(run, original):
    """Loosely, since rounding differs between processors and training lets it grow."""
    found, expected = (pd.read_csv(folder / "history.csv")["loss"] for folder in (run, original))
    np.testing.assert_allclose(found, expected, rtol=0.005)
    found, expected = (pd.read_csv(folder / "predictions.csv") for folder in (run, original))
    assert found["id"].equals(expected["id"])
    np.testing.assert_allclose(found.filter(regex="^p_"), expected.filter(regex="^p_"), atol=0.02)


@pytest.mark.slow
@each(ARCHIVES)
def test_exports_what_it_predicted(stored):
    from onnxruntime import InferenceSession

    from medlt.data.images.reading import read_image
    from medlt.data.manifest import Source
    from medlt.run.folder import Run

    expected, settings = pd.read_csv(stored / "predicted.csv"), Run(stored / "finished").read_recipe().image
    if settings.spatial_dims == 3:
        images = [np.moveaxis(read_image(Source((path,)), settings), 0, -1) for path in expected["path"]]
    else:
        images = [np.asarray(Image.open(path)) for path in expected["path"]]
    session = InferenceSession(medlt.export(stored / "finished", out="model.onnx"))
    probabilities, predicted = session.run(None, {"image": np.stack(images)})
    np.testing.assert_allclose(probabilities, expected.filter(regex="^p_"), atol=1e-4)
    assert [f"p_{code}" for code in expected["predicted"]] == expected.filter(regex="^p_").columns[predicted].tolist()
