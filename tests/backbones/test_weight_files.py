import json
from argparse import Namespace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch

from medlt.backbones import published
from medlt.backbones.factory import build_backbone
from medlt.backbones.from_recipe import backbone_for
from medlt.errors import MedltError
from medlt.recipe.schema import Recipe
from tests.support import resolved

SHAPE = (3, 32, 32)


def prefixed(prefix, state):
    return {prefix + key: tensor for key, tensor in state.items()}


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        ("w.bin", dict),
        ("w.pt", lambda state: {"state_dict": prefixed("module._orig_mod.", state), "best": np.float32(0.9)}),
        ("w.PTH", lambda state: {"model": state, "args": Namespace(out=Path("runs"), sizes=np.arange(3))}),
        ("w.pth.tar", lambda state: {"student": {"a": torch.ones(1)}, "teacher": prefixed("backbone.", state)}),
    ],
)
def test_weights_are_found_however_a_training_script_wrapped_them(tmp_path, name, wrap):
    network = timm.create_model("test_convnext", num_classes=7)
    torch.save(wrap(network.state_dict()), tmp_path / name)
    for channels in (3, 1):
        loaded = build_backbone("test_convnext", (channels, 32, 32), weights=str(tmp_path / name)).network
        assert torch.equal(loaded.stages[3].blocks[0].conv_dw.weight, network.stages[3].blocks[0].conv_dw.weight)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_file_with_other_objects_or_no_tensors_or_damage_is_refused(tmp_path):
    file = tmp_path / "w.pth"
    for content, cause in ((Touches(tmp_path / "ran"), "Python objects"), ({"epoch": 3}, "found epoch")):
        torch.save(content, file)
        with pytest.raises(MedltError, match=cause):
            build_backbone("test_resnet", SHAPE, weights=str(file))
    assert not (tmp_path / "ran").exists()
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(MedltError, match=r"w\.pth"):
        build_backbone("test_resnet", SHAPE, weights=str(file))


@pytest.mark.parametrize("channels", [3, 1])
@pytest.mark.parametrize("key", ["bn1.running_var", "bn1.weight", "layer1.0.extra"])
def test_even_a_small_tensor_that_is_missing_or_left_over_is_refused(tmp_path, key, channels):
    state = timm.create_model("test_resnet").state_dict()
    if state.pop(key, None) is None:
        state[key] = torch.ones(3)
    torch.save(state, tmp_path / "w.pth")
    with pytest.raises(MedltError, match=f"(?s)does not fit.*{key}"):
        build_backbone("test_resnet", (channels, 32, 32), weights=str(tmp_path / "w.pth"))


def test_a_first_layer_that_timm_cannot_fit_is_not_left_random(tmp_path, monkeypatch):
    torch.save(timm.create_model("test_vit").state_dict(), tmp_path / "w.pth")
    monkeypatch.setattr("timm.models._builder.adapt_input_conv", Mock(side_effect=NotImplementedError))
    with pytest.raises(MedltError, match=r"(?s)does not fit.*patch_embed"):
        build_backbone("test_vit", (2, 32, 32), weights=str(tmp_path / "w.pth"))


def test_a_hub_model_has_its_own_shape_and_normalisation_and_is_rebuilt_with_no_network(tmp_path, monkeypatch):
    options = {"depth": 2, "patch_size": 8, "img_size": 32}
    network, images = timm.create_model("test_vit", **options).eval(), torch.rand(2, *SHAPE)
    facts = {"mean": [0.1, 0.2, 0.3], "std": [0.4] * 3, "input_size": SHAPE, "fixed_input_size": True}
    config = {"architecture": "test_vit", "model_args": options, "pretrained_cfg": facts}
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("timm.models._hub.download_from_hf", lambda _, name, **__: tmp_path / name)
    monkeypatch.setattr(
        "medlt.backbones.timm_networks.load_state_dict_from_hf", Mock(return_value=network.state_dict())
    )
    recipe = resolved("quick", {"backbone": "hf-hub:lab/model", "image.size": 30})
    backbone = backbone_for(recipe, load_weights=True).eval()
    tokens = network.forward_features((images - torch.tensor(facts["mean"])[:, None, None]) / 0.4)
    torch.testing.assert_close(backbone(images), torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    monkeypatch.undo()
    backbone_for(recipe, load_weights=False).load_state_dict(backbone.state_dict())


@pytest.mark.parametrize("name", ["retfound", "hf-hub:lab/gated"])
def test_a_gated_model_says_how_to_log_in(monkeypatch, name):
    refusal = OSError("401 Client Error")
    refusal.response = Mock(status_code=401)
    monkeypatch.setattr(published, "hf_hub_download", Mock(side_effect=refusal))
    monkeypatch.setattr("timm.models._hub.hf_hub_download", Mock(side_effect=refusal))
    with pytest.raises(MedltError, match=r"ask for access at https://huggingface.co/\w+/\w+, then run: hf auth login"):
        build_backbone(name, SHAPE, pretrained=True)


@pytest.mark.parametrize(("channels", "expected"), [(3, [0.1, 0.2, 0.6]), (1, [0.3])])
def test_mean_and_std_take_the_place_of_the_backbones_own(channels, expected):
    values = {
        "backbone": "test_resnet",
        "mean": [0.1, 0.2, 0.6],
        "std": 0.25,
        "image": {"size": 32, "channels": channels},
    }
    backbone, images = backbone_for(Recipe.parse(values, "--set"), load_weights=False), torch.rand(1, channels, 32, 32)
    torch.testing.assert_close(backbone.normalised(images), (images - torch.tensor(expected)[:, None, None]) * 4)


@pytest.mark.parametrize("values", [{"mean": [124, 116, 104]}, {"std": 0}, {"mean": []}, {"mean": [0.1, 0.2]}])
def test_an_impossible_normalisation_is_refused(values):
    with pytest.raises(MedltError, match=next(iter(values))):
        backbone_for(Recipe.parse({"backbone": "test_resnet"} | values, "--set"), load_weights=False)
