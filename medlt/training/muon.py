"""Muon (Jordan et al., 2024) for the adapters' factors: momentum whose singular values are evened out.

torch's own works on one matrix at a time and in bfloat16, which is slow on a GPU and on most CPUs.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_USUAL_ADAMW_STEP = 0.2  # as a root mean square, so that the two can share a learning rate (Liu et al., 2025)


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], rate: float, momentum: float) -> None:
        super().__init__(groups, {"lr": rate, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is not None:
                    by_shape[matrix.shape].append(matrix)
            for shape, matrices in by_shape.items():
                for matrix in matrices:
                    self.state[matrix] = self.state[matrix] or {"momentum": torch.zeros_like(matrix)}
                momenta = [self.state[matrix]["momentum"] for matrix in matrices]
                gradients = [matrix.grad for matrix in matrices]
                torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
                steps = orthogonalised(torch.stack(gradients).lerp_(torch.stack(momenta), group["momentum"]))
                torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_add_(
                    matrices, steps.unbind(), alpha=-group["lr"] * _USUAL_ADAMW_STEP * max(shape) ** 0.5
                )


def orthogonalised(matrices: Tensor) -> Tensor:
    """Each of a stack of matrices, with its singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT.contiguous()
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices
