import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from timm.layers import Attention
from torch.nn.modules.module import register_module_forward_pre_hook

import medlt
from medlt.backbones.cut import Cut
from medlt.backbones.factory import build_backbone
from medlt.run.folder import Run
from medlt.training.cached_views import CachedViews
from tests.support import slow, train_tiny
from tests.training.test_every_method import LEARNS, assert_learned_and_reloads
from tests.training.test_resume import predictions, stop_after


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    """Settings for a tiny transformer whose random weights stand in for pretrained ones."""
    torch.manual_seed(0)
    weights = tmp_path_factory.mktemp("weights") / "vit.safetensors"
    save_file(build_backbone("test_vit", (3, 32, 32)).network.state_dict(), weights)
    blocks = {"trainable_blocks": 2, "cached_views": 2, "patch_dropout": 0.25, "backbone_rate": 0.2}
    blocks |= {
        "probe": "none",
        "adapter_rank": 0,
        "min_patches": 1,
        "validate_every": 1,
        "learning_rate": 0.005,
    }
    return LEARNS | blocks | {"backbone": "test_vit", "weights": str(weights), "max_images_per_class": 21}


@pytest.fixture
def front_images(monkeypatch, tmp_path):
    """How many images each pass through the frozen blocks held, with an empty cache."""
    monkeypatch.setenv("MEDLT_CACHE", str(tmp_path / "cache"))
    front, counts = Cut.front, []
    monkeypatch.setattr(
        Cut, "front", lambda cut, images, precision: counts.append(len(images)) or front(cut, images, precision)
    )
    return counts


@pytest.mark.parametrize(
    ("method", "ifl"),
    [("bpaco", True), ("bbn", False), *slow(("crt", False), ("ride", True), ("mixup", True))],
)
def test_predicts_from_pixels_as_it_scored_from_the_cache(class_folder, tmp_path, frozen, method, ifl):
    run = train_tiny(class_folder, tmp_path / "run", frozen, method=method, ifl=ifl)
    assert_learned_and_reloads(run, class_folder)
    start, end = load_file(frozen["weights"]), load_file(run / "model.safetensors")
    for key, changes in {"pos_embed": False, "blocks.3.mlp.fc1.weight": False, "blocks.4.mlp.fc1.weight": True}.items():
        assert end[f"member1.backbone.network.{key}"].equal(start[key]) != changes


def test_ifl_scores_on_the_patches_that_training_sees_and_validation_on_all(class_folder, tmp_path, frozen):
    seen = set()

    def note(module, inputs):
        if isinstance(module, Attention) and not module.training and len(inputs[0]) in (10, 21, 73):
            seen.add(tuple(inputs[0].shape[:2]))

    with register_module_forward_pre_hook(note):
        train_tiny(class_folder, tmp_path / "run", frozen | {"epochs": 2, "batch_size": 73}, method="ce", ifl=True)
    # 73 training, 10 validation and 21 test images, each a class token and four patches.
    assert (73, 4) in seen
    assert {(images, tokens) for images, tokens in seen if images in (10, 21)} == {(10, 5), (21, 5)}


@pytest.fixture
def computed(class_folder, tmp_path, frozen, front_images):
    """Train on a copy of the pictures, and count the views and images that went through the frozen blocks."""
    data, runs = shutil.copytree(class_folder, tmp_path / "data"), iter("abcdef")

    def train(settings=None, **flags):
        front_images.clear()
        run = train_tiny(data, tmp_path / next(runs), frozen | {"epochs": 1} | (settings or {}), **flags)
        return sum(front_images) - 2 * len(Run(run).read_info().models)  # training and scoring each check the cut

    return train


