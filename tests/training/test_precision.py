import copy
from unittest.mock import patch

import pytest
import torch
from torch import nn

from medlt.backbones.adapters import add_adapters
from medlt.backbones.factory import build_backbone
from medlt.methods.base import Method
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.training.precision import checked_precision
from tests.support import train_tiny

CPU = torch.device("cpu")
SHAPES = {"resnet10": (1, 16, 16, 16)}


@pytest.fixture(autouse=True)
def _plain_kernels(monkeypatch):
    """oneDNN has real faults on some processors, and these tests plant their own."""
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)


def method_on(name):
    backbone = build_backbone(name, SHAPES.get(name, (3, 32, 32)))
    add_adapters(backbone, 4 if name == "test_vit" else 0)
    backbone.lay_out()
    return Method(backbone, torch.ones(2), None)


def check(method, precision="bfloat16", batch_size=2, passes=()):
    return checked_precision(method, Recipe(batch_size=batch_size, precision=precision), CPU, passes)


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["test_resnet", "test_vit", "test_convnext", "test_efficientnet"])
def test_rounding_passes_and_nothing_is_changed(capsys, name, precision):
    method = method_on(name)
    weights, random_state = copy.deepcopy(method.state_dict()), torch.get_rng_state()
    assert check(method, precision, passes=[5]) == getattr(torch, precision) and not capsys.readouterr().err
    torch.testing.assert_close(method.state_dict(), weights, rtol=0, atol=0)
    assert torch.get_rng_state().equal(random_state) and all(weight.grad is None for weight in method.parameters())


def spoiled(tensor, spoil=torch.randn_like):
    """The same values, whose gradient is wrong under autocast."""
    tensor = tensor.clone()
    if torch.is_autocast_enabled("cpu") and tensor.requires_grad:
        tensor.register_hook(spoil)
    return tensor


@pytest.mark.parametrize("spoil", [torch.randn_like, torch.zeros_like, lambda gradient: gradient * torch.nan])
def test_a_wrong_weight_gradient_for_one_shape_of_convolution(monkeypatch, capsys, spoil):
    convolve = nn.Conv3d._conv_forward

    def faulty(layer, volumes, weight, bias):
        return convolve(layer, volumes, spoiled(weight, spoil) if volumes.shape[1:] == (128, 2, 2, 2) else weight, bias)

    method = method_on("resnet10")
    monkeypatch.setattr(nn.Conv3d, "_conv_forward", faulty)
    assert check(method) is None
    assert "the weight gradient of layer2.0.conv2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "layer"),
    [("test_resnet", "layer3.0.conv2"), ("test_resnet", "maxpool"), ("test_vit", "blocks.4.attn")],
    ids=["behind a batch norm that starts at zero", "pooling", "attention"],
)
def test_a_wrong_input_gradient_in_one_layer(capsys, name, layer):
    method = method_on(name)
    method.backbone.network.get_submodule(layer).register_forward_pre_hook(lambda _, inputs: spoiled(inputs[0]))
    assert check(method) is None and f"the input gradient of {layer} " in capsys.readouterr().err


def test_a_wrong_output_for_the_last_validation_batch_alone():
    def faulty(_layer, _inputs, output):
        return -output if len(output) == 3 and output.dtype == torch.bfloat16 else output

    method = method_on("test_resnet")
    method.backbone.network.layer2[0].conv1.register_forward_hook(faulty)
    assert [check(method, batch_size=4, passes=[images]) for images in (10, 11)] == [torch.bfloat16, None]


def test_a_wrong_merge_of_the_adapters(monkeypatch, capsys):
    method = method_on("test_vit")
    monkeypatch.setattr(
        torch.Tensor,
        "baddbmm_",
        lambda merged, *_: merged.normal_() if merged.itemsize == 2 and len(merged) > 1 else merged,
    )
    assert check(method) is None and "features are wrong" in capsys.readouterr().err


def test_a_run_that_fell_back_says_float32_even_after_it_is_resumed(class_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("medlt.training.precision.first_fault", lambda *_: "a planted fault")
    settings = {"precision": "bfloat16", "epochs": 1, "mistakes_per_class": 0}
    with patch("medlt.jobs.train.score_run", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        train_tiny(class_folder, tmp_path / "run", settings, method="ce")
    run = train_tiny(class_folder, tmp_path / "run", settings, method="ce", resume=True)
    assert Run.open(run).read_info().device.endswith(", float32")
