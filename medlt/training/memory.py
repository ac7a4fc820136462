"""How many images a GPU can train on at a time."""

import torch
from torch import Tensor

from medlt import console, distributed
from medlt.backbones.from_recipe import backbone_for
from medlt.devices import autocast_dtype, free_memory
from medlt.methods.registry import build_method
from medlt.recipe.schema import Recipe
from medlt.training.case_inputs import pictures_in_a_step

_USABLE_SHARE = 0.7  # the rest is for workspaces, gradients in flight and fragmentation
_COPIES_OF_THE_WEIGHTS = 6  # themselves, gradients, two moments, the best epoch's and the probe's


def fitted_to_memory(recipe: Recipe, task: str, device: torch.device, mean_size: float = 1) -> Recipe:
    """The recipe with its batch cut into as few micro-batches as fit. The batch's size stays."""
    if not recipe.epochs or (free := free_memory(device)) is None:
        return recipe
    fixed, per_image = training_bytes(recipe, task, device)
    share, room = (
        recipe.batch_size // distributed.world_size(),
        (_USABLE_SHARE * free - fixed) / (per_image * pictures_in_a_step(mean_size)),
    )
    choices = [parts for parts in range(recipe.accumulate, share // 2 + 1) if share % parts == 0]
    accumulate = next((parts for parts in choices if share // parts <= room), choices[-1])
    if accumulate != recipe.accumulate:
        console.say(
            f"{device} has {free / 2**30:.1f} GB free, so each batch goes through in {accumulate} parts of "
            f"{share // accumulate} images (accumulate={accumulate})."
        )
    return recipe.model_copy(update={"accumulate": accumulate})


def training_bytes(recipe: Recipe, task: str, device: torch.device) -> tuple[int, int]:
    """What a step holds whatever the batch, and what each image adds: the tensors kept for the backward pass."""
    method = build_method(recipe, backbone_for(recipe, load_weights=False), torch.ones(2), task).to(device).train()
    method.backbone.set_precision(autocast_dtype(device, recipe.precision))

    def kept_for(images: int) -> int:
        kept: dict[int, torch.UntypedStorage] = {}

        def note(tensor: Tensor) -> None:
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

        with torch.autograd.graph.saved_tensors_hooks(note, lambda nothing: nothing):
            method.backbone(torch.zeros(images, *recipe.input_shape, device=device))
        return sum(storage.nbytes() for storage in kept.values())

    streams = method.backbone.branches if method.backbone.splits_training_batch else 1
    per_image = (kept_for(4 * streams) - kept_for(2 * streams)) // 2 * len(method.views)
    return _COPIES_OF_THE_WEIGHTS * sum(parameter.nbytes for parameter in method.parameters()), per_image
