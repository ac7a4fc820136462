import pytest
import torch

from medlt.backbones.cut import Cut
from medlt.backbones.factory import build_backbone
from medlt.errors import MedltError
from medlt.methods.registry import build_method
from medlt.recipe.schema import Recipe
from medlt.training.optimisation import build_optimizers

CPU = torch.device("cpu")


def make(backbone="test_vit", **settings):
    recipe = Recipe(**{"method": "ce"} | settings)
    return build_method(recipe, build_backbone(backbone, (3, 64, 64)), torch.tensor([5, 3, 2])), recipe


def test_only_the_last_blocks_train_each_at_its_own_rate():
    method, recipe = make(trainable_blocks=2, backbone_rate=0.2, layer_decay=0.5)
    names = {parameter: name for name, parameter in method.named_parameters()}
    shares = {
        (names[parameter].removeprefix("backbone.network.").replace("blocks.", "").split(".")[0], group["share"])
        for group in build_optimizers(method, recipe)[0].param_groups
        for parameter in group["params"]
    }
    assert shares == {("4", 0.1), ("5", 0.2), ("norm", 0.2), ("classifier", 1.0)}


def test_patch_dropout_keeps_the_class_token_and_a_fresh_share_of_patches_in_training_only():
    method, _ = make(trainable_blocks=2, patch_dropout=0.75)
    blocks, seen = method.backbone.network.blocks, []
    blocks[3].register_forward_hook(lambda _block, _inputs, output: seen.append(output))
    blocks[4].norm1.register_forward_pre_hook(lambda _norm, inputs: seen.append(inputs[0]))
    images = torch.rand(6, 3, 64, 64)
    method.backbone.train()(images)
    method.backbone.eval()(images)
    offered, kept, offered_in_evaluation, kept_in_evaluation = seen
    places = (kept[:, :, None] == offered[:, None]).all(3).nonzero()[:, 2].view(6, 1 + 16 // 4)
    assert (places[:, 0] == 0).all() and all(len(set(row)) == 5 for row in places.tolist())
    assert len(places.sort().values.unique(dim=0)) > 1
    assert kept_in_evaluation.equal(offered_in_evaluation)


@pytest.mark.parametrize("method", ["ce", "ride"])
@pytest.mark.parametrize("name", ["test_vit", "test_resnet", "test_convnext", "test_efficientnet"])
def test_the_two_halves_of_a_cut_backbone_give_its_features(name, method):
    backbone, images = make(name, method=method, trainable_blocks=2)[0].backbone.eval(), torch.rand(3, 3, 64, 64)
    cut = Cut(backbone, 2, CPU)
    hidden = cut.front(images, None)
    with backbone.entered_at(cut.rest):
        from_hidden = backbone(hidden)
    torch.testing.assert_close(from_hidden, backbone(images))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trainable_blocks": 7}, "has 6 blocks"),
        ({"trainable_blocks": 1, "method": "ride"}, "at least 2"),
        ({"backbone": "test_resnet", "patch_dropout": 0.5}, "needs a vision transformer"),
    ],
)
def test_what_a_backbone_cannot_do_is_refused(settings, message):
    with pytest.raises(MedltError, match=message):
        make(**settings)


@pytest.mark.parametrize(("least", "kept"), [(1, 4), (9, 9), (38, 16)])
def test_patch_dropout_leaves_a_least_number_of_patches(least, kept):
    backbone, seen = make(patch_dropout=0.75, min_patches=least)[0].backbone, []
    backbone.network.blocks[0].norm1.register_forward_pre_hook(lambda _norm, inputs: seen.append(inputs[0].shape[1]))
    backbone.train()(torch.rand(2, 3, 64, 64))
    assert seen == [1 + kept]
