"""Each family on a small random network of its real class, against its library's own forward pass."""

import copy
import json

import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils import parametrize
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from medlt.backbones.adapters import AdaptedLinear, add_adapters, merged_weights
from medlt.backbones.blocks import WithPatchDropout, drop_patches, freeze_all_but
from medlt.backbones.cut import Cut
from medlt.backbones.factory import build_backbone, describe_backbone
from medlt.backbones.family import known_families
from medlt.errors import MedltError

SIZE, PATCHES = 32, 16
SHAPE = (3, SIZE, SIZE)
SMALL_TIMM = {"embed_dim": 32, "depth": 3, "num_heads": 2, "patch_size": 8}
SMALL_TRANSFORMERS = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 64}
SMALL_TRANSFORMERS |= {"patch_size": 8, "image_size": SIZE}
OPTIONS = {
    "dinov3_vit": {"num_register_tokens": 4, "pos_embed_rescale": None},
    "beit": {"use_relative_position_bias": True, "drop_path_rate": 0.0},
}
# Each network's family, and how many tokens come before its patches. None stands for the library's own pooling.
NETWORKS = {
    "vit_tiny_patch16_224": ("ViT", 1),
    "deit3_small_patch16_224": ("ViT", 1),
    "vit_small_patch14_reg4_dinov2": ("DINOv2", 5),
    "vit_small_patch16_dinov3": ("DINOv3", 5),
    "vit_small_plus_patch16_dinov3_qkvb": ("DINOv3", 5),
    "eva02_tiny_patch14_224": ("EVA", None),
    "eva02_base_patch14_224": ("EVA", None),
    "vit_small_patch16_rope_mixed_224": ("EVA", None),
    "beit_base_patch16_224": ("BEiT", None),
    "vit_base_patch16_siglip_224": ("SigLIP", None),
    "vit": ("ViT", 1),
    "vit_mae": ("ViT", 1),
    "vit_msn": ("ViT", 1),
    "deit": ("ViT", 2),
    "ijepa": ("ViT", 0),
    "clip_vision_model": ("ViT", 1),
    "dinov2": ("DINOv2", 1),
    "dinov2_with_registers": ("DINOv2", 5),
    "dinov3_vit": ("DINOv3", 5),
    "beit": ("BEiT", None),
    "siglip_vision_model": ("SigLIP", None),
}
ROTARY = [name for name, (family, _) in NETWORKS.items() if family in ("DINOv3", "EVA")]


def randomised(network):
    """Fresh networks have zero biases and a LayerScale near zero, which would hide a fault in the blocks."""
    for parameter in network.parameters():
        parameter.data += torch.randn_like(parameter) * (0.3 if parameter.ndim == 1 else 0.1)
    return network.eval()


def save_processor(folder, **entries):
    entries = {"image_mean": [0.2, 0.4, 0.6], "image_std": [0.5] * 3} | entries
    (folder / "preprocessor_config.json").write_text(json.dumps(entries))


class Pair:
    """A library's network, and medlt's backbone with its weights."""

    def __init__(self, name, folder):
        self.prefix_tokens = NETWORKS[name][1]
        if timm.is_model(name):
            self.library = randomised(timm.create_model(name, num_classes=0, img_size=SIZE, **SMALL_TIMM))
            save_file(self.library.state_dict(), folder / "w.safetensors")
            self.facts, weights = describe_backbone(name), str(folder / "w.safetensors")
            config = json.dumps(json.loads(self.facts.config or "{}") | {"options": SMALL_TIMM})
            normalisation = [self.library.pretrained_cfg[key] for key in ("mean", "std")]
        else:
            options = SMALL_TRANSFORMERS | OPTIONS.get(name, {}) | ({"mask_ratio": 0.0} if name == "vit_mae" else {})
            architecture = transformers.AutoConfig.for_model(name, **options)
            self.library = randomised(transformers.AutoModel.from_config(architecture))
            self.library.save_pretrained(folder)
            save_processor(folder)
            name, normalisation = str(folder), [[0.2, 0.4, 0.6], [0.5] * 3]
            self.facts, weights = describe_backbone(name), None
            config = self.facts.config
        self.mean, self.std = torch.tensor(normalisation)[..., None, None]
        self.backbone = build_backbone(name, SHAPE, True, weights, config).eval()

    def expected(self, images):
        images = (images - self.mean) / self.std
        if isinstance(self.library, transformers.PreTrainedModel):
            outputs = self.library(images)
            tokens, pooled = outputs.last_hidden_state, outputs.get("pooler_output")
        else:
            tokens, pooled = self.library.forward_features(images), self.library(images)
        if self.prefix_tokens is None:
            return pooled
        mean = tokens[:, self.prefix_tokens :].mean(1)
        return torch.cat([tokens[:, 0], mean], 1) if self.prefix_tokens else mean


class PlainLora(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.down, self.up = (nn.Parameter(factor.detach().clone()) for factor in (layer.down, layer.up))

    def forward(self, weight):
        return weight + self.up @ self.down


def assert_close(found, expected):
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=1e-3)