def test_methods_and_seeds_share_the_cache_but_other_pixels_and_settings_do_not(tmp_path, computed):
    settings, views = {"max_images_per_class": None}, 2 * 73
    assert computed(settings, method="ce") == views + 10 + 21
    assert computed(settings, method="bpaco", seed=1) == 0
    assert computed(settings | {"augment.colour": 0.3}) == views
    assert computed(settings, method="randaug") == views
    changed = Run(tmp_path / "a").read_split().query("split == 'val'")["id"].iloc[0]
    Image.new("RGB", (32, 32)).save(next(tmp_path.glob(f"data/*/{changed.split('/')[-1].removesuffix('.png')}.png")))
    assert computed(settings) == 1


def test_an_image_that_is_never_drawn_is_never_computed(computed):
    # An epoch meets half of the 42 common images, which therefore keep one view.
    assert computed() == 21 + 2 * 21 + 2 * 10 + 10 + 21


def test_folds_a_changed_label_and_an_added_image_reuse_the_rest(tmp_path, computed):
    settings = {"max_images_per_class": None}
    assert computed(settings, folds=4) == 104 * (2 + 1)  # each image's two views, and its plain one
    (tmp_path / "data/common/common-3.png").rename(tmp_path / "data/rare/common-3.png")
    assert computed(settings, folds=3) == 0
    Image.new("RGB", (32, 32), "grey").save(tmp_path / "data/rare/new.png")
    assert computed(settings, folds=4) == 2 + 1


def test_damaged_views_are_computed_again(tmp_path, computed):
    computed()
    for number, file in enumerate(sorted(tmp_path.glob("cache/features/*/*"))[::7]):
        content = file.read_bytes()
        file.write_bytes([content[:100], content[:50] + bytes(50) + content[100:], content + b"more"][number % 3])
    assert computed() > 0
    before, after = (Run(tmp_path / name).read_predictions().filter(regex="^p_") for name in "ab")
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_weights_that_differ_only_in_batch_statistics_share_no_cache(class_folder, tmp_path, front_images):
    weights = build_backbone("test_resnet", (3, 32, 32)).network.state_dict()
    settings = {"weights": str(tmp_path / "w.safetensors"), "trainable_blocks": 1, "cached_views": 1, "epochs": 1}
    settings |= {"probe": "none"}
    for name in "ab":
        weights["bn1.running_mean"] += 1
        save_file(weights, settings["weights"])
        front_images.clear()
        train_tiny(class_folder, tmp_path / name, settings, method="ce")
        assert sum(front_images) - 2 == 104


def test_an_images_two_views_are_its_own_and_differ(class_folder, tmp_path, frozen, monkeypatch):
    views, seen = CachedViews.views, {}

    def watched(inputs, positions):
        batch = views(inputs, positions)
        for position, pair in zip(positions.tolist(), batch.unflatten(0, (2, -1)).transpose(0, 1), strict=True):
            assert not pair[0].equal(pair[1])
            seen.setdefault(position, set()).update(view.numpy().tobytes() for view in pair)
        return batch

    monkeypatch.setattr(CachedViews, "views", watched)
    train_tiny(class_folder, tmp_path / "run", frozen | {"max_images_per_class": None, "epochs": 3})
    assert {len(own) for own in seen.values()} == {2}
    assert len(set.union(*seen.values())) == 2 * 73


def test_resumes_exactly_even_when_the_cache_is_gone(class_folder, tmp_path, frozen, front_images, monkeypatch):
    whole = train_tiny(class_folder, tmp_path / "whole", frozen, ifl=True)
    stop_after(monkeypatch, 4)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(class_folder, tmp_path / "run", frozen, ifl=True)
    shutil.rmtree(tmp_path / "cache")
    assert predictions(medlt.train(class_folder, out=tmp_path / "run", device="cpu", resume=True)) == predictions(whole)


def test_too_small_a_disk_is_named_before_any_work(class_folder, tmp_path, frozen, front_images, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(CachedViews, "prepare", with_disk(usage, CachedViews.prepare))
    with pytest.raises(medlt.MedltError, match=r"cached views need.*MEDLT_CACHE"):
        train_tiny(class_folder, tmp_path / "run", frozen)
    assert front_images == [1]


def with_disk(usage, function):
    def patched(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: usage)
            return function(*arguments)

    return patched
