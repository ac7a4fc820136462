import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import medlt
from medlt.methods.registry import METHODS
from medlt.run.folder import Run
from medlt.training.checkpoint import Checkpoint
from medlt.training.loop import Loop
from tests.support import train_tiny

QUICK = [("bpaco", True), ("ce", False), ("tade", False)]
PAIRINGS = [
    pytest.param(name, ifl, marks=() if (name, ifl) in QUICK else pytest.mark.slow)
    for name, kind in METHODS.items()
    for ifl in (False, True)
    if not (ifl and kind.why_no_ifl)
]
LEARNS = {"epochs": 5, "batch_size": 8, "mistakes_per_class": 0}


def assert_learned_and_reloads(run, folder):
    stored = Run.open(run).read_predictions()
    again = medlt.predict(run, [next(folder.rglob(f"{Path(name).stem}.png")) for name in stored["id"]])
    np.testing.assert_allclose(again.filter(regex="^p_").astype(float), stored.filter(regex="^p_"), atol=1e-4)
    assert again["predicted"].tolist() == stored["predicted"].tolist()
    assert (stored["predicted"] == stored["label"]).groupby(stored["label"]).mean().mean() > 0.7


@pytest.mark.parametrize(("method", "ifl"), PAIRINGS)
def test_trains_and_reloads_to_the_same_predictions(class_folder, tmp_path, method, ifl):
    assert_learned_and_reloads(train_tiny(class_folder, tmp_path / "run", LEARNS, method=method, ifl=ifl), class_folder)


@pytest.mark.parametrize("method", ["crt", "lws"])
def test_the_frozen_backbone_stays_frozen_down_to_its_batch_statistics(class_folder, tmp_path, monkeypatch, method):
    finished, after_first_stage = Loop._run_epoch, {}

    def run_epoch(loop, epoch):
        row = finished(loop, epoch)
        if epoch.stage == 0:
            after_first_stage.update({key: value.clone() for key, value in loop.method.state_dict().items()})
        return row

    monkeypatch.setattr(Loop, "_run_epoch", run_epoch)
    final = load_file(train_tiny(class_folder, tmp_path / "run", method=method) / "model.safetensors")
    changed = {key for key in final if not torch.equal(final[key], after_first_stage[key])}
    assert changed == ({"scales"} if method == "lws" else {"classifier.weight", "classifier.bias"})


def test_the_loop_names_no_method():
    for path in Path(sys.modules[Checkpoint.__module__].__file__).parent.glob("*.py"):
        assert not set(re.findall(r"""["']([\w-]+)["']""", path.read_text())) & set(METHODS), path


def test_the_manuals_example_of_an_own_method_trains(class_folder, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "methods.md").read_text()
    code, recipe = (re.search(f"```{kind}\n(.*?)```", manual, re.DOTALL).group(1) for kind in ("python", "yaml"))
    assert len(code.splitlines()) < 30
    (tmp_path / "my_methods.py").write_text(code)
    (tmp_path / "mine.yaml").write_text(recipe)
    monkeypatch.syspath_prepend(tmp_path)
    run = train_tiny(class_folder, tmp_path / "run", LEARNS, recipe=tmp_path / "mine.yaml", ifl=True)
    assert Run.open(run).read_recipe().method_options == {"power": 0.5}
    assert_learned_and_reloads(run, class_folder)


def test_lws_learns_its_scales_however_low_the_recipes_rate(class_folder, tmp_path):
    run = train_tiny(class_folder, tmp_path / "run", {"learning_rate": 1e-5, "batch_size": 8}, method="lws")
    assert (load_file(run / "model.safetensors")["scales"] - 1).abs().max() > 0.05
