"""`medlt shortcuts`: a trace in the images that goes with a disease, though no column names it."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from medlt import console
from medlt.backbones.feed import Feed
from medlt.curation.shortcuts import describe, maps_of_examples
from medlt.curation.tables import SETS, SHORTCUT_COLUMNS, Context, check_request, path_cell, write_table
from medlt.data.preparation import prepare, resized
from medlt.devices import choose_device, training_on
from medlt.errors import MedltError
from medlt.methods.environments import LEAST_IMAGES, discover
from medlt.model.scorer import Scorer
from medlt.reviewing.sources import manifest_of
from medlt.run.contents import of_fold
from medlt.run.folder import Run
from medlt.training.session import pretrained_features


def shortcuts(
    run: str | Path, *, out: str | Path | None = None, data: str | Path | None = None, device: str = "auto"
) -> pd.DataFrame:
    """`id, path, label, environment, score` for each training and validation image; with folds, the first fold's.

    `environment` is `A` for the images that share what goes with one disease, and `B` for the rest. `score` is the log
    odds of `A`. `out` also writes the table for `review`. `data` is the dataset's folder, where it has moved.
    """
    opened, hardware = Run.open(run), choose_device(device)
    if (info := opened.read_info()).kind != "training":
        raise MedltError(f"{opened.path} does not list the model's own images. Name the run that trained the model.")
    recipe, fold = opened.read_recipe(), info.models[0].fold
    manifest = manifest_of(opened, Path(data) if data else None, recipe.data)
    check_request(1, out, SHORTCUT_COLUMNS, [manifest.root])
    scorer = Scorer(opened, fold, hardware)
    prepared = prepare(manifest, scorer.inputs[0], recipe.data)
    if prepared.fingerprint != info.data_fingerprint:
        raise MedltError(f"The images or labels in {manifest.root} are no longer those that {opened.path} trained on.")
    feeds = [Feed(resized(prepared, image), hardware) for image in scorer.inputs]
    rows = of_fold(opened.read_split(), fold).query("split != 'test'")
    rows = rows.set_axis(pd.Index(prepared.manifest.rows["id"]).get_indexer(rows["id"]))
    positions = torch.tensor(rows.index.to_numpy())
    if recipe.pretrained or recipe.weights:  # fine-tuning hides the exceptions, by learning each of them by heart
        with training_on(hardware):
            features = pretrained_features(recipe, feeds[0], positions)
    else:
        features = np.vstack([scorer.score_rows(feeds, own).embeddings for own in positions.split(scorer.batch_size)])
    if not (found := discover(features, info.task.truths(rows["label"]) == 1)):
        raise MedltError(
            f"Nothing divides the images. A search needs a class with {LEAST_IMAGES} training and validation images, "
            "and as many without it, which do not all look alike."
        )

    paths = [path_cell(source.paths) for source in prepared.manifest.rows["source"][rows.index]]
    table = rows.assign(path=paths, environment=np.where(found.has_trace, *SETS), score=found.scores.round(3))
    summary = describe(found, rows.join(prepared.traits), of_fold(opened.read_predictions(), fold), info)
    console.say(summary)
    if out is not None:
        shown = table[~np.array(prepared.burned_in)[rows.index]]
        context = Context(
            card=info.card,
            run=str(opened.path.absolute()),
            wanted=info.classes[found.target],
            summary=summary,
            maps=maps_of_examples(shown, found.target, scorer, feeds),
        )
        write_table(Path(out), table[SHORTCUT_COLUMNS], context)
    return table[SHORTCUT_COLUMNS].reset_index(drop=True)
