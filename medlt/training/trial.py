"""A recipe's real network and steps on synthetic images, to check a device. Nothing is downloaded."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from medlt.backbones.backbone import Backbone
from medlt.backbones.feed import Feed
from medlt.backbones.from_recipe import backbone_for
from medlt.devices import autocast_dtype, seed_generators
from medlt.methods.base import Epoch, Method
from medlt.methods.registry import TASKS, build_method
from medlt.recipe.schema import Recipe
from medlt.training.inputs import Pixels
from medlt.training.precision import fill_vanishing_weights
from medlt.training.steps import PASSES_WORTH_A_GRAPH, Stepper, set_training_mode

_TRUTHS = torch.eye(3)[[0, 0, 0, 0, 0, 1, 1, 2]]  # of the synthetic images


def fresh_method(recipe: Recipe, task: str = TASKS[0]) -> Method:
    """With random weights, none of them near zero, so that every block counts in the loss."""
    seed_generators(0)
    method = build_method(recipe, backbone_for(recipe, load_weights=False), _TRUTHS.sum(0), task)
    method.meet(method.pool_kind.of(_TRUTHS, None))
    fill_vanishing_weights(method.backbone)
    return method


def stepper_for(method: Method, recipe: Recipe, device: torch.device, dtype: torch.dtype | None) -> Stepper:
    count = max(recipe.batch_size, len(_TRUTHS))
    noise = torch.randint(256, (count, *recipe.input_shape), generator=torch.Generator().manual_seed(0)).byte()
    method.to(device).backbone.lay_out()
    method.backbone.set_precision(dtype)
    return Stepper(method, method, recipe, Pixels(method, recipe, Feed(noise, device), count), torch.arange(count))


class _DrawingOnTheCpu(TorchFunctionMode):
    """Devices draw different random numbers from one seed."""

    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (torch.rand, torch.randn, torch.randint, torch.randperm) and (kwargs or {}).get("device"):
            return function(*args, **kwargs | {"device": "cpu"}).to(kwargs["device"])
        return function(*args, **kwargs or {})


def one_step(method: Method, recipe: Recipe, device: torch.device, dtype: torch.dtype | None) -> dict[str, Tensor]:
    """The loss and each weight's change, after a step of each stage. With plain SGD, that change is the gradient."""
    plain = {"optimizer": "sgd", "learning_rate": 1, "weight_decay": 0, "batch_size": 4, "accumulate": 1}
    recipe, trained = recipe.model_copy(update=plain | {"compile": False}), copy.deepcopy(method)
    seed_generators(0)
    with _DrawingOnTheCpu():
        loss = sum(_late_epoch(trained, recipe, device, dtype, stage, 1)[0] for stage in _stages(method))
    before = dict(method.named_parameters())
    changes = {name: (now.cpu() - before[name]).detach() for name, now in trained.named_parameters()}
    return {"the loss": torch.tensor(loss)} | {name: changes[name] for name in before if before[name].requires_grad}


def why_no_graph(method: Method, recipe: Recipe, device: torch.device) -> str | None:
    """Why a step on CUDA falls back to eager, if it does."""
    method, dtype = copy.deepcopy(method), autocast_dtype(device, recipe.precision)
    reasons = (_late_epoch(method, recipe, device, dtype, stage, PASSES_WORTH_A_GRAPH)[1] for stage in _stages(method))
    return next(filter(None, reasons), None)


def _stages(method: Method) -> range:
    return range(len(method.stage_epochs(10)))


def _late_epoch(
    method: Method, recipe: Recipe, device: torch.device, dtype: torch.dtype | None, stage: int, steps: int
) -> tuple[float, str | None]:
    """Late, so that every part of the method is at work. It gives the loss, and why no graph was used."""
    method.begin_stage(stage)
    stepper, pool = stepper_for(method, recipe, device, dtype), method.pool_kind.of(_TRUTHS, None)
    epoch = Epoch(stage, 8, 10, pool, lambda: stepper.inputs.features(torch.arange(len(_TRUTHS)), "Scoring"))
    method.begin_epoch(epoch)
    order = method.draw(pool)
    loss = stepper.run_epoch(epoch, order[torch.arange(steps * recipe.batch_size) % len(order)], "Checking")
    return loss, stepper.why_eager


@torch.no_grad()
def probabilities(method: Method, device: torch.device) -> Tensor:
    method = copy.deepcopy(method).to(device).eval()
    images = torch.rand(4, *method.backbone.input_shape, generator=torch.Generator().manual_seed(0))
    return method.logits(method.backbone(images.to(device))).softmax(1).cpu()


def gradient_error(backbone: Backbone) -> float:
    """How far float32's gradient is from finite differences in float64, as a share of its norm. It uses the CPU."""
    images, onward = torch.rand(1, *backbone.input_shape), torch.randn(backbone.width * backbone.branches)
    set_training_mode(backbone := copy.deepcopy(backbone))
    weights = [weight for weight in backbone.parameters() if weight.requires_grad]
    directions, step = [[torch.randn_like(weight) for weight in weights] for _ in range(3)], 1e-4

    def value(network: Backbone) -> Tensor:
        seed_generators(0)  # the same patches each time
        return (network(images.to(network.mean.dtype)).double() * onward).sum()

    @torch.no_grad()
    def moved(direction: list[Tensor], distance: float) -> Tensor:
        network = copy.deepcopy(backbone).double()
        for weight, change in zip((w for w in network.parameters() if w.requires_grad), direction, strict=True):
            weight.add_(change, alpha=distance)
        return value(network)

    gradient = torch.cat([g.flatten() for g in torch.autograd.grad(value(backbone), weights, materialize_grads=True)])
    slopes = torch.stack([(moved(direction, step) - moved(direction, -step)) / (2 * step) for direction in directions])
    claimed = torch.stack([gradient @ torch.cat([part.flatten() for part in direction]) for direction in directions])
    return float((claimed - slopes).abs().max() / gradient.norm())
