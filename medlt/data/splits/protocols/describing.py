"""What a protocol dropped, and how small and how balanced the rest is."""

import numpy as np
import pandas as pd

from medlt.data.manifest import Manifest
from medlt.data.splits.protocols.attributes import UNKNOWN
from medlt.data.splits.protocols.balancing import spread
from medlt.errors import listing
from medlt.metrics.long_tail import BANDS
from medlt.recipe.split_settings import SplitSettings
from medlt.run.notices import Notice

_SMALL_CELL = 10  # groups
_AIMS = {
    "clt": "trains on long-tailed classes and attributes, and tests on balanced classes",
    "alt": "trains on balanced classes with long-tailed attributes, and tests on balanced classes and attributes",
    "glt": "trains on long-tailed classes and attributes, and tests on balanced classes and attributes",
}


def describe(manifest: Manifest, kept: pd.DataFrame, values: pd.DataFrame, settings: SplitSettings) -> list[Notice]:
    codes, rows = manifest.card.codes, manifest.rows
    dropped = rows["label"].drop(kept.index).value_counts().reindex(codes, fill_value=0)
    source = f"the metadata {listing(values.columns)}" if settings.attributes else "six k-means clusters of each class"
    message = (
        f"The {settings.protocol} protocol {_AIMS[str(settings.protocol)]}. Attributes are {source}. "
        f"It drops {dropped.sum():,} of {len(rows):,} images, to reach that shape and keep groups apart"
        + (f": {listing(f'{code} {count:,}' for code, count in dropped.items() if count)}." if dropped.any() else ".")
        + (f" It makes one split, not {settings.folds} folds." if settings.folds > 1 else "")
    )
    advice = "The test set is not at the natural prevalence, so its accuracy and PPV do not carry over to a clinic."
    notices = [Notice(kind="protocol", level="note", message=message, advice=advice), _cells(manifest, kept)]
    if settings.attributes and settings.protocol != "clt":
        notices.append(_balance(kept, values))
    return notices


def _cells(manifest: Manifest, kept: pd.DataFrame) -> Notice:
    codes = manifest.card.codes
    index = pd.MultiIndex.from_product([codes, ["train", "val", "test"], BANDS])
    cells = kept.groupby(["label", "split", "attribute_band"])["group"].agg(["size", "nunique"])
    cells = cells.reindex(index, fill_value=0)
    sizes = cells["size"].to_numpy().reshape(len(codes), 3, len(BANDS))
    lines = [
        "{}: train {}, validation {}, test {}".format(code, *("/".join(map(str, bands)) for bands in splits))
        for code, splits in zip(codes, sizes, strict=True)
    ]
    tested = cells.xs("test", level=1)
    tested = tested[tested["size"] > 0]
    least, noun = int(tested["nunique"].min()), manifest.card.group_noun if manifest.has_groups else "independent image"
    more = f"; and {len(lines) - 10} more classes" if len(lines) > 10 else ""
    return Notice(
        kind="protocol_cells",
        level="warning" if least < _SMALL_CELL else "note",
        message=f"The test set has {sizes[0, 2].sum():,} images of each class, and its smallest cell of class and "
        f"attribute band rests on {least} {noun}{'s' * (least != 1)}.",
        advice="Read the figures for bands with their intervals, and repeat with other split seeds. "
        f"Images with Many/Medium/Few attributes: {'; '.join(lines[:10])}{more}.",
        examples=tuple(lines),
    )


def _balance(kept: pd.DataFrame, values: pd.DataFrame) -> Notice:
    """The supplement's measure: the standard deviation of the attributes' shares, here averaged over the classes."""
    spreads: dict[str, list[float]] = {"train": [], "test": []}
    for _, members in kept.groupby("label"):
        known = values.loc[members.index].replace({UNKNOWN: None})
        counts = pd.get_dummies(known).groupby(members["split"]).sum()
        for split, found in spreads.items():
            found += [float(spread(counts.loc[split].to_numpy()))] if counts.loc[split].any() else []
    train, test = (float(np.mean(found or [np.nan])) for found in spreads.values())
    return Notice(
        kind="protocol_balance",
        level="note" if test < train else "warning",
        message="Metadata can be balanced only in part: the standard deviation of the attributes' shares within a "
        f"class averages {test:.3f} in the test set and {train:.3f} in training, where 0 is even.",
    )
