"""Runs as each released format stored them, on synthetic pictures. Add a folder for a new version; never edit one."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import medlt
from medlt.run.folder import Run

FLAGS = ["synthetic_data", "validation_figures", "per_group_figures"]  # 0.1 listed these among the metrics
VERSIONS = sorted(card.parent for card in Path(__file__).parent.glob("version*/card.yaml"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def probabilities(table):
    return table.filter(regex="^p_").astype(float)


def test_reports_the_figures_that_it_did(stored):
    expected = pd.read_csv(stored / "metrics.csv").query(f"metric not in {FLAGS}").reset_index(drop=True)
    medlt.report(stored / "finished", formats=["html", "json"])
    found = expected[["class", "metric"]].merge(pd.read_csv(stored / "finished/report/metrics.csv"), how="left")
    pd.testing.assert_frame_equal(found[expected.columns], expected, atol=1e-6)


def test_predicts_what_it_did(stored):
    expected = Run.open(stored / "finished").read_predictions()
    found = medlt.predict(stored / "finished", [stored / "pictures" / f"{name}.png" for name in expected["id"]])
    np.testing.assert_allclose(probabilities(found), probabilities(expected), atol=1e-3)


def test_resumes_from_its_checkpoint_to_where_it_would_have_ended(stored):
    before, whole = Run(stored / "interrupted").read_history(), Run(stored / "finished")
    run = Run.open(medlt.train(stored / "card.yaml", out=stored / "interrupted", device="cpu", resume=True))
    assert 0 < len(before) < len(run.read_history())
    assert run.read_history()["seconds"][: len(before)].tolist() == pytest.approx(before["seconds"].tolist())
    # Loosely, since rounding differs between processors.
    np.testing.assert_allclose(run.read_history()["loss"], whole.read_history()["loss"], rtol=0.02)


def test_its_recipe_and_card_train_a_new_run(stored):
    recipe = stored / "finished" / "recipe.yaml"
    run = Run.open(medlt.train(stored / "card.yaml", recipe=recipe, device="cpu", out=stored / "new"))
    assert run.read_recipe() == Run(stored / "finished").read_recipe()
    assert run.read_split().equals(Run(stored / "finished").read_split())