def test_every_family_of_transformers_is_tested():
    assert {family.name for family in known_families() if family.positions} == {name for name, _ in NETWORKS.values()}


@pytest.mark.parametrize("name", NETWORKS)
def test_features_and_adapters_are_those_of_the_library_with_a_plain_lora(name, tmp_path):
    pair, images = Pair(name, tmp_path), torch.rand(2, *SHAPE)
    backbone, facts, plain = pair.backbone, pair.facts, copy.deepcopy(pair.backbone)
    assert (facts.family, facts.takes_adapters, len(backbone.stages)) == (NETWORKS[name][0], True, 3)
    assert_close(backbone(images), pair.expected(images))
    add_adapters(backbone, 2)
    assert_close(backbone.train()(images), pair.expected(images))

    network = getattr(backbone.network, "model", backbone.network)
    adapted = {path: layer for path, layer in network.named_modules() if isinstance(layer, AdaptedLinear)}
    assert len(adapted) >= 4 * 3
    learning = {path.rpartition(".")[2] for path, p in network.named_parameters() if p.requires_grad and p.ndim > 1}
    assert learning == {"down", "up"}
    ours, theirs = [], []
    for path, layer in adapted.items():
        nn.init.normal_(layer.up, std=0.2)
        parametrize.register_parametrization(pair.library.get_submodule(path), "weight", lora := PlainLora(layer))
        ours += [layer.down, layer.up, layer.bias]
        theirs += [lora.down, lora.up, pair.library.get_submodule(path).bias]
    found, expected, direction = backbone(images), pair.expected(images), torch.randn(2, backbone.width)
    assert_close(found, expected)
    assert_close(
        torch.autograd.grad(found, [parameter for parameter in ours if parameter is not None], direction),
        torch.autograd.grad(expected, [parameter for parameter in theirs if parameter is not None], direction),
    )
    plain.load_state_dict(merged_weights(backbone))
    assert_close(plain(images), expected)


@pytest.mark.parametrize("name", NETWORKS)
def test_each_family_can_be_cut_and_drops_patches_if_it_says_so(name, tmp_path):
    pair, images = Pair(name, tmp_path), torch.rand(2, *SHAPE)
    backbone = pair.backbone
    freeze_all_but(backbone, 2)
    cut = Cut(backbone, 2, torch.device("cpu"))
    hidden = cut.front(images, None)
    with backbone.entered_at(cut.rest):
        assert_close(backbone(hidden), pair.expected(images))
    if not pair.facts.takes_patch_dropout:
        with pytest.raises(MedltError, match="patch_dropout=0"):
            drop_patches(backbone, 2, 0.5)
        return
    drop_patches(backbone, 2, 0.5)
    dropping = WithPatchDropout(backbone.eval(), 2)
    torch.manual_seed(1)
    from_images = dropping(images)
    torch.manual_seed(1)
    with backbone.entered_at(cut.rest):
        if name != "vit_mae":  # it draws random numbers of its own
            assert_close(dropping(hidden), from_images)
    assert not from_images.allclose(pair.expected(images), atol=1e-2)
    assert_close(backbone(images), pair.expected(images))


