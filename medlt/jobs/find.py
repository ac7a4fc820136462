"""`medlt find`: the images of an unlabelled archive that most deserve a label."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeAlias, cast

import pandas as pd

from medlt import console
from medlt.curation.archive import Embedder, Record
from medlt.curation.search import Images, likeness_to, score_archive, shortlist
from medlt.curation.tables import FIND_COLUMNS, Context, check_request, write_table
from medlt.data.images.inputs import Inputs
from medlt.data.images.path_tables import list_images
from medlt.devices import choose_device
from medlt.errors import MedltError, listing, nearest
from medlt.recipe.card import Card
from medlt.recipe.image_settings import ImageSettings
from medlt.run.folder import Run

Place = str | os.PathLike[str]
Places: TypeAlias = Place | Iterable[Place | tuple[Place, ...]] | pd.DataFrame


def find(
    run: str | Path,
    paths: Places,
    *,
    class_: str | None = None,
    like: Places | None = None,
    top: int = 200,
    out: str | Path | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """The `top` images under `paths`, or in a table of paths, as `path, score`, likeliest first.

    With `class_`, the score is the run's probability of that class. With `like`, it is the likeness to those example
    images, at most 1. A tuple in either list holds one image's channels. `out` also writes the table for `review`.
    """
    opened = Run.open(run).deployed()
    if (info := opened.read_info()).kind != "training":
        raise MedltError(f"{opened.path} does not list the model's own images. Name the run that trained the model.")
    if info.pooling and info.pooling.joins_files:
        raise MedltError("'medlt find' scores one file at a time. Name a run that was trained on single images.")
    image = info.models[0].members[0].image
    if (class_ is None) == (like is None):
        raise MedltError("Expected either --class CODE or --like IMAGE, to say what to look for.")
    wanted = "" if class_ is None else _code_of(str(class_), info.card)
    inputs = _files(paths, image)
    folders = [folder.absolute() for folder in inputs.folders] + ([Path(info.data_folder)] if info.data_folder else [])
    check_request(top, out, FIND_COLUMNS, folders)
    if inputs.skipped:
        console.warn(f"Files in no image format that medlt reads are left out: {listing(inputs.skipped, 3)}.")

    embedder, images = Embedder(opened, None, choose_device(device)), cast(Images, inputs.images)
    for caveat in embedder.scorer.caveats:
        console.warn(f"The model is marked '{caveat}'.")
    examples = [] if like is None else [embedder.one(parts) for parts in cast(Images, _files(like, image).images)]
    score = likeness_to(examples) if examples else _probability_of(info.card.codes.index(wanted))
    seen = {*opened.read_image_digests()["digest"], *(example["digest"].decode() for example in examples)}
    best = shortlist(embedder, images, score_archive(embedder, images, score), seen, top)
    if best.empty:
        raise MedltError("Every image here is one that the run already has, or an example. Name an archive of others.")
    if out is not None:
        listed = {"id": best["path"].tolist(), "path": best["path"].tolist(), "label": [""] * len(best)}
        context = Context(
            card=info.card,
            window=image.window,
            data_folders=list(map(str, folders)),
            images=listed | {"group": [f"found {group}" for group in best["group"]]},
            run=str(opened.path.absolute()),
            wanted=wanted,
        )
        write_table(Path(out), best[FIND_COLUMNS], context)
    return best[FIND_COLUMNS]


def _files(paths: Places, image: ImageSettings) -> Inputs:
    inputs = list_images(paths, image)
    if not all(isinstance(part, str) for parts in inputs.images for part in parts):
        raise MedltError("Expected files or folders, found an image in memory. Save it first.")
    return inputs


def _code_of(name: str, card: Card) -> str:
    named = [own.code for own in card.classes if name.casefold() in (own.code.casefold(), own.name.casefold())]
    if name not in card.codes and len(named) != 1:
        raise MedltError(
            f"--class: the model knows no '{name}'. {nearest(name, card.codes)} "
            "For a disease that it never saw, give examples with --like."
        )
    return name if name in card.codes else named[0]


def _probability_of(column: int) -> Callable[[Record], float]:
    return lambda record: float(record["probabilities"][column])
