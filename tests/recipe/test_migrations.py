from pathlib import Path

import pytest

from medlt.errors import MedltError
from medlt.recipe.card import Card
from medlt.recipe.migrations import upgrade
from medlt.run.folder import Run
from tests.support import resolved

RELEASED = Path(__file__).parents[1] / "stored_runs/version1/finished/recipe.yaml"


def from_text(folder, text, **options):
    (folder / "mine.yaml").write_text(text)
    return resolved(folder / "mine.yaml", **options)


def test_a_file_of_format_1_keeps_the_defaults_that_it_had(tmp_path):
    recipe = from_text(tmp_path, "format_version: 1\nmethod: ce")
    assert (recipe.backbone, recipe.epochs, recipe.batch_size, recipe.max_images_per_class) == (
        "resnet18",
        10,
        64,
        None,
    )
    assert (recipe.ifl_options.relative, recipe.ifl_options.weights) == (False, (0.001, 0.005))


def test_a_protocol_run_of_format_1_has_the_one_split_that_it_made(tmp_path):
    (tmp_path / "recipe.yaml").write_text("format_version: 1\nsplit: {protocol: glt, folds: 5}")
    assert Run(tmp_path).read_recipe().split.folds == 1


def test_a_file_with_no_version_changes_the_default_recipe(tmp_path):
    assert from_text(tmp_path, "method: ce") == resolved("quick", {"method": "ce", "name": "mine"})
    former = from_text(tmp_path, "extends: accurate\nimage: {crop: fundus}\nepochs: 12")
    assert (former.method, former.epochs, former.max_images_per_class) == ("balanced-softmax", 12, 1000)
    assert (former.backbone, former.patch_dropout, former.image.crop) == ("facebook/dinov2-small", 0.65, "fundus")
    assert from_text(tmp_path, "extends: null").backbone == "resnet18"
    with pytest.raises(MedltError, match="'extends' must be"):
        from_text(tmp_path, "extends: [quick]")


def test_a_copy_of_a_released_recipe_opens_and_names_what_is_lost(tmp_path, capsys):
    text = "backbone: test_vit\nviews_by_image: true\nimage: {size: 64, size_for_many: 32}\n"
    recipe = from_text(tmp_path, text + "unless_pretrained_transformer: {backbone: resnet18}")
    assert (recipe.backbone, recipe.image.size, recipe.epochs) == ("test_vit", 64, 10)
    warning = capsys.readouterr().err
    assert "size_for_many" in warning and "unless_pretrained" in warning and "views_by_image" not in warning


def test_a_stored_recipe_and_a_card_open_in_silence_where_nothing_is_lost(capsys):
    card = Card(name="own", classes=("a", "b"), recipe={"freeze_batch_norm": False, "augment": {"rotate": 9}})
    assert resolved("quick", card=card).augment.rotate == 9
    assert resolved(RELEASED).format_version == 2 and not capsys.readouterr().err


def test_steps_run_in_turn_from_the_stored_version(tmp_path):
    steps = {n: lambda values, n=n: values | {"done": [*values["done"], n]} for n in (1, 2, 3)}
    assert upgrade({"format_version": 2, "done": []}, steps, 4, "") == {"format_version": 4, "done": [2, 3]}
    with pytest.raises(MedltError, match=r"recipe format version 3.*Upgrade"):
        from_text(tmp_path, "format_version: 3")
