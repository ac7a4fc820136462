"""Small stand-ins with random values, in each published file's layout, against an obvious forward pass."""

from argparse import Namespace
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from timm.layers import SwiGLUPacked
from torch.nn import functional as F

from medlt.backbones import published
from medlt.backbones.factory import build_backbone, check_backbone, describe_backbone
from medlt.backbones.timm_networks import architecture_of
from medlt.errors import MedltError
from tests.backbones.test_families import randomised

WIDTH, HEADS, DEPTH = 16, 2, 2
IMAGENET = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]
NORMALISATIONS = {
    "retfound": IMAGENET,
    "panderm": [IMAGENET[0], [0.228, 0.224, 0.225]],
    "biomedclip": [[0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]],
}


@pytest.fixture(autouse=True)
def small(monkeypatch):
    torch.manual_seed(0)
    for name in NORMALISATIONS:
        entry = published.PUBLISHED[name]
        options = entry.options | {"embed_dim": WIDTH, "depth": DEPTH, "num_heads": HEADS}
        monkeypatch.setitem(published.PUBLISHED, name, replace(entry, options=options))


def transformer(name):
    layers = {"patch_embed.proj": (WIDTH, 3, 16, 16), "norm": (WIDTH,)}
    block = {"norm1": (WIDTH,), "norm2": (WIDTH,), "attn.qkv": (3 * WIDTH, WIDTH), "attn.proj": (WIDTH, WIDTH)}
    block |= {"mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
    layers |= {f"blocks.{n}.{part}": shape for n in range(DEPTH) for part, shape in block.items()}
    shapes = {"cls_token": (1, 1, WIDTH), "pos_embed": (1, 197, WIDTH)}
    for layer, shape in layers.items():
        shapes |= {f"{layer}.weight": shape, f"{layer}.bias": shape[:1]}
    for n in range(DEPTH if name == "panderm" else 0):
        del shapes[f"blocks.{n}.attn.qkv.bias"]
        shapes |= {f"blocks.{n}.{part}": (WIDTH,) for part in ("gamma_1", "gamma_2", "attn.q_bias", "attn.v_bias")}
    return {key: torch.randn(shape) * (0.02 if len(shape) == 4 else 0.4) for key, shape in shapes.items()}


def as_published(name, weights):
    def others(*keys):
        return {key: torch.ones(3) for key in keys}

    if name == "retfound":
        decoder = others("mask_token", "decoder_pos_embed", "decoder_blocks.0.norm1.weight", "decoder_pred.bias")
        optimizer = {"param_groups": [{"lr": np.float64(0.1)}]}
        return {"model": weights | decoder, "args": Namespace(epochs=800), "optimizer": optimizer, "epoch": 799}
    if name == "panderm":
        decoder = others("mask_token", "rd_pos_embed", "regresser.norm.weight", "decoder.head.weight")
        return {f"encoder.{key}": tensor for key, tensor in weights.items()} | decoder
    text = others("logit_scale", "visual.head.proj.weight", "text.transformer.embeddings.position_ids")
    return {f"visual.trunk.{key}": tensor for key, tensor in weights.items()} | text


def obvious_transformer(weights, images):
    def of(name):
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    patches = F.conv2d(images, *of("patch_embed.proj"), stride=16).flatten(2).mT
    x = torch.cat([weights["cls_token"], patches], 1) + weights["pos_embed"]
    for at in (f"blocks.{n}" for n in range(DEPTH)):
        normed = F.layer_norm(x, [WIDTH], *of(f"{at}.norm1"), eps=1e-6)
        q, k, v = (normed @ weights[f"{at}.attn.qkv.weight"].T + weights.get(f"{at}.attn.qkv.bias", 0)).chunk(3, -1)
        q, v = q + weights.get(f"{at}.attn.q_bias", 0), v + weights.get(f"{at}.attn.v_bias", 0)
        heads = zip(*(part.chunk(HEADS, -1) for part in (q, k, v)), strict=True)
        attended = torch.cat([(q @ k.mT / (WIDTH / HEADS) ** 0.5).softmax(-1) @ v for q, k, v in heads], -1)
        x = x + weights.get(f"{at}.gamma_1", 1) * F.linear(attended, *of(f"{at}.attn.proj"))
        widened = F.gelu(F.linear(F.layer_norm(x, [WIDTH], *of(f"{at}.norm2"), eps=1e-6), *of(f"{at}.mlp.fc1")))
        x = x + weights.get(f"{at}.gamma_2", 1) * F.linear(widened, *of(f"{at}.mlp.fc2"))
    x = F.layer_norm(x, [WIDTH], *of("norm"), eps=1e-6)
    return torch.cat([x[:, 0], x[:, 1:].mean(1)], 1)


def saved(tmp_path, content, **options):
    torch.save(content, tmp_path / "w.pth", **options)
    return str(tmp_path / "w.pth")


@pytest.mark.parametrize("name", NORMALISATIONS)
def test_a_transformer_gives_its_authors_features_and_fits_other_sizes(tmp_path, name):
    weights, image = transformer(name), torch.rand(1, 3, 224, 224)
    file = saved(tmp_path, as_published(name, weights))
    mean, std = torch.tensor(NORMALISATIONS[name])[..., None, None]
    backbone = build_backbone(name, (3, 224, 224), weights=file).eval()
    torch.testing.assert_close(backbone(image), obvious_transformer(weights, (image - mean) / std), atol=2e-5, rtol=0)
    grey = build_backbone(name.upper(), (1, 64, 64), weights=file).network
    torch.testing.assert_close(grey.patch_embed.proj.weight, weights["patch_embed.proj.weight"].sum(1, keepdim=True))
    assert torch.equal(grey.blocks[1].attn.qkv.bias, backbone.network.blocks[1].attn.qkv.bias)
    assert describe_backbone(name).patch_size == 16


@pytest.mark.parametrize("size", [224, 64])
@pytest.mark.parametrize(
    ("name", "layout", "change", "fault"),
    [
        ("retfound", "panderm", {}, "gamma_1|qkv.bias"),
        ("panderm", "retfound", {}, "ls1.gamma"),
        ("retfound", "retfound", {"norm.bias": None}, "norm.bias"),
        ("panderm", "panderm", {"blocks.1.attn.v_bias": None}, "q_bias"),
        ("panderm", "panderm", {"rel_pos_bias.relative_position_bias_table": torch.ones(3)}, "rel_pos_bias"),
        ("biomedclip", "biomedclip", {"norm_pre.weight": torch.ones(WIDTH)}, "norm_pre"),
    ],
)
def test_any_tensor_left_unused_or_unfilled_is_refused(tmp_path, name, layout, change, fault, size):
    weights = {key: tensor for key, tensor in (transformer(layout) | change).items() if tensor is not None}
    with pytest.raises(MedltError, match=f"(?s)does not fit.*({fault})"):
        build_backbone(name, (3, size, size), weights=saved(tmp_path, as_published(layout, weights)))


def test_a_repository_name_downloads_its_file_and_panderm_says_where_to_get_it(tmp_path, monkeypatch):
    weights = transformer("retfound")
    files = {("YukunZhou/RETFound_mae_natureCFP", "RETFound_mae_natureCFP.pth"): saved(tmp_path, {"model": weights})}
    monkeypatch.setattr(published, "hf_hub_download", lambda *wanted: files[wanted])
    backbone = build_backbone("hf-hub:YukunZhou/RETFound_mae_natureCFP", (3, 224, 224), pretrained=True)
    assert torch.equal(backbone.network.cls_token, weights["cls_token"])
    with pytest.raises(MedltError, match=r"github\.com/SiyuanYan1/PanDerm.*--set weights=panderm_ll"):
        check_backbone("panderm", None, pretrained=True)


SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU}
VIRCHOW = SWIGLU | {"mlp_ratio": 5.3375, "global_pool": ""}
UNI2 = SWIGLU | {"patch_size": 14, "depth": 24, "num_heads": 24, "embed_dim": 1536, "mlp_ratio": 2.66667 * 2}


