"""Reading and scoring the images that a user names, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from medlt.data.images.cases import picture_names
from medlt.data.images.inputs import Parts, ReadImage, image_name, read_batches
from medlt.data.images.path_tables import ListedImages
from medlt.data.verdicts import STACKED
from medlt.errors import MedltError
from medlt.model.scorer import Flips, Scorer, Scores
from medlt.recipe.image_settings import MAX_CASE_SIZE

_Reads = tuple[ReadImage, ...]  # one image, for each of the scorer's inputs


class Scored(NamedTuple):
    """Some rows. `scores` and `pixels` are of those with no error, and `pixels` has a batch for each input."""

    facts: list[dict[str, str]]  # each row's `path` and `error`, and a case's `id` and `key_image`
    scores: Scores | None
    pixels: Callable[[], list[Tensor]] = list


def scored(inputs: ListedImages, scorer: Scorer, flips: Flips = ()) -> Iterator[Scored]:
    if scorer.pooling:
        yield from (_case(inputs, row, scorer, flips) for row in range(len(inputs.images)))
        return
    for batch in _read(inputs.images, scorer):
        facts = [{"path": reads[0].path, "error": _error(reads)} for reads in batch]
        pixels = _pixels([reads for reads in batch if not _error(reads)])
        yield Scored(facts, scorer.score(pixels, flips) if pixels else None, pixels.copy)


def _case(inputs: ListedImages, row: int, scorer: Scorer, flips: Flips) -> Scored:
    """A case with an image that cannot be read gets no answer, since that image might have decided it."""
    parts, image = inputs.images[row], scorer.inputs[0]
    files, views = ([(part,) for part in parts], inputs.views[row]) if inputs.views else ([parts], ("",))
    names = [image_name(own, row) for own in files]
    facts = {"path": STACKED.join(names), "error": ""} | ({"id": inputs.ids[row]} if inputs.views else {})

    def batches() -> Iterator[list[Tensor]]:
        for batch in _read(files, scorer):
            if error := max(map(_error, batch)):
                raise MedltError(error)
            yield _pixels(batch)

    try:
        if len(pictures := picture_names(names, image.slices)) > MAX_CASE_SIZE:
            raise MedltError(f"The case has {len(pictures):,} images or slices, and the limit is {MAX_CASE_SIZE:,}.")
        scores = scorer.score_batches(batches(), flips, [views])
    except MedltError as error:
        return Scored([facts | {"error": str(error)}], None)
    key = int(scores.weights[0].argmax())

    def key_picture() -> list[Tensor]:
        file, index = divmod(key, max(image.slices, 1))
        return [own[:, :, index] if image.slices else own for own in _pixels(next(_read([files[file]], scorer)))]

    return Scored([facts | {"key_image": pictures[key]}], scores, key_picture)


def _read(images: Sequence[Parts], scorer: Scorer) -> Iterator[list[_Reads]]:
    for batches in zip(*(read_batches(images, own, scorer.batch_size) for own in scorer.inputs), strict=True):
        yield list(zip(*batches, strict=True))


def _error(reads: _Reads) -> str:
    return max(read.error for read in reads)


def _pixels(batch: list[_Reads]) -> list[Tensor]:
    return [torch.from_numpy(np.array([read.pixels for read in own])) for own in zip(*batch, strict=True)]
