import pytest
import torch

from medlt.backbones.from_recipe import backbone_for
from medlt.methods.registry import build_method
from medlt.recipe.schema import MUON_RATE, Recipe
from medlt.training.muon import Muon, orthogonalised
from medlt.training.optimisation import build_optimizers


@pytest.mark.parametrize("shape", [(4, 40), (40, 4), (1, 9)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_their_values(shape):
    matrices = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    matrices *= torch.logspace(0, -1, shape[1]) * torch.tensor([1e-6, 1, 1e6])[:, None, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    values = left.mT @ orthogonalised(matrices) @ right.mT
    diagonal = values.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(values, diagonal.diag_embed(), atol=1e-3, rtol=0)
    assert diagonal.min() > 0.65 and diagonal.max() < 1.25
    assert not orthogonalised(0 * matrices).any()


def test_the_steps_are_those_of_torchs_own_muon():
    torch.manual_seed(0)
    start = [torch.randn(shape) for shape in [(4, 24), (24, 4), (4, 24)]]
    ours, theirs = ([torch.nn.Parameter(own.clone()) for own in start] for _ in range(2))
    optimizers = [
        Muon([{"params": ours, "weight_decay": 0.1}], 0.05, 0.9),
        torch.optim.Muon(theirs, 0.05, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(5):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for before, one, other in zip(start, ours, theirs, strict=True):
        assert (one - other).norm() < 0.03 * (other - before).norm()  # theirs rounds to bfloat16


@pytest.mark.parametrize("rank", [0, 2])
def test_muon_gets_the_adapters_and_adamw_all_else(rank):
    settings = {"backbone": "test_convnext", "pretrained": False, "image": {"size": 32}, "adapter_rank": rank}
    recipe = Recipe(optimizer="muon", **settings)
    method = build_method(recipe, backbone_for(recipe, False), torch.ones(2))
    found = [
        (parameter, type(optimizer), group["share"])
        for optimizer in build_optimizers(method, recipe)
        for group in optimizer.param_groups
        for parameter in group["params"]
    ]
    expected = {
        (parameter, *((Muon, MUON_RATE) if name.endswith((".up", ".down")) else (torch.optim.AdamW, 1)))
        for name, parameter in method.named_parameters()
        if parameter.requires_grad
    }
    assert set(found) == expected and len(found) == len(expected)
    assert any(kind is Muon for _, kind, _ in found) == bool(rank)


def test_a_step_that_overflows_float16_leaves_no_trace():
    matrix, scaler = torch.nn.Parameter(torch.ones(2, 6)), torch.GradScaler("cpu", 4)
    optimizer = Muon([{"params": [matrix], "weight_decay": 0.1}], 0.05, 0.9)
    scaler.scale(torch.inf * matrix.sum()).backward()
    scaler.step(optimizer)
    assert matrix.equal(torch.ones(2, 6)) and not optimizer.state
