"""`medlt audit`: what may be wrong with a dataset's labels and pictures, before any training."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from medlt import console
from medlt.backbones.feed import Feed
from medlt.curation.flags import flag_all
from medlt.curation.tables import AUDIT_COLUMNS, Context, check_request, path_cell, write_table
from medlt.data.preparation import Prepared, examine
from medlt.data.sources.frames import Table, as_file, with_files
from medlt.data.sources.loading import load_card
from medlt.devices import choose_device, training_on
from medlt.errors import MedltError, listing
from medlt.planning.plan import make_plan
from medlt.planning.resolve import Request, resolve_recipe
from medlt.training.session import pretrained_features

_FOR_VOLUMES = {"backbone": "medicalnet-resnet10"}


def audit(
    dataset: Table,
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
    dataset = as_file(dataset)
    hardware, request = choose_device(device), Request("probe", with_files(settings), load_card(dataset))
    if resolve_recipe(request).data.corrections:
        raise MedltError("An audit reads the source labels: leave out data.corrections. The review shows its verdicts.")
    recipe, listed, request, facts = make_plan(request, dataset, data)
    check_request(top, out, AUDIT_COLUMNS, [listed.root])
    if facts.volumes:
        recipe = resolve_recipe(replace(request, overrides={**_FOR_VOLUMES, **request.overrides}), facts)
    prepared = examine(listed, recipe.image, recipe.data)
    _say_what_is_left_out(prepared)
    if not (recipe.pretrained or recipe.weights):
        console.warn("The backbone has random weights, which tell images apart poorly.")

    recipe = recipe.model_copy(update={"image": prepared.image})
    with training_on(hardware):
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
