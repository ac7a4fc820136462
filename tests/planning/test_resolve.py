from operator import attrgetter

import pytest

import medlt
from medlt.data.sources.loading import load_card
from medlt.files import shipped
from medlt.planning.resolve import Request, resolve_recipe
from medlt.planning.rules import DataFacts
from medlt.recipe.card import Card
from tests.support import resolved


@pytest.mark.parametrize("path", sorted(shipped("recipes").glob("*.yaml")), ids=lambda path: path.stem)
def test_a_resolved_recipe_resolves_to_itself_and_decides_nothing_more(path):
    recipe, said = resolved(path.stem, card=load_card("isic2018"), images=9000), []
    assert recipe.name == path.stem
    assert resolve_recipe(Request(recipe), DataFacts(images=9000), said.append) == recipe and not said


@pytest.mark.parametrize("general", ["quick", "standard", "frozen"])
def test_a_card_adapts_general_recipes_but_not_a_published_one_and_flags_win(general):
    card = load_card("aptos2019")
    adapted, released = (resolved(name, {}, card) for name in (general, "bpaco-released"))
    assert (adapted.augment.flip, released.augment.flip, released.image.crop) == ("all", "horizontal", "fundus")
    assert resolved(general, {"augment.flip": "none"}, card).augment.flip == "none"
    assert resolved(general, {}, load_card("demo")).image.size == 32


@pytest.mark.parametrize("general", ["quick", "standard", "frozen"])
@pytest.mark.parametrize(("overrides", "volumes"), [({"pretrained": False}, False), ({"image.slices": 0}, True)])
def test_a_network_from_scratch_gets_no_setting_meant_for_a_pretrained_transformer(general, overrides, volumes):
    recipe = resolved(general, overrides, volumes=volumes)
    assert recipe.backbone.startswith("resnet")
    assert (recipe.patch_dropout, recipe.backbone_rate, recipe.layer_decay) == (0, 1, 1)


def test_another_method_does_not_inherit_the_recipes_method_options():
    assert resolved("bpaco-released", {"method": "focal"}).method_options == {"gamma": 2}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"settings": {"learning_rat": 1}}, "Did you mean 'learning_rate'"),
        ({"settings": {"image_size": 64}}, "Did you mean 'image.size'"),
        ({"settings": {"augmnt.hue": 0}}, "Did you mean 'augment.hue'"),
        ({"settings": {"queue_size": 64}}, "Did you mean 'method_options.queue_size'"),
        ({"settings": {"method_options.tempreature": 1}}, "Did you mean 'method_options.temperature'"),
        ({"settings": {"method_options.queue_fill": "lifo"}}, "'fifo' or 'balanced'"),
        ({"settings": {"learning_rate": float("nan")}}, "'learning_rate' cannot be nan"),
        ({"settings": {"epochs": True}}, "'epochs' cannot be True"),
        ({"settings": {"accumulate": 5}}, "multiple of 5"),
        ({"settings": {"trackers": ["tensorbord"]}}, "Did you mean 'tensorboard'"),
        ({"settings": {"ifl_options.weights": [1]}}, "ifl_options.weights"),
        ({"settings": {"split.attributes": "sex"}}, "add --protocol"),
        ({"epochs": 0}, "'epochs' cannot be 0"),
        ({"recipe": "probe", "method": "bpaco"}, "only the linear probe"),
        ({"recipe": "probe", "epochs": 3}, "name a --method"),
        ({"method": "probe", "ifl": True}, "trains no features"),
        ({"init": "absent"}, "absent is not a run"),
        ({"method": "bpacco"}, "Did you mean 'bpaco'"),
        ({"method": "json:loads"}, "subclass of medlt.Method"),
        ({"method": "bbn", "ifl": True}, "own sampler"),
        ({"ifl": True, "epochs": 1}, "warm-up"),
        ({"backbone": "resnet188"}, "Did you mean 'resnet18'"),
        ({"recipe": "quik"}, "Did you mean 'quick'"),
        ({"device": "gpu"}, "expected auto, cpu"),
        ({"device": "cuda:99"}, "GPU number 99"),
    ],
)
def test_a_mistake_is_refused_before_the_data_is_looked_for(tmp_path, arguments, message):
    with pytest.raises(medlt.MedltError, match=message):
        medlt.train("isic2018", data=tmp_path / "absent", out=tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("overrides", "volumes", "backbone", "adapted"),
    [
        ({}, False, "facebook/dinov2-small", True),
        ({"backbone": "resnet50"}, False, "resnet50", False),
        ({"pretrained": False}, False, "resnet18", False),
        ({}, True, "facebook/dinov2-small", True),
        ({"image.volume_size": 32}, True, "resnet18", False),
        ({"backbone": "densenet121"}, True, "densenet121", False),
    ],
)
def test_quick_adapts_only_a_pretrained_transformer(overrides, volumes, backbone, adapted):
    recipe = resolved("quick", overrides, volumes=volumes)
    assert (recipe.backbone, recipe.adapter_rank > 0) == (backbone, adapted)


def test_quick_still_takes_cached_views():
    assert resolved("quick", {"cached_views": 2}).trainable_blocks == 4


@pytest.mark.parametrize(
    ("card", "overrides", "few", "many"),
    [
        (None, {}, 224, 168),
        (None, {"image.size": 112}, 112, 112),
        (None, {"backbone": "vit_small_patch16_224"}, 224, 160),
        (Card(name="own", classes=("a", "b"), recipe={"image": {"size": 280}}), {}, 280, 280),
    ],
)
def test_a_large_dataset_gets_smaller_images_unless_a_size_is_named(card, overrides, few, many):
    assert [resolved("quick", overrides, card, images=count).image.size for count in (500, 8000)] == [few, many]


def test_no_edge_of_the_image_is_lost_to_a_partial_patch():
    assert resolved("quick", {"image.size": 160}).image.size == 154


@pytest.mark.parametrize(
    ("overrides", "card", "expected", "says"),
    [
        ({"epochs": 2}, None, {"min_steps": 0}, "min_steps=0"),
        ({"backbone": "resnet50", "epochs": 3, "min_steps": 9}, None, {"epochs": 3, "min_steps": 9}, "adapter_rank=0"),
        ({"pretrained": False}, None, {"probe": "none"}, "probe=none"),
        ({"score_test": False}, "octa500", {"split.keep_test": True}, "leave the test split out"),
        ({"score_test": False, "split.folds": 3}, None, {"split.keep_test": True}, "leave the test split out"),
        ({"split.protocol": "glt"}, "octa500", {"split.folds": 1}, "A protocol makes one split"),
        ({"split.hold_out": "eye=OD"}, "octa500", {"split.folds": 1}, "split.folds=1"),
    ],
)
def test_a_rule_says_what_it_decided_and_never_overrules_a_flag(overrides, card, expected, says):
    said = []
    recipe = resolve_recipe(Request("quick", overrides, card and load_card(card)), say=said.append)
    assert {name: attrgetter(name)(recipe) for name in expected} == expected and says in " ".join(said)


def test_a_flag_reopens_only_what_depends_on_it_in_a_stored_recipe():
    stored = resolved("quick")
    assert resolved(stored, {"epochs": 4, "backbone": stored.backbone}) == stored
    changed = resolved(stored, {"epochs": 9, "backbone": "resnet50"})
    assert (changed.min_steps, changed.adapter_rank, changed.image.size) == (0, 0, 224)
