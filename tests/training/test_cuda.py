import copy

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

import medlt
from medlt.backbones import feed
from medlt.devices import autocast_dtype, seed_generators, training_on
from medlt.methods.registry import METHODS
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.training import trial
from medlt.training.cuda_graph import first_difference
from medlt.training.precision import checked_precision
from medlt.training.steps import PASSES_WORTH_A_GRAPH, Stepper
from tests.support import train_tiny
from tests.training.test_every_method import LEARNS, assert_learned_and_reloads

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

GPU = torch.device("cuda", 0)
NETWORKS = {
    "adapters": {"backbone": "facebook/dinov2-small", "image": {"size": 224}, "adapter_rank": 8, "patch_dropout": 0.25},
    "whole": {"backbone": "convnext_tiny", "image": {"size": 160}},
    "frozen stages": {"backbone": "convnext_tiny", "image": {"size": 160}, "trainable_blocks": 2},
}


@pytest.mark.parametrize("cache_share", [0.3, 0.0], ids=["resident", "pinned"])
@pytest.mark.parametrize("method", METHODS)
def test_trains_with_no_synchronisation_inside_a_step(class_folder, tmp_path, monkeypatch, method, cache_share):
    step = Stepper.step

    def strict_step(stepper, *arguments):
        # A first step builds the optimiser's state, chooses cuDNN's kernels or records a graph.
        is_first = stepper._should_record or not any(weight.grad is not None for weight in stepper.method.parameters())
        torch.cuda.set_sync_debug_mode("default" if is_first else "error")
        try:
            return step(stepper, *arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Stepper, "step", strict_step)
    monkeypatch.setattr(feed, "_SHARE_OF_FREE_GPU_MEMORY", cache_share)
    ifl = METHODS[method].why_no_ifl is None
    run = Run.open(train_tiny(class_folder, tmp_path / "run", LEARNS, method=method, ifl=ifl, device="cuda"))
    predictions = run.read_predictions()
    assert run.read_info().device.startswith("cuda")
    assert np.mean(predictions["predicted"] == predictions["label"]) > 0.7


@pytest.mark.parametrize("precision", ["auto", "float16"])
@pytest.mark.parametrize("recipe", ["standard", "quick"])
def test_the_default_recipes_train_and_predict_as_the_cpu_does(class_folder, tmp_path, recipe, precision):
    """DINOv2-small's architecture, with random weights that stand in for the published ones."""
    save_file(timm.create_model("vit_small_patch14_dinov2", img_size=224).state_dict(), tmp_path / "random.safetensors")
    settings = {"weights": str(tmp_path / "random.safetensors"), "precision": precision, "probe": "start"}
    run = medlt.train(class_folder, recipe=recipe, epochs=3, settings=settings, device="cuda", out=tmp_path / "run")
    assert Run.open(run).read_recipe().backbone == "facebook/dinov2-small"
    assert_learned_and_reloads(run, class_folder)
    on_gpu, on_cpu = (medlt.predict(run, [class_folder / "rare"], device=name) for name in ("cuda", "cpu"))
    np.testing.assert_allclose(*(table.filter(regex="^p_").astype(float) for table in (on_gpu, on_cpu)), atol=1e-4)


@pytest.mark.parametrize("network", NETWORKS)
def test_steps_replay_in_half_precision_and_change_the_weights_as_eager_steps_do(monkeypatch, network):
    recipe = Recipe(**NETWORKS[network], batch_size=16, optimizer="sgd", weight_decay=0)
    first, replays, replay = trial.fresh_method(recipe).to(GPU), [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))

    def changes(graphed):
        method, positions = copy.deepcopy(first).train(), torch.arange(16)[None]
        stepper = trial.stepper_for(method, recipe.model_copy(update={"compile": graphed}), GPU, dtype)
        seed_generators(0)
        with stepper.graphed(PASSES_WORTH_A_GRAPH):
            losses = torch.stack([stepper.step(positions, (positions.to(GPU) + step) % 3, 1e-3) for step in range(4)])
        before = first.state_dict()
        return {"the losses": losses} | {
            name: weight.detach() - before[name] for name, weight in method.named_parameters() if weight.requires_grad
        }

    with training_on(GPU):
        first.backbone.lay_out()
        dtype = checked_precision(first, recipe, GPU, passes=[21])
        assert dtype == autocast_dtype(GPU, "auto")
        assert first_difference(changes(graphed=True), changes(graphed=False), tolerance=0.1) is None
    assert len(replays) == 1 + 4  # the first is the graph's own check


def test_the_doctor_finds_nothing_wrong():
    checks = medlt.doctor(device="cuda", full=True)
    assert len(checks) >= 3 and all(check.passed for check in checks), checks
