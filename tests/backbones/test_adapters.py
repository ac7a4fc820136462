import copy

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import medlt
from medlt.backbones.adapters import AdaptedLinear, add_adapters, merged_weights
from medlt.backbones.blocks import drop_patches
from medlt.backbones.factory import build_backbone
from medlt.errors import MedltError
from medlt.training.precision import fill_vanishing_weights
from tests.support import train_tiny
from tests.training.test_every_method import LEARNS, assert_learned_and_reloads
from tests.training.test_resume import predictions, stop_after


def adapted_vit():
    backbone = build_backbone("test_vit", (3, 32, 32))
    add_adapters(backbone, 2)
    for layer in backbone.modules():
        if isinstance(layer, AdaptedLinear):
            nn.init.normal_(layer.up, std=0.1)
    return backbone


def gradients(backbone, features):
    return torch.autograd.grad(features.sin().sum(), [p for p in backbone.parameters() if p.requires_grad])


def test_gradients_in_half_precision_are_close_to_those_in_float32():
    backbone, images = adapted_vit(), torch.rand(4, 3, 32, 32)
    expected = gradients(backbone, backbone(images))
    backbone.set_precision(torch.bfloat16)
    for half, full in zip(gradients(backbone, backbone(images)), expected, strict=True):
        assert half.dtype == torch.float32 and 0 < (half - full).norm() < 0.1 * full.norm()


def test_matrices_of_one_shape_are_merged_together_and_afresh_in_each_pass():
    backbone, images = adapted_vit(), torch.rand(2, 3, 32, 32)
    with torch.profiler.profile() as seen:
        before = backbone(images)
    assert [event.name for event in seen.events()].count("aten::baddbmm_") == 3  # 24 matrices, of three shapes
    changed = copy.deepcopy(backbone)
    changed.network.blocks[0].attn.qkv.up.data *= 3
    assert backbone(images).equal(before) and not changed(images).allclose(before)
    backbone.load_state_dict(changed.state_dict())
    assert backbone(images).equal(changed(images))


def test_a_layer_works_outside_the_backbones_forward_pass():
    backbone = adapted_vit()
    backbone(torch.rand(1, 3, 32, 32))
    layer, inputs = backbone.network.blocks[0].attn.proj.double(), torch.randn(3, 64).double()
    assert torch.autograd.gradcheck(lambda _down, _up: layer(inputs), (layer.down, layer.up), fast_mode=True)
    torch.testing.assert_close(layer(inputs), inputs @ (layer.weight + layer.up @ layer.down).T + layer.bias)


@pytest.mark.slow
def test_adapters_and_patch_dropout_compile_to_one_graph():
    backbone, images, found = adapted_vit(), torch.rand(2, 3, 32, 32), []
    drop_patches(backbone, None, 0.5)
    for run in (backbone, torch.compile(backbone, fullgraph=True, backend="aot_eager")):
        torch.manual_seed(0)
        found.append(gradients(backbone, run(images)))
    torch.testing.assert_close(*found)


def test_a_convnext_learns_through_its_linear_layers_and_keeps_its_convolutions():
    backbone, images = build_backbone("test_convnext", (3, 32, 32)), torch.rand(2, 3, 32, 32)
    plain = copy.deepcopy(backbone)
    add_adapters(backbone, 2)
    fill_vanishing_weights(backbone)
    plain.load_state_dict(merged_weights(backbone))
    torch.testing.assert_close(backbone(images), plain(images))
    learning = {name for name, weight in backbone.named_parameters() if weight.requires_grad and weight.ndim > 1}
    assert {name.rpartition(".")[2] for name in learning} == {"down", "up"}
    assert all(gradient.any() for gradient in gradients(backbone, backbone(images)))


def test_a_network_with_no_linear_layer_is_refused():
    with pytest.raises(MedltError, match="adapter_rank=0"):
        add_adapters(build_backbone("test_resnet", (3, 32, 32)), 2)


@pytest.mark.parametrize("method", ["balanced-softmax", pytest.param("tade", marks=pytest.mark.slow)])
def test_a_run_stores_low_rank_changes_in_plain_weights_and_resumes(class_folder, tmp_path, monkeypatch, method):
    start = build_backbone("test_vit", (3, 32, 32)).network.state_dict()
    save_file(start, tmp_path / "vit.safetensors")
    settings = {"backbone": "test_vit", "weights": str(tmp_path / "vit.safetensors"), "adapter_rank": 2}
    settings |= LEARNS | {"epochs": 2, "probe": "start", "trainable_blocks": None, "cached_views": 0}
    whole = train_tiny(class_folder, tmp_path / "whole", settings, method=method)
    assert_learned_and_reloads(whole, class_folder)
    key = "blocks.0.mlp.fc1.weight"
    change = load_file(whole / "model.safetensors")[f"member1.backbone.network.{key}"] - start[key]
    assert torch.linalg.matrix_rank(change, atol=1e-5) == 2
    stop_after(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(class_folder, tmp_path / "run", settings, method=method)
    assert predictions(medlt.train(class_folder, out=tmp_path / "run", device="cpu", resume=True)) == predictions(whole)
