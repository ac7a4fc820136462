import pytest
import timm
import torch
from safetensors.torch import save_file

from medlt.backbones.factory import build_backbone, check_backbone
from medlt.errors import MedltError


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("test_resnet", (3, 32, 32)),
        ("test_vit", (1, 32, 32)),
        ("test_convnext", (6, 32, 32)),
        ("test_efficientnet", (3, 32, 32)),
        ("resnet10", (1, 16, 16, 16)),
    ],
)
def test_fresh_branches_each_give_the_features_of_the_whole(name, shape):
    backbone, images = build_backbone(name, shape).eval(), torch.rand(2, *shape)
    features = backbone(images)
    assert features.shape == (2, backbone.width)
    backbone.branch(3)
    backbone.lay_out()
    torch.testing.assert_close(backbone.eval()(images), features.repeat(1, 3), atol=1e-4, rtol=1e-4)


def test_local_weights_give_the_features_of_the_saved_network_under_its_normalisation(tmp_path):
    network, images = timm.create_model("test_resnet").eval(), torch.rand(2, 3, 32, 32)
    save_file(network.state_dict(), tmp_path / "w.safetensors")
    backbone = build_backbone("test_resnet", (3, 32, 32), weights=str(tmp_path / "w.safetensors")).eval()
    mean, std = (torch.tensor(network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    expected = network.forward_head(network.forward_features((images - mean) / std), pre_logits=True)
    torch.testing.assert_close(backbone(images), expected)


@pytest.mark.parametrize(("name", "shape"), [("test_resnet", (3, 32, 32)), ("resnet10", (1, 16, 16, 16))])
def test_weights_that_do_not_fit_are_refused_rather_than_skipped(tmp_path, name, shape):
    save_file({"module.conv1.weight": torch.zeros(3, 3)}, tmp_path / "w.safetensors")
    with pytest.raises(MedltError, match="does not fit"):
        build_backbone(name, shape, weights=str(tmp_path / "w.safetensors"))


def test_an_empty_weights_file_is_refused_before_the_data_is_read(tmp_path):
    (tmp_path / "w.pth").touch()
    with pytest.raises(MedltError, match="safetensors"):
        check_backbone("resnet18", str(tmp_path / "w.pth"))


def test_weights_that_cannot_be_fetched_stop_with_ways_to_go_on():
    with pytest.raises(MedltError, match=r"(?s)Cannot get pretrained.*weights=.*pretrained=false"):
        build_backbone("test_byobnet", (3, 32, 32), pretrained=True)