class NothingFromTheHost(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert not any(torch.is_tensor(value) and value.is_cpu and value.ndim for value in tree_leaves(args)), function
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("name", [name for name in NETWORKS if name != "beit"])  # it indexes on the host
def test_a_training_pass_stays_on_the_device_as_a_cuda_graph_needs(name, tmp_path):
    """A tensor on the meta device has no values, so waiting for one fails."""
    pair = Pair(name, tmp_path)
    drop_patches(pair.backbone, None, 0.5 * pair.facts.takes_patch_dropout)
    add_adapters(pair.backbone, 2)
    backbone = pair.backbone.to("meta").train()
    with NothingFromTheHost():
        backbone(torch.empty(2, *SHAPE, device="meta")).sum().backward()


@pytest.mark.parametrize("name", ROTARY)
def test_kept_patches_keep_their_rotary_positions(name, tmp_path):
    """Dropping patches must equal hiding them from the attention of the library's own blocks."""
    pair, images, seen = Pair(name, tmp_path), torch.rand(3, *SHAPE), []
    backbone, prefix = pair.backbone, pair.backbone.prefix_tokens
    drop_patches(backbone, None, 0.5)
    first, last = (backbone.network.get_submodule(backbone.stages[index]) for index in (0, -1))
    first.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]), prepend=True)
    first.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    last.register_forward_hook(lambda _, __, output: seen.append(output))
    backbone.train()(images)
    offered, kept, found = seen
    places = (kept[:, :, None] == offered[:, None]).all(3).nonzero()[:, 2].view(3, prefix + PATCHES // 2)
    mask = torch.full(offered.shape[:2], -torch.inf).scatter(1, places, 0)[:, None, None]

    keyword = "attn_mask" if timm.is_model(name) else "attention_mask"
    for stage in backbone.stages:
        block = pair.library.get_submodule(stage.removeprefix("model."))
        block.register_forward_pre_hook(lambda _, inputs, named: (inputs, named | {keyword: mask}), with_kwargs=True)
    block.register_forward_hook(lambda _, __, output: seen.append(output))
    pair.expected(images)
    assert_close(found, seen[-1].take_along_dim(places[..., None], 1))


@pytest.mark.parametrize("name", ["vit_small_patch16_dinov3", "dinov3_vit"])
def test_branches_that_share_out_a_batch_get_their_own_images_positions(name, tmp_path):
    whole, images = Pair(name, tmp_path).backbone, torch.rand(4, *SHAPE)
    branched, features = copy.deepcopy(whole), []
    branched.branch(2, split_training_batch=True)
    for backbone in (whole, branched):
        drop_patches(backbone, None, 0.5)
        torch.manual_seed(1)
        features.append(backbone.train()(images))
    assert_close(torch.cat(features[1].chunk(2, dim=1)), features[0])


def test_a_config_without_a_pooling_builds_what_it_always_did(tmp_path):
    images = torch.rand(2, *SHAPE)
    config = json.dumps({"options": SMALL_TIMM})
    assert describe_backbone("vit_small_patch16_dinov3", config).config == config
    backbone = build_backbone("vit_small_patch16_dinov3", SHAPE, config=config).eval()
    assert_close(backbone(images), backbone.network.forward_features(backbone.normalised(images))[:, 5:].mean(1))

    pair = Pair("siglip_vision_model", tmp_path)
    config = json.dumps({key: json.loads(pair.facts.config)[key] for key in ("model", "mean", "std")})
    backbone = build_backbone("gone/folder", SHAPE, config=config).eval()
    backbone.load_state_dict(pair.backbone.state_dict())
    assert_close(backbone(images), pair.library(backbone.normalised(images)).last_hidden_state.mean(1))


def test_registers_are_not_taken_for_patches_when_all_tokens_make_a_square(tmp_path):
    config = json.loads(Pair("dinov3_vit", tmp_path).facts.config)
    assert build_backbone("gone/folder", (3, 16, 16), config=json.dumps(config)).prefix_tokens == 5
    del config["size"]  # as 0.1.0 stored it, whose models averaged all nine tokens
    assert build_backbone("gone/folder", (3, 16, 16), config=json.dumps(config)).prefix_tokens == 0


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("facebook/dinov2-small", (14, True, True, None, "DINOv2")),
        ("timm/vit_base_patch16_dinov3.lvd1689m", (16, True, True, None, "DINOv3")),
        ("eva02_base_patch14_448", (14, True, True, 448, "EVA")),
        ("beitv2_base_patch16_224", (16, True, False, None, "BEiT")),
        ("vit_so400m_patch14_siglip_384", (14, True, True, 378, "SigLIP")),
        ("hf-hub:paige-ai/Virchow2", (14, True, True, None, "ViT")),
        ("MahmoodLab/uni", (16, True, True, None, "ViT")),
        ("convnext_tiny", (None, False, False, None, "convolutional")),
        ("medicalnet-resnet18", (None, False, False, None, "convolutional")),
        ("swin_base_patch4_window12_384", (None, False, False, 384, None)),
    ],
)
def test_what_a_recipe_is_told(name, expected):
    assert describe_backbone(name)[1:] == expected


@pytest.mark.parametrize(("crop", "size"), [(518, 518), (224, None)])
def test_rad_dino_runs_at_its_own_size_and_dinov2_at_the_recipes(tmp_path, crop, size):
    """Both have a table of positions for 518 px. Only their image processors differ."""
    transformers.Dinov2Config(image_size=518, patch_size=14).save_pretrained(tmp_path)
    transformers.BitImageProcessor(size={"shortest_edge": crop + 32}, crop_size=crop).save_pretrained(tmp_path)
    facts = describe_backbone(str(tmp_path))
    assert facts.native_size == size and tmp_path.name not in facts.config


def test_medsiglip_is_the_image_tower_at_its_own_size_with_its_attention_pooling(tmp_path):
    text = {key: SMALL_TRANSFORMERS[key] for key in list(SMALL_TRANSFORMERS)[:4]} | {"vocab_size": 8}
    vision = SMALL_TRANSFORMERS | {"image_size": 448, "patch_size": 56}
    model = randomised(transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=vision)))
    model.save_pretrained(tmp_path)
    processor = transformers.SiglipImageProcessor(size={"height": 448, "width": 448})
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": processor.to_dict()}))
    facts, image = describe_backbone(str(tmp_path)), torch.randint(256, (3, 448, 448), dtype=torch.uint8)
    assert facts.native_size == 448
    backbone = build_backbone(str(tmp_path), image.shape, pretrained=True, config=facts.config).eval()
    assert_close(backbone(image[None] / 255), model.vision_model(**processor(image, return_tensors="pt")).pooler_output)
