import shutil

import pytest

from medlt.errors import MedltError
from medlt.recipe.schema import Recipe
from medlt.recipe.values import flatten_values, merge_values
from medlt.run.folder import Run


def test_later_layers_win_and_dotted_names_reach_into_blocks():
    merged = merge_values({"image": {"size": 1, "crop": "fundus"}, "seed": 1}, {"image.size": 2})
    assert dict(flatten_values(merged)) == {"image.size": 2, "image.crop": "fundus", "seed": 1}


def test_names_and_paths_stay_out_of_recipe_yaml_and_still_come_back(tmp_path):
    run = Run(tmp_path / "secret")
    private = {"weights": "/secret/w.pt", "init": "/secret/run", "backbone": "/secret/net"}
    private |= {"split.hold_out": "name=secret", "data.second_table": "secret.csv"}
    recipe = Recipe.parse(merge_values(private, {"data.corrections": str(run.corrections_file)}), "test")
    run.write_recipe(recipe)
    assert "secret" not in run.recipe_file.read_text() and run.read_recipe() == recipe

    moved = Run(shutil.move(run.path, tmp_path / "moved"))
    assert moved.read_recipe().data.corrections == str(moved.corrections_file)
    (moved.path / "local.yaml").unlink()
    with pytest.raises(MedltError, match=r"needs local\.yaml beside it"):
        moved.read_recipe()
