"""What a protocol dropped, and how small and how balanced the rest is."""

import numpy as np
import pandas as pd

from medlt.data.checks.classes import unit_of
from medlt.data.manifest import Manifest
from medlt.data.splits.protocols.attributes import UNKNOWN
from medlt.data.splits.protocols.balancing import spread
from medlt.errors import listing
from medlt.recipe.split_settings import SplitSettings
from medlt.run.notices import Notice

_SMALL_CELL = 10  # groups
_AIMS = {
    "clt": "trains on long-tailed classes and attributes, and tests on balanced classes",
    "alt": "trains on balanced classes with long-tailed attributes, and tests on balanced classes and attributes",
    "glt": "trains on long-tailed classes and attributes, and tests on balanced classes and attributes",
}


def describe(manifest: Manifest, kept: pd.DataFrame, values: pd.DataFrame, settings: SplitSettings) -> list[Notice]:
    images = len(manifest.rows)
    source = f"the metadata {listing(values.columns)}" if settings.attributes else "six k-means clusters of each class"
    message = (
        f"The {settings.protocol} protocol {_AIMS[str(settings.protocol)]}. Attributes are {source}. "
        f"It drops {images - len(kept):,} of {images:,} images, to reach that shape and keep groups apart."
    )
    advice = "The test set is not at the natural prevalence, so its accuracy and PPV do not carry over to a clinic."
    notices = [Notice(kind="protocol", level="note", message=message, advice=advice), _cells(manifest, kept)]
    if settings.attributes and settings.protocol != "clt":
        notices.append(_balance(kept, values))
    return notices


def _cells(manifest: Manifest, kept: pd.DataFrame) -> Notice:
    tested = kept[kept["split"] == "test"]
    least = tested.groupby(["label", "attribute_band"])["group"].nunique().min()
    return Notice(
        kind="protocol_cells",
        level="warning" if least < _SMALL_CELL else "note",
        message=f"The test set has {len(tested) // len(manifest.card.codes):,} images of each class. Its smallest cell "
        f"of class and attribute band has {'fewer than' if least < _SMALL_CELL else 'at least'} {_SMALL_CELL} "
        f"independent {unit_of(manifest)}s.",
        advice="Read the figures for bands with their intervals, and repeat with other split seeds.",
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
