"""Keeps a strided convolution whose output is one position wide out of a CPU's half precision.

On CPUs with AMX, oneDNN gives that shape wrong outputs and gradients in bfloat16, and raises no error
(https://github.com/pytorch/pytorch/issues/169688). A ResNet meets it on volumes up to 32 voxels wide.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn


@contextmanager
def guarding_narrow_convolutions(network: nn.Module) -> Iterator[None]:
    """Run the network once meanwhile. The narrow convolutions that it meets stay guarded, and no others change."""
    with ExitStack() as hooks:
        for module in network.modules():
            if isinstance(module, nn.Conv2d | nn.Conv3d) and module.stride[-1] > 1:
                hooks.enter_context(module.register_forward_hook(_guard_if_narrow))
        yield


def _guard_if_narrow(convolution: nn.Module, _inputs: tuple[Tensor, ...], output: Tensor) -> None:
    if output.shape[-1] == 1:
        convolution.forward = partial(_in_float32_on_a_cpu, convolution)


def _in_float32_on_a_cpu(convolution: nn.Module, inputs: Tensor) -> Tensor:
    forward = type(convolution).forward
    if not (inputs.is_cpu and torch.is_autocast_enabled("cpu")):
        return forward(convolution, inputs)
    with torch.autocast("cpu", enabled=False):
        return forward(convolution, inputs.float()).to(torch.get_autocast_dtype("cpu"))
