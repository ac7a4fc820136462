"""The three kinds of flag that an audit raises, as rows of its table."""

import numpy as np
import pandas as pd

from medlt import console
from medlt.curation.alignment import thumbnails
from medlt.curation.labels import doubt_labels
from medlt.curation.likeness import NEAREST, nearest_in_other_groups, standardised, strangeness
from medlt.curation.twins import LEAST_PAIRS, LIKELY, scored_pairs
from medlt.data.checks.grouping import joined_by_pairs
from medlt.data.manifest import Manifest
from medlt.data.preparation import Prepared
from medlt.errors import listing
from medlt.metrics.linking import linked_sets

_PAIRS_PER_ROW = 5  # compared pixel by pixel, for each row that is asked for
_IMAGES_AT_ONCE = 64


def flag_all(
    prepared: Prepared, listed: Manifest, embeddings: np.ndarray, top: int
) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """`id, kind, score, suggested, related`, and the ids of the images nearest to each flagged one.

    `listed` has the groups as the user gave them, before identical images were joined.
    """
    manifest = prepared.manifest
    ids, groups = manifest.rows["id"].to_numpy(), pd.factorize(manifest.rows["group"])[0]
    twins = _twins(prepared, listed, embeddings, max(LEAST_PAIRS, len(ids) // 3, _PAIRS_PER_ROW * top))
    likely = twins[twins["score"] >= LIKELY]
    if len(likely):
        console.say(f"Pairs that agree in their fine detail, and are almost surely twins: {len(likely):,}.")
    apart = joined_by_pairs(groups, likely[["first", "second"]].to_numpy())  # or a twin would vouch for a label
    doubts = doubt_labels(manifest.task, embeddings, manifest.rows["label"], apart)
    if doubts.unjudged:
        console.warn(f"Too few independent cases to judge the labels of {listing(doubts.unjudged)}.")
    kinds = {
        "label": pd.DataFrame({"id": ids, "score": doubts.scores, "suggested": doubts.suggested})[doubts.scores > 0],
        "twin": pd.DataFrame({"id": ids[twins["first"]], "score": twins["score"], "related": ids[twins["second"]]}),
        "off_topic": pd.DataFrame({"id": ids, "score": strangeness(embeddings)}),
    }
    flags = pd.concat(rows.nlargest(top, "score").assign(kind=kind) for kind, rows in kinds.items())

    rows, similarities = nearest_in_other_groups(standardised(embeddings), groups, NEAREST)
    shown = np.flatnonzero(pd.Index(ids).isin([*flags["id"], *flags["related"]]))
    nearest = {ids[row]: ids[rows[row][np.isfinite(similarities[row])]].tolist() for row in shown}
    return flags.astype({"suggested": object, "related": object}).fillna({"suggested": "", "related": ""}), nearest


def _twins(prepared: Prepared, listed: Manifest, embeddings: np.ndarray, most: int) -> pd.DataFrame:
    """The best pair of images for each pair of groups. Copies are in one group by now, and are twins all the same."""
    rows, images = prepared.manifest.rows, prepared.images.one_for_each_row()
    given = rows["id"].map(listed.rows.set_index("id")["group"])
    patients = pd.Series([header.patient for header in prepared.headers], dtype=object)
    is_real = (patients != "") & (rows["group"].groupby(patients).transform("nunique") == 1)  # no placeholder
    groups = linked_sets([given.where(given != ""), patients.where(is_real)])
    starts = range(0, len(images), _IMAGES_AT_ONCE)
    small = np.concatenate([thumbnails(images[start : start + _IMAGES_AT_ONCE]) for start in starts])
    pairs = scored_pairs(embeddings, groups, small, most)
    return pairs[~pd.DataFrame(np.sort(groups[pairs[["first", "second"]].to_numpy()])).duplicated().to_numpy()]
