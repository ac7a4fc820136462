import json
import shutil
import sys

import pytest
import torch
import transformers

import medlt
from medlt.models.factory import backbone_for
from medlt.training.configuration import recipe_values, resolve_recipe
from tests.support import train_tiny
from tests.training.test_every_method import LEARNS, assert_learned_and_reloads

CONFIGS = {
    "vit": {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 64}
    | {"image_size": 48, "patch_size": 8},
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
    recipe = resolve_recipe(recipe_values("quick", None), {"backbone": str(tmp_path), "image.size": 48})
    tokens = model((images - torch.tensor([0.2, 0.4, 0.6])[:, None, None]) / 0.5).last_hidden_state
    features = backbone_for(recipe, load_weights=True).eval()(images)
    torch.testing.assert_close(features, torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))


@pytest.mark.parametrize(("kind", "method"), [("vit", "bpaco"), ("vit", "ride"), ("resnet", "ce")])
def test_a_run_loads_without_the_model_that_it_started_from(class_folder, tmp_path, kind, method):
    saved(tmp_path / "model", kind)
    settings = LEARNS | {"backbone": str(tmp_path / "model"), "pretrained": True, "mistakes_per_class": 1}
    settings |= {"trainable_blocks": 2, "cached_views": 2}
    run = train_tiny(class_folder, tmp_path / "run", settings, method=method)
    shutil.rmtree(tmp_path / "model")
    assert_learned_and_reloads(run, class_folder)


def test_an_unknown_model_and_a_missing_extra_are_named(class_folder, tmp_path, monkeypatch):
    with pytest.raises(medlt.MedltError, match="Cannot read the backbone 'nobody/nothing'"):
        train_tiny(class_folder, tmp_path / "run", backbone="nobody/nothing")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(medlt.MedltError, match=r"pip install.*transformers"):
        train_tiny(class_folder, tmp_path / "run", backbone="nobody/nothing")
