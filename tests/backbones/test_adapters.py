import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import medlt
from medlt.backbones.adapters import AdaptedLinear, add_adapters, merged_weights
from medlt.backbones.factory import build_backbone
from medlt.errors import MedltError
from tests.support import train_tiny
from tests.training.test_every_method import LEARNS, assert_learned_and_reloads
from tests.training.test_resume import predictions, stop_after


@pytest.mark.parametrize(("dtype", "tolerance"), [(None, 1e-5), (torch.bfloat16, 0.2)])
def test_the_gradients_are_those_of_the_whole_matrix(dtype, tolerance):
    layer, inputs = AdaptedLinear(nn.Linear(6, 5), 2), torch.randn(3, 4, 6, requires_grad=True)
    nn.init.normal_(layer.up)
    learning = [inputs, layer.down, layer.up, layer.bias]
    with torch.autocast("cpu", dtype, enabled=bool(dtype)):
        found = layer(inputs).float().sin().sum()
    expected = (inputs @ (layer.weight + layer.up @ layer.down).T + layer.bias).sin().sum()
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, learning) for loss in (found, expected)), atol=tolerance, rtol=0.02
    )


def test_adapters_change_nothing_at_first_and_merge_into_the_plain_network():
    adapted, plain = (build_backbone("test_vit", (3, 32, 32)).eval() for _ in range(2))
    images = torch.rand(2, 3, 32, 32)
    before = adapted(images)
    add_adapters(adapted, 2)
    assert adapted(images).equal(before)
    matrices = {name.rpartition(".")[2] for name, p in adapted.named_parameters() if p.requires_grad and p.ndim > 1}
    assert matrices == {"down", "up"}
    nn.init.normal_(adapted.network.blocks[0].mlp.fc1.up)
    plain.load_state_dict(merged_weights(adapted))
    assert plain(images).equal(adapted(images)) and not plain(images).allclose(before)


def test_a_convolutional_network_is_refused():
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
    change = load_file(whole / "model.safetensors")[f"backbone.network.{key}"] - start[key]
    assert torch.linalg.matrix_rank(change, atol=1e-5) == 2
    stop_after(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(class_folder, tmp_path / "run", settings, method=method)
    assert predictions(medlt.train(class_folder, out=tmp_path / "run", device="cpu", resume=True)) == predictions(whole)
