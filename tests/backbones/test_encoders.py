import json
import shutil
import sys
from unittest.mock import Mock

import pytest
import torch
import transformers
from safetensors.torch import load_file

import medlt
from medlt.backbones.factory import build_backbone, describe_backbone
from medlt.backbones.from_recipe import backbone_for
from tests.support import resolved, train_tiny
from tests.training.test_every_method import LEARNS, assert_learned_and_reloads

TRANSFORMER = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 64}
TRANSFORMER |= {"image_size": 48, "patch_size": 8}
CONFIGS = {
    "vit": TRANSFORMER,
    "dinov3_vit": TRANSFORMER | {"num_register_tokens": 4},
    "siglip_vision_model": TRANSFORMER,
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 16, 32], "depths": [1, 1, 1], "layer_type": "basic"},
}


def saved(folder, kind):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **CONFIGS[kind]))
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.2, 0.4, 0.6], "image_std": [0.5] * 3})
    )
    return model.eval()


def test_features_are_the_models_own_under_its_own_normalisation(tmp_path):
    model, images = saved(tmp_path, "vit"), torch.rand(2, 3, 48, 48)
    recipe = resolved("quick", {"backbone": str(tmp_path), "image.size": 48})
    tokens = model((images - torch.tensor([0.2, 0.4, 0.6])[:, None, None]) / 0.5).last_hidden_state
    features = backbone_for(recipe, load_weights=True).eval()(images)
    torch.testing.assert_close(features, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))


def test_an_empty_config_is_filled_in_for_a_backbone_that_cannot_be_built_without_one(tmp_path):
    saved(tmp_path, "siglip_vision_model")
    assert json.loads(describe_backbone(str(tmp_path), "{}").config)["pooling"] == "own"
    assert describe_backbone("beit_base_patch16_224", "{}").config == "{}"


def encoder(folder):
    return build_backbone(str(folder), (3, 48, 48), pretrained=True).eval()


def test_a_masked_autoencoder_sees_every_patch_and_leaves_logging_alone(tmp_path):
    saved(tmp_path, "vit")
    decoder = {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1, "decoder_num_attention_heads": 2}
    model = transformers.ViTMAEForPreTraining(transformers.ViTMAEConfig(**CONFIGS["vit"], **decoder)).eval()
    model.save_pretrained(tmp_path)
    logging, images = transformers.logging, torch.rand(2, 3, 48, 48)
    before = logging.get_verbosity(), logging.is_progress_bar_enabled()
    backbone = encoder(tmp_path)
    assert (logging.get_verbosity(), logging.is_progress_bar_enabled()) == before and before[0] == logging.WARNING
    model.vit.config.mask_ratio = 0.0
    tokens = model.vit(backbone.normalised(images)).last_hidden_state
    assert tokens.shape[1] == 37 and torch.equal(backbone(images), backbone(images))
    torch.testing.assert_close(backbone(images), torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("ViT", {"do_normalize": False}),
        ("ViT", {"do_rescale": False, "image_mean": [120, 110, 100], "image_std": 60}),
        ("ViT", {"do_rescale": False, "do_normalize": False}),
        ("ViT", {"rescale_factor": 1 / 128}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("MobileViT", {"do_center_crop": False}),
    ],
)
def test_the_model_gets_what_its_own_image_processor_would_give(tmp_path, kind, options):
    saved(tmp_path, "vit")
    processor = getattr(transformers, f"{kind}ImageProcessor")(do_resize=False, **options)
    processor.save_pretrained(tmp_path)
    images, backbone, given = torch.randint(256, (1, 3, 48, 48), dtype=torch.uint8), encoder(tmp_path), {}
    backbone.network.model.register_forward_pre_hook(lambda _, __, named: given.update(named), with_kwargs=True)
    backbone(images / 255)
    expected = processor(images[0], return_tensors="pt")["pixel_values"].float()
    torch.testing.assert_close(given["pixel_values"], expected, atol=1e-4, rtol=1e-4)


def test_a_bin_file_loads_and_layers_left_unused_or_unfilled_are_refused(tmp_path):
    saved(tmp_path, "vit")
    images, file, config = torch.rand(1, 3, 48, 48), tmp_path / "model.safetensors", tmp_path / "config.json"
    expected = encoder(tmp_path)(images)
    torch.save({key: tensor.clone() for key, tensor in load_file(file).items()}, tmp_path / "pytorch_model.bin")
    file.unlink()
    torch.testing.assert_close(encoder(tmp_path)(images), expected)
    for layers, fault in ((3, "no place for"), (5, "they lack")):
        config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": layers}))
        with pytest.raises(medlt.MedltError, match=fault):
            encoder(tmp_path)


@pytest.mark.parametrize(("kind", "method"), [("vit", "bpaco"), ("vit", "ride"), ("resnet", "ce")])
def test_a_run_loads_without_the_model_that_it_started_from(class_folder, tmp_path, kind, method):
    saved(tmp_path / "model", kind)
    settings = LEARNS | {"backbone": str(tmp_path / "model"), "pretrained": True, "mistakes_per_class": 1}
    settings |= {"trainable_blocks": 2, "cached_views": 2}
    run = train_tiny(class_folder, tmp_path / "run", settings, method=method)
    shutil.rmtree(tmp_path / "model")
    assert_learned_and_reloads(run, class_folder)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dinov3_vit", "siglip_vision_model"])
def test_rotary_positions_and_attention_pooling_train_with_adapters_and_export(class_folder, tmp_path, kind):
    saved(tmp_path / "model", kind)
    settings = LEARNS | {"backbone": str(tmp_path / "model"), "pretrained": True, "mistakes_per_class": 1}
    settings |= {"adapter_rank": 2, "patch_dropout": 0.5}
    run = train_tiny(class_folder, tmp_path / "run", settings, method="balanced-softmax")
    shutil.rmtree(tmp_path / "model")
    assert_learned_and_reloads(run, class_folder)
    medlt.export(run, out=tmp_path / "model.onnx")  # it refuses a graph that disagrees with torch


def test_no_code_is_fetched_whatever_a_config_asks_for(tmp_path, monkeypatch):
    saved(tmp_path, "vit")
    fetch, asks = Mock(), {"attn_implementation": "kernels-community/flash-attn2"}
    for name in ("kernelize", "lazy_import_flash_attention"):
        monkeypatch.setattr(transformers.modeling_utils, name, fetch, raising=False)
    file, stored = tmp_path / "config.json", json.loads(describe_backbone(str(tmp_path)).config)
    file.write_text(json.dumps(json.loads(file.read_text()) | asks))
    downloaded = encoder(tmp_path)
    build_backbone("lab/model", (3, 48, 48), config=json.dumps(stored | {"model": stored["model"] | asks}))
    assert not fetch.called and not downloaded.network.model.use_kernels


def test_an_unknown_model_and_a_missing_extra_are_named(class_folder, tmp_path, monkeypatch):
    with pytest.raises(medlt.MedltError, match="Cannot read the backbone 'nobody/nothing'"):
        train_tiny(class_folder, tmp_path / "run", backbone="nobody/nothing")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(medlt.MedltError, match=r"pip install.*transformers"):
        train_tiny(class_folder, tmp_path / "run", backbone="nobody/nothing")
