"""Ranking an archive. Only a few numbers are kept for each image, so memory hardly grows with its size."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from medlt import console
from medlt.curation.archive import Embedder, Record
from medlt.curation.likeness import unit
from medlt.curation.tables import path_cell
from medlt.curation.twins import LIKELY, scored_pairs
from medlt.data.checks.grouping import joined_by_pairs
from medlt.errors import MedltError
from medlt.metrics.linking import linked_sets

PER_PATIENT = 2
_SEARCHED_FOR_TWINS = 1000  # at the top of the list

Images = Sequence[Sequence[str]]


def likeness_to(examples: Sequence[Record]) -> Callable[[Record], float]:
    """Half from the nearest example, so that each counts, and half from their mean, which holds what they share."""
    vectors = unit(np.stack([example["embedding"] for example in examples]))
    targets = (vectors + unit(vectors.mean(0))) / 2
    return lambda record: float((targets @ record["embedding"].astype(np.float32)).max())


def score_archive(embedder: Embedder, images: Images, score: Callable[[Record], float]) -> pd.DataFrame:
    """The `score`, `digest` and `patient` of each image that can be read, indexed by its place in `images`."""
    rows, errors = {}, []
    with console.progress("Searching", len(images)) as advance:
        for place, record in enumerate(embedder.each(images)):
            if isinstance(record, MedltError):
                errors.append(str(record))
            else:
                rows[place] = score(record), record["digest"].decode(), record["patient"].decode() or None
            advance(1)
    if not rows:
        raise MedltError(f"No image could be read. {errors[0]}")
    if errors:
        console.warn(f"{len(errors):,} of {len(images):,} images are left out. {' '.join(errors[:3])}")
    return pd.DataFrame(list(rows.values()), list(rows), ["score", "digest", "patient"])


def shortlist(
    embedder: Embedder, images: Images, scored: pd.DataFrame, seen: Collection[str], top: int
) -> pd.DataFrame:
    """The `path`, `score` and `group` of the best images whose digests are not `seen`, few from any one patient."""
    has_ids = scored["patient"].nunique() > 1  # a single PatientID for a whole archive is a placeholder
    patients = linked_sets([scored["patient"]]) if has_ids else np.arange(len(scored))
    is_new = ~scored["digest"].isin(seen)
    if not is_new.all():
        console.say(f"Left out as the run's own images, or as examples: {(~is_new).sum():,}.")
    rows = scored.assign(group=patients)[is_new].sort_values("score", ascending=False, kind="stable")
    if (copies := rows["digest"].duplicated()).any():
        console.say(f"Left out as exact copies of other images: {copies.sum():,}.")
    rows = rows[~copies]
    best = rows.groupby("group").head(PER_PATIENT)
    searched = best.head(min(_SEARCHED_FOR_TWINS, 3 * top))
    if len(searched) > 1:
        best.loc[searched.index, "group"] = _joined_by_twins(embedder, images, searched["group"])
    best = best.groupby("group").head(PER_PATIENT).head(top)
    if len(best) and (passed := (rows["score"] > best["score"].iloc[-1]).sum() - len(best) + 1) > 0:
        console.say(f"Passed over, since {PER_PATIENT} images of their patient or lesion rank higher: {passed:,}.")
    paths = [path_cell(str(Path(path).absolute()) for path in images[place]) for place in best.index]
    return pd.DataFrame({"path": paths, "score": best["score"].to_numpy(), "group": best["group"].to_numpy()})


def _joined_by_twins(embedder: Embedder, images: Images, groups: pd.Series) -> np.ndarray:
    """Groups that hold pictures of one lesion take the number of the first of them."""
    records = [embedder.one(images[place]) for place in groups.index]
    vectors, small = (np.stack([record[field] for record in records]) for field in ("embedding", "thumbnail"))
    pairs = scored_pairs(unit(vectors), groups.to_numpy(), small, len(records))
    sets = joined_by_pairs(groups.to_numpy(), pairs.loc[pairs["score"] >= LIKELY, ["first", "second"]].to_numpy())
    return groups.groupby(sets).transform("first").to_numpy()
