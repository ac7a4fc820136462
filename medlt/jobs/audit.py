"""`medlt audit`: what may be wrong with a dataset's labels and pictures, before any training."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from medlt import console
from medlt.backbones.feed import Feed
from medlt.curation.flags import flag_all
from medlt.curation.tables import AUDIT_COLUMNS, Context, check_request, path_cell, write_table
from medlt.data.preparation import Prepared, examine
from medlt.data.sources.loading import load_card, load_manifest
from medlt.devices import choose_device, reuse_freed_memory
from medlt.errors import MedltError, listing
from medlt.training.configuration import recipe_values, resolve_recipe
from medlt.training.session import pretrained_features

_FOR_VOLUMES = {"backbone": "medicalnet-resnet10"}


def audit(
    dataset: str | Path,
    *,
    data: str | Path | None = None,
    top: int = 100,
    out: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """`id, path, label, kind, score, suggested, related`: the `top` of each kind, likeliest first.

    `kind` is `label`, with the `suggested` one; `twin`, with the other image's id as `related`; or `off_topic`.
    `settings` changes the `probe` recipe, as in `{"image.size": 112}`. `out` also writes the table for `review`.
    """
    hardware, base, overrides = choose_device(device), recipe_values("probe", load_card(dataset)), settings or {}
    recipe = resolve_recipe(base, overrides)
    if recipe.data.corrections:
        raise MedltError("An audit reads the source labels: leave out data.corrections. The review shows its verdicts.")
    listed = load_manifest(dataset, Path(data) if data else None, recipe.data)
    check_request(top, out, AUDIT_COLUMNS, [listed.root])
    prepared = examine(listed, recipe.image, recipe.data)
    _say_what_is_left_out(prepared)
    if prepared.image.spatial_dims == 3:
        recipe = resolve_recipe(base, {**_FOR_VOLUMES, **overrides}, volumes=True)
    if not (recipe.pretrained or recipe.weights):
        console.warn("The backbone has random weights, which tell images apart poorly.")

    reuse_freed_memory(hardware)
    recipe = recipe.model_copy(update={"image": prepared.image})
    embeddings = pretrained_features(recipe, Feed(prepared.images, hardware))
    manifest = prepared.manifest
    images = manifest.rows.assign(path=[path_cell(source.paths) for source in manifest.rows["source"]])
    flags, nearest = flag_all(prepared, listed, embeddings, top)
    table = flags.merge(images[["id", "path", "label"]], on="id")[AUDIT_COLUMNS]
    if out is not None:
        context = Context(
            card=manifest.card,
            window=recipe.image.window,
            data_folders=[str(manifest.root)],
            images=images[["id", "path", "label", "group", *manifest.metadata]].to_dict("list"),
            nearest=nearest,
        )
        write_table(Path(out), table, context)
    return table


def _say_what_is_left_out(prepared: Prepared) -> None:
    for notice in prepared.manifest.notices:
        if notice.level == "error":
            console.warn(f"{notice.message} {notice.advice} {listing(notice.examples, 3)}".strip())
    if not prepared.manifest.has_groups:
        console.warn("No patient ids were found. One patient's images can vouch for each other, and pass for twins.")
    if (groups := prepared.manifest.rows["group"].nunique()) < 2:
        raise MedltError(f"An audit compares images: expected readable ones of at least 2 groups, found {groups}.")
