"""Float32 linear layers through oneDNN. On AMD's CPUs, torch's usual library leaves AVX-512 unused."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

_HELPS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


class _ThroughOneDnn(TorchFunctionMode):
    def __torch_function__(self, function: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_linear if function is linear else function)(*args, **kwargs or {})


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if input.dtype != torch.float32 or torch.compiler.is_compiling():
        return linear(input, weight, bias)
    bias = None if bias is None else bias.contiguous()  # oneDNN would ignore its strides
    return linear(input.to_mkldnn(), weight, bias).to_dense()


def fast_linear_layers(device: torch.device) -> AbstractContextManager[object]:
    """It acts only on a CPU, and where no gradient is wanted."""
    is_plain_inference = not torch.is_grad_enabled() and not torch.compiler.is_compiling()
    return _ThroughOneDnn() if _HELPS and device.type == "cpu" and is_plain_inference else nullcontext()