@pytest.mark.parametrize(
    ("repository", "architecture", "arguments", "millions"),
    [
        ("MahmoodLab/UNI", "vit_large_patch16_224", {}, 303),
        ("MahmoodLab/UNI2-h", "vit_giant_patch14_224", UNI2 | {"no_embed_class": True, "reg_tokens": 8}, 681),
        ("paige-ai/Virchow", "vit_huge_patch14_224", VIRCHOW, 631),
        ("paige-ai/Virchow2", "vit_huge_patch14_224", VIRCHOW | {"reg_tokens": 4}, 631),
    ],
)
def test_a_pathology_model_is_what_its_authors_build(
    tmp_path, monkeypatch, repository, architecture, arguments, millions
):
    arguments = arguments | {"img_size": 224, "init_values": 1e-5, "dynamic_img_size": True, "num_classes": 0}
    with torch.device("meta"):
        whole = architecture_of(repository, {}).create((3, 224, 224))
        assert str(whole.blocks) == str(timm.create_model(architecture, **arguments).blocks)
    assert sum(parameter.numel() for parameter in whole.parameters()) // 10**6 == millions

    name, narrow = repository.partition("/")[2].lower(), {"embed_dim": 48, "depth": DEPTH}
    entry = published.PUBLISHED[name]
    monkeypatch.setitem(published.PUBLISHED, name, replace(entry, options=entry.options | narrow))
    theirs, image = randomised(timm.create_model(architecture, **arguments | narrow)), torch.rand(1, 3, 224, 224)
    files = {(repository, "pytorch_model.bin"): saved(tmp_path, theirs.state_dict())}
    monkeypatch.setattr(published, "hf_hub_download", lambda *wanted: files[wanted])
    mean, std = torch.tensor(IMAGENET)[..., None, None]
    for side in (224, 112):
        backbone, cropped = build_backbone(f"hf-hub:{repository}", (3, side, side), True), image[..., :side, :side]
        tokens = theirs.forward_features((cropped - mean) / std)
        expected = torch.cat([tokens[:, 0], tokens[:, 1 + arguments.get("reg_tokens", 0) :].mean(1)], 1)
        torch.testing.assert_close(backbone.eval()(cropped), expected, atol=1e-4, rtol=1e-4)


