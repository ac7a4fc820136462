"""Every kind of head and stage, as `store.py` stored it with each released format."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import medlt
from tests.stored_runs.test_stored_runs import FLAGS

ARCHIVES = sorted(path for path in Path(__file__).parent.glob("version*/kinds/*.xz") if path.name != "data.tar.xz")
SHARED = [archive for archive in ARCHIVES if archive.name == "shared.tar.xz"]
WHOLE = [archive for archive in ARCHIVES if archive not in SHARED]
# The other kinds have no unfinished copy, whose checkpoint would take megabytes or add nothing.
_UNFINISHED = {"cosine", "de-confounded", "experts", "two-branches", "second-stage", "contrastive", "ifl", "folds"}
_UNFINISHED |= {"frozen-blocks", "adapters", "multi-label", "own-method", "members"}
INTERRUPTED = [own for own in ARCHIVES if own.name.removesuffix(".tar.xz") in _UNFINISHED]


def each(archives):
    """Format 2 differs little from format 3, so only `pytest -m slow` opens it."""
    marked = [pytest.param(own, marks=[pytest.mark.slow] * (own.parts[-3] == "version2")) for own in archives]
    return pytest.mark.parametrize("stored", marked, indirect=True, ids=lambda a: f"{a.parts[-3]}-{a.name[:-7]}")


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    for archive in (request.param, request.param.with_name("data.tar.xz")):
        with tarfile.open(archive) as opened:
            opened.extractall(tmp_path, filter="data")
    monkeypatch.syspath_prepend(Path(__file__).parent)  # for own_method
    monkeypatch.chdir(tmp_path)
    return Path(request.param.name.removesuffix(".tar.xz"))


@each(WHOLE)
def test_reports_the_figures_that_it_did(stored):
    medlt.report(stored / "finished", formats=["html", "json"])
    expected = pd.read_csv(stored / "metrics.csv").query(f"metric not in {FLAGS}").reset_index(drop=True)
    found = expected[["class", "metric"]].merge(pd.read_csv(stored / "finished/report/metrics.csv"), how="left")
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-6)
    before, now = (json.loads((folder / "report.json").read_bytes()) for folder in (stored, stored / "finished/report"))
    assert before.keys() - {"subgroups"} <= now.keys()  # these runs' subgroups are too small to show


@each(ARCHIVES)
def test_predicts_what_it_did(stored):
    expected = pd.read_csv(stored / "predicted.csv")
    medlt.predict(stored / "finished", expected["path"].tolist(), out="found.csv", sensitivity=0.5, device="cpu")
    found = pd.read_csv("found.csv")[expected.columns]
    if stored.name.startswith("calibrated"):  # on these very images, so each threshold is one image's own probability
        by_threshold = list(expected.filter(regex="^(alarm_|conformal_set)"))
        differing = (found[by_threshold].fillna("") != expected[by_threshold].fillna("")).sum()
        assert differing.pop("conformal_set") <= 3 and differing.max() <= 1
        found, expected = found.drop(columns=by_threshold), expected.drop(columns=by_threshold)
    pd.testing.assert_frame_equal(found, expected, atol=1e-5, rtol=0)


@each([archive for archive in ARCHIVES if archive.parts[-3] != "version1" and archive.name == "folds.tar.xz"])
def test_one_fold_predicts_what_it_did(stored):
    expected = pd.read_csv(stored / "predicted-fold-2.csv")
    medlt.predict(stored / "finished", "others", out="found.csv", fold=2, sensitivity=0.5, device="cpu")
    pd.testing.assert_frame_equal(pd.read_csv("found.csv")[expected.columns], expected, atol=1e-5, rtol=0)


@each([archive for archive in WHOLE if archive.name.startswith(("calibrated.", "cosine.", "probe-kept."))])
def test_it_is_evaluated_on_what_it_has_not_seen_and_starts_a_new_run(stored):
    tested = pd.read_csv(medlt.evaluate(stored / "finished", "pictures/labels.csv", out="again") / "split.csv")
    assert (tested["split"] == "test").sum() == 10
    if stored.name != "calibrated":  # which did not record whether it had trained or only validated on an image
        run = medlt.train("pictures/labels.csv", init=stored / "finished", method="ce", epochs=1, out="next")
        assert len(medlt.load(run).classes) == 3


def table_of(stored):
    return "pictures/findings.csv" if stored.name == "multi-label" else "pictures/labels.csv"


@each(INTERRUPTED)
def test_resumes_to_where_it_would_have_ended(stored):
    before = pd.read_csv(stored / "interrupted/history.csv")
    run = medlt.train(table_of(stored), out=stored / "interrupted", device="cpu", resume=True)
    history = pd.read_csv(run / "history.csv")
    assert 0 < len(before) < len(history)
    assert history["seconds"][: len(before)].tolist() == pytest.approx(before["seconds"].tolist())
    assert_same_training(run, stored / "finished")


@pytest.mark.slow
@each(INTERRUPTED)
def test_its_recipe_repeats_it(stored):
    run = medlt.train(table_of(stored), recipe=stored / "finished/recipe.yaml", device="cpu", out="again")
    assert_same_training(run, stored / "finished")


def assert_same_training(run, original):
    """Loosely, since rounding differs between processors and training lets it grow."""
    found, expected = (pd.read_csv(folder / "history.csv")["loss"] for folder in (run, original))
    other_views = original.parent.name == "frozen-blocks"  # each is now drawn from its own image's seed
    np.testing.assert_allclose(found, expected, rtol=0.05 if other_views else 0.005)
    found, expected = (pd.read_csv(folder / "predictions.csv") for folder in (run, original))
    assert found["id"].equals(expected["id"])
    if not other_views:
        np.testing.assert_allclose(found.filter(regex="^p_"), expected.filter(regex="^p_"), atol=0.02)


@pytest.mark.slow
@each(ARCHIVES)
def test_exports_what_it_predicted(stored):
    from onnxruntime import InferenceSession

    from medlt.data.images.reading import read_image
    from medlt.data.manifest import Source
    from medlt.run.folder import Run

    expected, settings = (
        pd.read_csv(stored / "predicted.csv"),
        Run.open_model(stored / "finished").read_info().models[0].members[0].image,
    )
    if settings.spatial_dims == 3:
        images = [np.moveaxis(read_image(Source((path,)), settings), 0, -1) for path in expected["path"]]
    else:
        images = [np.asarray(Image.open(path)) for path in expected["path"]]
    session = InferenceSession(medlt.export(stored / "finished", out="model.onnx"))
    probabilities, predicted = session.run(["probabilities", "predicted"], {"image": np.stack(images)})
    np.testing.assert_allclose(probabilities, expected.filter(regex="^p_"), atol=1e-4)
    codes = expected.filter(regex="^p_").columns.str.removeprefix("p_")
    assert ["|".join(codes[own]) if own.ndim else codes[own] for own in predicted] == [
        *expected["predicted"].fillna("")
    ]
