"""What a GPU would show, on the meta device: a tensor left on the CPU, or a step that waits for a value."""

from contextlib import contextmanager

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from medlt.backbones.feed import Feed
from medlt.backbones.from_recipe import backbone_for
from medlt.methods.base import Epoch
from medlt.methods.ifl import Ifl
from medlt.methods.registry import TASKS, build_method, methods_for
from medlt.model.scorer import Scorer
from medlt.planning.resolve import default_recipe
from medlt.recipe.card import Card
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.training import memory, steps
from medlt.training.inputs import Pixels
from medlt.training.optimisation import build_optimizers
from tests.support import train_tiny

META, aten = torch.device("meta"), torch.ops.aten


class LikeAGpu(TorchDispatchMode):
    """Refuses mixed devices. A value read back is made up, and noted as a wait."""

    def __init__(self):
        super().__init__()
        self.waits = []

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        named = named or {}
        tensors = [each for each in tree_leaves((arguments, named)) if isinstance(each, torch.Tensor)]
        if operation is aten._local_scalar_dense.default and tensors[0].is_meta:
            self.waits.append(operation)
            return torch.ones((), dtype=tensors[0].dtype).item()
        if operation is aten._to_copy.default and tensors[0].is_meta and str(named.get("device")) == "cpu":
            self.waits.append(operation)
            return (torch.rand(tensors[0].shape) + 1).to(named.get("dtype") or tensors[0].dtype)
        if operation is not aten.copy_.default and len({each.device for each in tensors if each.ndim}) > 1:
            raise AssertionError(f"{operation} mixes devices")
        return operation(*arguments, **named)

    @contextmanager
    def never_waiting(self):
        self.waits.clear()
        yield
        assert not self.waits


def test_the_stand_in_catches_both_faults():
    with LikeAGpu() as gpu:
        with pytest.raises(AssertionError, match="mixes devices"):
            torch.ones(3, device=META)[torch.arange(2)]
        with pytest.raises(AssertionError), gpu.never_waiting():
            float(torch.ones((), device=META))


PAIRINGS = [
    (task, name, ifl)
    for task in TASKS
    for name, kind in methods_for(task).items()
    for ifl in (False, True)
    if not (ifl and kind.why_no_ifl)
]


@pytest.mark.parametrize(("task", "name", "ifl"), PAIRINGS)
def test_the_last_epoch_of_every_stage_stays_on_the_device(monkeypatch, task, name, ifl):
    recipe = Recipe(method=name, backbone="test_resnet", pretrained=False, image={"size": 32}, batch_size=8)
    pool, positions = methods_for(task)[name].pool_kind.of(torch.eye(3)[torch.arange(8) % 3], None), torch.arange(8)
    method = build_method(recipe, backbone_for(recipe, False), pool.class_counts, task)
    objective = (Ifl(method, recipe.ifl_options, 8) if ifl else method).to(META)
    inputs = Pixels(method, recipe, Feed(torch.zeros(8, 3, 32, 32, dtype=torch.uint8), META), 8)
    monkeypatch.setattr(steps, "build_optimizers", lambda *_: [torch.optim.SGD([{"params": [], "share": 1}])])
    gpu, step, taken = LikeAGpu(), steps.Stepper.step, []

    def watched_step(*arguments):
        with gpu.never_waiting():
            taken.append(step(*arguments))
        return taken[-1]

    monkeypatch.setattr(steps.Stepper, "step", watched_step)
    with gpu:
        for stage in range(len(method.stage_epochs(10))):
            method.begin_stage(stage)
            epoch = Epoch(stage, 9, 10, pool, lambda: inputs.features(positions, "Scoring"))
            objective.begin_epoch(epoch)
            steps.Stepper(objective, method, recipe, inputs, positions).run_epoch(epoch, objective.draw(pool), "")
        assert method.logits(inputs.features(positions, "Scoring")).is_meta and method.declared_prior().is_meta
    assert taken and all(loss.is_meta for loss in taken) and method.classifier.weight.grad.is_meta


def test_the_scorer_stays_on_the_device(folds_run):
    with LikeAGpu():
        scorer = Scorer(Run.open(folds_run), None, META)
        scores = scorer.score([torch.zeros(2, 3, 32, 32, dtype=torch.uint8)], flips=[(3,)])
        assert scores.probabilities.shape == (2, 5)


@pytest.mark.parametrize("more", [{}, {"optimizer": "muon", "adapter_rank": 2}])
def test_float16_scales_the_loss_and_takes_the_step_of_float32(class_folder, tmp_path, monkeypatch, more):
    scales, step = [], steps.Stepper.step

    def noting(stepper, *arguments):
        scales.append(stepper.scaler.get_scale())
        return step(stepper, *arguments)

    monkeypatch.setattr(steps.Stepper, "step", noting)
    settings = {"backbone": "test_vit", "epochs": 1, "batch_size": 16, "mistakes_per_class": 0, "learning_rate": 1e-4}
    settings |= more
    full, half = (
        Run.open(train_tiny(class_folder, tmp_path / name, settings | {"precision": name}, method="ce")).read_history()
        for name in ("float32", "float16")
    )
    assert scales[0] == 1 < scales[-1]
    assert half["loss"][0] == pytest.approx(full["loss"][0], rel=0.03)


def test_sgd_takes_a_plain_step_after_float16_overflowed_in_its_first(monkeypatch):
    recipe = Recipe(method="ce", backbone="test_vit", pretrained=False, image={"size": 32}, optimizer="sgd")
    method = build_method(recipe, backbone_for(recipe, False), torch.ones(2))
    optimizer, scaler, bias = build_optimizers(method, recipe)[0], torch.GradScaler("cpu", 1), method.classifier.bias
    before = bias.detach().clone()
    monkeypatch.setattr(torch, "empty_like", lambda tensor: torch.full_like(tensor, 1e6))  # what the memory held
    for slope in (torch.inf, 1):
        optimizer.zero_grad()
        scaler.scale(slope * bias.sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    torch.testing.assert_close(bias.detach(), before - recipe.learning_rate)


def test_only_cuda_gets_the_large_recipe_and_the_demo_never_does():
    demo = Card(name="demo", classes=("a", "b"), layout="demo")
    assert [default_recipe(torch.device(kind)) for kind in ("cpu", "mps", "cuda")] == ["quick", "quick", "standard"]
    assert default_recipe(torch.device("cuda"), demo) == "quick"


def test_a_batch_is_cut_into_as_few_parts_as_fit(monkeypatch):
    recipe, cpu = Recipe(backbone="test_resnet", pretrained=False, image={"size": 32}), torch.device("cpu")
    fixed, per_image = memory.training_bytes(recipe, TASKS[0], cpu)
    one_view = memory.training_bytes(recipe.model_copy(update={"method": "ce"}), TASKS[0], cpu)[1]
    assert per_image == 2 * one_view > 2 * 4 * 3 * 32 * 32
    for images, parts in ((100, 1), (63, 2), (17, 4), (0, 32)):
        monkeypatch.setattr(memory, "free_memory", lambda _, room=images: (fixed + room * per_image) / 0.7)
        fitted = memory.fitted_to_memory(recipe, TASKS[0], cpu)
        assert (fitted.accumulate, fitted.batch_size) == (parts, 64)