def obvious_medicalnet(weights, x, blocks):
    """Makes up each weight on first use, so `weights` ends as the published layout."""

    def layer(x, convolution, norm, width, size, stride=1, dilation=1):
        fan = x.shape[1] * size**3
        kernel = weights.setdefault(f"{convolution}.weight", torch.randn(width, x.shape[1], *[size] * 3) / fan**0.5)
        parts = ("running_mean", "running_var", "weight", "bias")
        statistics = [weights.setdefault(f"{norm}.{part}", torch.rand(width) + 0.2) for part in parts]
        return F.batch_norm(F.conv3d(x, kernel, None, stride, size // 2 * dilation, dilation), *statistics)

    x = F.max_pool3d(layer(x, "conv1", "bn1", 64, 7, 2).relu(), 3, 2, 1)
    for stage, (width, stride, dilation) in enumerate([(64, 1, 1), (128, 2, 1), (256, 1, 2), (512, 1, 4)], 1):
        for block in range(blocks):
            at, stride = f"layer{stage}.{block}", 1 if block else stride
            inner = layer(x, f"{at}.conv1", f"{at}.bn1", width, 3, stride, dilation).relu()
            inner = layer(inner, f"{at}.conv2", f"{at}.bn2", width, 3, 1, dilation)
            if x.shape[1] != width and blocks == 1:
                x = layer(x, f"{at}.downsample.0", f"{at}.downsample.1", width, 1, stride)
            elif x.shape[1] != width:
                x = F.avg_pool3d(x, 1, stride)
                x = torch.cat([x, torch.zeros_like(x)], 1)
            x = (x + inner).relu()
    return x.mean((2, 3, 4))


@pytest.mark.parametrize(("depth", "blocks"), [(10, 1), pytest.param(18, 2, marks=pytest.mark.slow)])
def test_medicalnet_dilates_and_standardises_each_volume(tmp_path, depth, blocks):
    volume, weights = (torch.rand(1, 1, 8, 8, 40) - 0.2).clamp(min=0), {}
    inside = volume[volume > 0]
    standardised = torch.where(volume > 0, (volume - inside.mean()) / inside.std(correction=0), 0)
    expected = obvious_medicalnet(weights, standardised, blocks)
    state = {f"module.{key}": tensor for key, tensor in (weights | {"conv_seg.0.weight": torch.ones(3)}).items()}
    file = saved(tmp_path, {"state_dict": state}, _use_new_zipfile_serialization=False)
    backbone = build_backbone(f"medicalnet-resnet{depth}", (2, 8, 8, 40), weights=file).eval()
    torch.testing.assert_close(backbone(volume.repeat(1, 2, 1, 1, 1)), expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(MedltError, match=r"(?s)does not fit.*MedicalNet"):
        build_backbone(f"resnet{depth}", (1, 8, 8, 40), weights=file)
    with pytest.raises(MedltError, match="takes 3D volumes"):
        build_backbone(f"medicalnet-resnet{depth}", (1, 32, 32))
