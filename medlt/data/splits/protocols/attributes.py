"""Attributes: what varies within a class, from metadata or from clusters of features."""

import warnings

import numpy as np
import pandas as pd

from medlt.data.manifest import Manifest
from medlt.data.sources.metadata import metadata_name
from medlt.errors import MedltError, nearest
from medlt.metrics.banding import UNKNOWN as UNKNOWN_LEVEL
from medlt.metrics.banding import as_numbers, banded
from medlt.metrics.long_tail import BANDS

CLUSTERS = 6
UNKNOWN = "unknown"


def cluster_ranks(rows: pd.DataFrame, features: np.ndarray, seed: int) -> pd.Series:
    """Each image's k-means cluster within its class, numbered from 0 for the largest.

    A group's images are clustered as one point, so that each group lies in one cluster.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.preprocessing import normalize

    ranks = np.zeros(len(rows), int)
    for code, members in rows.groupby("label").indices.items():
        group, _ = pd.factorize(rows["group"].to_numpy()[members])
        points = normalize(pd.DataFrame(normalize(features[members].astype(float))).groupby(group).mean().to_numpy())
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            cluster = KMeans(CLUSTERS, n_init=10, random_state=seed % 2**32).fit_predict(points)[group]
        sizes = np.bincount(cluster, minlength=CLUSTERS)
        if not sizes.all():
            raise MedltError(
                f"The images of {code} are too much alike: expected {CLUSTERS} clusters, found {(sizes > 0).sum()}. "
                "Name metadata columns as attributes, with --set split.attributes=[sex,age]."
            )
        ranks[members] = np.argsort(np.argsort(-sizes, kind="stable"))[cluster]
    return pd.Series(ranks, index=rows.index)


def metadata_values(manifest: Manifest, names: tuple[str, ...]) -> pd.DataFrame:
    """The named columns as categories, with ages and other measurements in bands."""
    values = {}
    for name in names:
        column = name if name in manifest.metadata else metadata_name(name)
        if column not in manifest.metadata:
            hint = nearest(name, manifest.metadata) if manifest.metadata else "It has none: leave the setting out."
            raise MedltError(f"split.attributes: {manifest.card.name} has no metadata column '{name}'. {hint}")
        values[column] = _categories(manifest.rows[column])
        if (found := values[column][values[column] != UNKNOWN].nunique()) < 2:
            raise MedltError(f"split.attributes: expected two values or more under '{name}', found {found}.")
    return pd.DataFrame(values)


def _categories(texts: pd.Series) -> pd.Series:
    """Numbers are cut as the report's subgroups are."""
    if as_numbers(texts) is None:
        return texts.replace({"": UNKNOWN})
    return pd.Series(banded(texts).astype(object), texts.index).replace({UNKNOWN_LEVEL: UNKNOWN})


def bands_by_training_count(rows: pd.DataFrame) -> pd.Series:
    """Within each class, thirds of the attributes seen in training, commonest first. One never seen is Few."""
    trained = rows[rows["split"] == "train"]
    counts = trained.groupby(["label", "attribute"]).size().sort_values(ascending=False, kind="stable")
    by_class = counts.groupby(level="label")
    middle = (by_class.cumcount() + 0.5) / by_class.transform("size")
    thirds = (3 * middle).astype(int).where(by_class.cumcount() > 0, 0)
    bands = thirds.map(dict(enumerate(BANDS))).reindex(pd.MultiIndex.from_frame(rows[["label", "attribute"]]))
    return bands.fillna("Few").set_axis(rows.index)
