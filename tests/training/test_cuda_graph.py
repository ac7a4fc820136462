"""The graphed step, with a stand-in that replays recorded operations as a CUDA graph does."""

import pytest
import torch

from benchmarks.launches import StandInGraph, launches, stand_in_graphs
from medlt.jobs.doctor import shipped_recipe
from medlt.methods.base import Epoch, Method
from medlt.methods.ifl import Ifl
from medlt.methods.registry import TASKS, methods_for
from medlt.training import steps, trial

CPU = torch.device("cpu")
TINY = {"pretrained": False, "image.size": 32, "batch_size": 4, "min_patches": 1}
VIT = {"backbone": "test_vit", "adapter_rank": 2, "patch_dropout": 0.25}
RESNET = {"backbone": "test_resnet", "adapter_rank": 0, "patch_dropout": 0}


@pytest.fixture(autouse=True)
def _graphs_for_short_epochs(monkeypatch):
    monkeypatch.setattr(steps, "PASSES_WORTH_A_GRAPH", 2)
    with stand_in_graphs():
        yield


def trained(graphed, name="ce", task=TASKS[0], settings=RESNET, dtype=None, ifl=False, change=lambda method: None):
    """The losses, weights and buffers after an early and a late epoch of each stage, and the last stepper."""
    recipe = shipped_recipe("quick", TINY | settings)
    recipe = recipe.model_copy(update={"method": name, "method_options": {}, "compile": graphed})
    method, results = trial.fresh_method(recipe, task), {}
    change(method)
    pool = method.pool_kind.of(trial._TRUTHS, None)
    objective = Ifl(method, recipe.ifl_options, 8) if ifl else method
    for stage in range(len(method.stage_epochs(10))):
        method.begin_stage(stage)
        inputs = trial.stepper_for(method, recipe, CPU, dtype).inputs
        stepper = steps.Stepper(objective, method, recipe, inputs, torch.arange(8), stage)
        for index in (1, 9):
            epoch = Epoch(stage, index, 10, pool, lambda inputs=inputs: inputs.features(torch.arange(8), ""))
            objective.begin_epoch(epoch)
            results[f"loss {stage} {index}"] = stepper.run_epoch(epoch, objective.draw(pool), "")
    return results | objective.state_dict(), stepper


@pytest.mark.parametrize(
    "case",
    [
        *({"name": name, "task": task} for task in TASKS for name in methods_for(task)),
        {"name": "bpaco", "settings": VIT, "ifl": True},
        {"name": "bpaco", "settings": VIT | {"accumulate": 2}, "dtype": torch.bfloat16},
        {"settings": VIT | {"optimizer": "sgd"}, "dtype": torch.float16},
    ],
    ids=lambda case: "-".join(str(value) for key, value in case.items() if key != "settings"),
)
def test_graphed_training_equals_eager_training(monkeypatch, case):
    replays, replay = [], StandInGraph.replay
    monkeypatch.setattr(StandInGraph, "replay", lambda graph: replays.append(replay(graph)))
    (found, stepper), (expected, _) = trained(True, **case), trained(False, **case)
    assert stepper.why_eager is None and len(replays) >= 6
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def waits(method):
    method.classifier.register_forward_hook(lambda _, __, logits: logits / float(logits.detach().abs().max()))


class Own(Method):
    pass


@pytest.mark.parametrize(
    ("change", "reason"),
    [(waits, "waits for the device"), (lambda method: setattr(method, "__class__", Own), "a method of your own")],
)
def test_a_step_that_cannot_be_recorded_runs_eagerly_and_says_so_once(capsys, change, reason):
    found = trained(True, change=change)[0]
    assert capsys.readouterr().out.count(reason) == 1
    torch.testing.assert_close(found, trained(False, change=change)[0], rtol=0, atol=0)


def test_a_graph_that_loses_one_small_gradient_is_not_used(monkeypatch, capsys):
    replay, methods = StandInGraph.replay, []

    def faulty(graph):
        replay(graph)
        methods[0].backbone.network.bn1.bias.grad.zero_()

    monkeypatch.setattr(StandInGraph, "replay", faulty)
    found = trained(True, change=methods.append)[0]
    assert "differs from an eager step in backbone.network.bn1.bias" in capsys.readouterr().out
    torch.testing.assert_close(found, trained(False)[0], rtol=0, atol=0)


def test_a_graph_takes_the_network_out_of_the_count_of_launches():
    eager, graphed = (
        launches(shipped_recipe("standard", TINY | VIT | {"compile": wanted}), CPU)[1] for wanted in (False, True)
    )
    assert graphed < 300 and eager > 600
