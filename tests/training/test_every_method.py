import ast
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

import medlt
from medlt.methods.registry import METHODS, methods_for
from medlt.run.folder import Run
from medlt.training.folds import next_fold
from medlt.training.loop import Loop
from tests.support import TINY, session_for, train_tiny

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
    backbone = {key.removeprefix("member1."): value for key, value in final.items() if ".backbone." in key}
    assert backbone and all(value.equal(after_first_stage[key]) for key, value in backbone.items())
    ratios = final["member1.head.weight"] / after_first_stage["classifier.weight"]
    assert (ratios - 1).abs().max() > 1e-3 and (ratios.std(1).max() < 1e-4) == (method == "lws")


def test_training_knows_no_method_but_through_the_interface():
    """It may know the probe, which every method starts from, and IFL with its environments, which wraps any."""
    allowed = {"base", "registry", "sampling", "probe", "ifl", "environments"}
    files = list(Path(inspect.getfile(Loop)).parent.glob("*.py"))
    for path in files:
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        texts = {node.value for node in nodes if isinstance(node, ast.Constant)}
        modules = [
            f"{node.module}.{alias.name}" for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names
        ]
        assert not texts & set(methods_for(None)), path
        assert {name.split(".")[2] for name in modules if name.startswith("medlt.methods")} <= allowed, path
    assert {"loop.py", "steps.py"} <= {path.name for path in files}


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


def test_lws_learns_its_scales_however_low_the_recipes_rate():
    pending = next_fold(
        session_for("demo", TINY | {"method": "lws", "epochs": 1, "learning_rate": 1e-5, "batch_size": 8}), None
    )
    list(pending.loop.epochs())
    assert (pending.loop.method.scales - 1).abs().max() > 0.05
