"""What processes share when `torchrun` or `accelerate launch` starts several. With one, each call is a no-op."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from medlt.errors import MedltError

T = TypeVar("T")
_is_alone = False


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() and not _is_alone else 1


@contextmanager
def alone() -> Iterator[None]:
    """Work as if there were no other process, so that a training step does not wait for them."""
    global _is_alone
    _is_alone = True
    try:
        yield
    finally:
        _is_alone = False


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def summed(tensor: Tensor) -> Tensor:
    if world_size() > 1:
        tensor = tensor.contiguous().clone()
        dist.all_reduce(tensor)
    return tensor


class _Gather(torch.autograd.Function):
    """Built on `all_reduce`, which every backend has for every device."""

    @staticmethod
    def forward(context: Any, own: Tensor) -> Tensor:
        parts = own.new_zeros(world_size(), *own.shape)
        parts[rank()] = own
        return summed(parts.flatten(0, 1))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return summed(gradient).chunk(world_size())[rank()]


def gathered(tensor: Tensor) -> Tensor:
    """Every process's rows, in rank order. Gradients flow back to the process that made each row."""
    return _Gather.apply(tensor) if world_size() > 1 else tensor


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
