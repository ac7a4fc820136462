"""Splits of a table whose image files are empty, since no pixel is read."""

from dataclasses import replace

import pandas as pd

from medlt.data.sources.loading import load_manifest
from medlt.data.splits.choosing import choose_split
from medlt.recipe.schema import Recipe


def table_of(folder, count=60, **columns):
    """Two images a patient. Each column is a function of the image's number."""
    usual = {"image": lambda n: f"f{n:02}.png", "label": lambda n: "ab"[n // 2 % 2], "patient": lambda n: f"p{n // 2}"}
    table = pd.DataFrame({name: map(cell, range(count)) for name, cell in (usual | columns).items()})
    folder.mkdir(exist_ok=True)
    for name in table["image"]:
        (folder / name).touch()
    table.to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


def split_of(dataset, data=None, **split):
    """The split by id, and the manifest. An image's pixels stand for the last three characters of its id."""
    recipe = Recipe.model_validate({"data": data or {}, "split": split})
    manifest = load_manifest(dataset, None, recipe.data)
    manifest = replace(manifest, rows=manifest.rows.assign(digest=manifest.rows["id"].str[-3:]))
    rows, manifest = choose_split(manifest, recipe, features=None)
    return rows.set_index("id"), manifest


def ids_in(split, part):
    return split.index[split["split"] == part].tolist()
