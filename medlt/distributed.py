"""What processes share when `torchrun` or `accelerate launch` starts several. With one, each call is a no-op."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DeviceMesh, DTensor, Partial, Shard

from medlt.errors import MedltError

T = TypeVar("T")


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def summed(tensor: Tensor) -> Tensor:
    if world_size() > 1:
        tensor = tensor.contiguous().clone()
        dist.all_reduce(tensor)
    return tensor


def gathered(tensor: Tensor) -> Tensor:
    """Every process's rows, in rank order. Gradients flow back to the process that made each row."""
    if world_size() == 1:
        return tensor
    assert dist.group.WORLD is not None
    # `Partial` sums the processes' gradients. torch.distributed.nn's all_gather, which does the same, is deprecated.
    mesh = DeviceMesh.from_group(dist.group.WORLD, tensor.device.type)
    return DTensor.from_local(tensor.contiguous(), mesh, [Shard(0)]).full_tensor(grad_placements=[Partial()])


def copy_from_main(tensors: Iterable[Tensor]) -> None:
    if world_size() > 1:
        for tensor in tensors:
            dist.broadcast(tensor, 0)


def on_main(work: Callable[[], T]) -> T:
    """Do `work` in the first process alone, and give every process its result or its refusal."""
    if world_size() == 1:
        return work()
    outcome: list[Any] = [None]
    if rank() == 0:
        try:
            outcome[0] = work()
        except MedltError as error:
            outcome[0] = error
    dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], MedltError):
        raise outcome[0]
    return outcome[0]
