"""Drawing a protocol's test set, and then its training and validation sets from the groups that are left."""

from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from medlt.data.manifest import Manifest
from medlt.data.splits.protocols.attributes import (
    CLUSTERS,
    UNKNOWN,
    bands_by_training_count,
    cluster_ranks,
    metadata_values,
)
from medlt.data.splits.protocols.balancing import most_balanced_order
from medlt.data.splits.protocols.describing import describe
from medlt.data.splits.stratified import carve, refuse_given_split, require_groups, require_two_classes, shuffled_groups
from medlt.errors import MedltError, listing
from medlt.metrics.long_tail import BANDS
from medlt.recipe.split_settings import SplitSettings
from medlt.run.notices import FlowStep, Notice

_LONG_TAIL = pd.Series([0.7, 0.2, 0.1], index=BANDS)
_EVEN = pd.Series(1 / 3, index=BANDS)
_LEAST_TEST = 3  # images of each class


def apply_protocol(
    manifest: Manifest, settings: SplitSettings, features: Callable[[], np.ndarray]
) -> tuple[pd.DataFrame, list[Notice], list[FlowStep]]:
    """The split of the images that the protocol keeps, with their `attribute` and `attribute_band`.

    `features` gives a row for each row of the manifest, and is called only when no metadata is named.
    """
    name = f"the {settings.protocol} protocol"
    require_two_classes(manifest)
    refuse_given_split(manifest, name)
    values = metadata_values(manifest, settings.attributes)
    require_groups(manifest, manifest.rows, 2 * _LEAST_TEST if settings.attributes else 2 * CLUSTERS, f"for {name}")

    rows = manifest.rows[["id", "label", "group"]].copy()
    if settings.attributes:
        rows["attribute"] = [", ".join(texts) for texts in values.itertuples(index=False)]
        rows["attribute_band"] = ""  # known only once the training set is
    else:
        ranks = cluster_ranks(rows, features(), settings.seed)
        rows["attribute"] = ranks.map(lambda rank: f"cluster {rank + 1}")
        rows["attribute_band"] = ranks.map(lambda rank: BANDS[rank // 2])

    # Rows are sorted by their shuffled groups, so that the first rows are a random sample of whole groups.
    order = shuffled_groups(rows, settings.seed).index.get_indexer(rows["group"])
    rows = rows.iloc[np.argsort(order, kind="stable")]
    test = _test_by_metadata(rows, values, settings) if settings.attributes else _test_by_clusters(rows, settings)
    train, val = _train_and_val(rows[~rows["group"].isin(test["group"])], manifest.card.codes, settings)
    kept = pd.concat([train.assign(split="train"), val.assign(split="val"), test.assign(split="test")]).sort_index()
    if settings.attributes:
        kept["attribute_band"] = bands_by_training_count(kept)

    table = kept[["id", "label", "group", "split"]].join(manifest.rows[manifest.split_columns])
    table = table.join(kept[["attribute", "attribute_band"]]).reset_index(drop=True)
    return (
        table,
        describe(manifest, kept, values, settings),
        [FlowStep(step=f"Kept by {name}", images=len(table), left_out="to balance the classes")],
    )


def _test_by_clusters(rows: pd.DataFrame, settings: SplitSettings) -> pd.DataFrame:
    """The largest test set that has the same number of images in a band for every class."""
    offered = _offered(rows, ["label", "attribute"], settings.protocol_test)
    counts = _band_counts(offered, sorted(set(rows["label"])))
    if settings.protocol == "clt":
        shape, size = _LONG_TAIL, _largest_totals(counts, _LONG_TAIL).min()
    else:
        shape, size = _EVEN, len(BANDS) * counts.to_numpy().min()
    if size < _LEAST_TEST or not counts.to_numpy().all():
        short = counts.index[(counts == 0).any(axis="columns") | (_largest_totals(counts, shape) < _LEAST_TEST)]
        raise _too_small(settings, rows, short, "a test image from each band of attributes")
    return _take(offered, pd.Series(size, index=counts.index), shape)


def _test_by_metadata(rows: pd.DataFrame, values: pd.DataFrame, settings: SplitSettings) -> pd.DataFrame:
    if settings.protocol == "clt":
        offered = _offered(rows, ["label"], settings.protocol_test)
    else:
        offered = _offered_in_balance(rows, values, settings.protocol_test)
    counts = offered["label"].value_counts().reindex(rows["label"].unique(), fill_value=0)
    if counts.min() < _LEAST_TEST:
        short = counts.index[counts < _LEAST_TEST]
        raise _too_small(settings, rows, short, f"{_LEAST_TEST} test images and some of each attribute to train on")
    return offered.groupby("label").head(counts.min())


def _offered(rows: pd.DataFrame, cell: list[str], share: float) -> pd.DataFrame:
    """The whole groups that each cell can spare for testing: at most `share` of its images."""
    room = (rows.groupby(cell).size() * share).to_dict()
    units = rows.groupby([*cell, "group"], sort=False)
    taken = []
    for (*key, _), images in units.size().items():
        place = tuple(key) if len(key) > 1 else key[0]
        taken.append(images <= room[place])
        room[place] -= images * taken[-1]
    return rows[np.array(taken)[units.ngroup()]]


def _offered_in_balance(rows: pd.DataFrame, values: pd.DataFrame, share: float) -> pd.DataFrame:
    """Each class's groups in the order of Algorithm 2. An image with an unknown value is never a test image."""
    # Only half of what the smallest class can spare is taken, so that there are groups to choose between.
    wanted = int(share * rows["label"].value_counts().min() / 2)
    known = rows[(values.loc[rows.index] != UNKNOWN).all(axis="columns")]
    offered = [known[:0]]
    for _, members in known.groupby("label"):
        group, _ = pd.factorize(members["group"])
        attributes = pd.get_dummies(values.loc[members.index]).groupby(group).sum().to_numpy()
        order = most_balanced_order(attributes, np.bincount(group), wanted, share * attributes.sum(axis=0))
        turn = pd.Index(order, dtype=int).get_indexer(group)
        offered.append(members[turn >= 0].iloc[np.argsort(turn[turn >= 0], kind="stable")].head(wanted))
    return pd.concat(offered)


def _train_and_val(pool: pd.DataFrame, codes: list[str], settings: SplitSettings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Validation has the shape of training, in classes and in attributes."""
    val_share = settings.val / (1 - settings.test) if settings.val + settings.test < 1 else settings.val
    strata = pool.assign(label=pool["label"] + "\n" + pool["attribute_band"])
    part = pool["group"].map(carve(strata, {"val": val_share}, settings.seed))
    train, val = pool[part == "train"], pool[part == "val"]
    if settings.attributes:
        shape = None
        totals = train["label"].value_counts().reindex(codes, fill_value=0)
    else:
        shape = _LONG_TAIL
        totals = _largest_totals(_band_counts(train, codes), shape)
    if short := [code for code in codes if totals[code] < len(BANDS) or not (val["label"] == code).any()]:
        raise _too_small(settings, pool, short, "training and validation images after testing")
    if settings.protocol == "alt":
        totals[:] = totals.min()
    val_totals = (totals * val_share / (1 - val_share)).round().clip(lower=1).astype(int)
    chosen_val = _take(val, val_totals, shape)
    absent = val[~val["label"].isin(chosen_val["label"])].drop_duplicates("label")
    return _take(train, totals, shape), pd.concat([chosen_val, absent])


def _band_counts(rows: pd.DataFrame, codes: list[str]) -> pd.DataFrame:
    cells = pd.MultiIndex.from_product([codes, BANDS])
    return rows.groupby(["label", "attribute_band"]).size().reindex(cells, fill_value=0).unstack()[list(BANDS)]


def _largest_totals(counts: pd.DataFrame, shape: pd.Series) -> pd.Series:
    """The most images that each class can give in these proportions."""
    return ((counts / shape).min(axis="columns") + 1e-9).astype(int)


def _take(rows: pd.DataFrame, totals: pd.Series, shape: pd.Series | None) -> pd.DataFrame:
    """Each class's total: its first rows, or in the bands' proportions with a band's two clusters taking turns."""
    if shape is None:
        return rows[rows.groupby("label").cumcount() < rows["label"].map(totals)]
    rows = rows.iloc[np.argsort(rows.groupby(["label", "attribute"]).cumcount(), kind="stable")]
    quotas = pd.DataFrame([_apportion(total, shape) for total in totals], index=totals.index).stack()
    quota = quotas.reindex(pd.MultiIndex.from_frame(rows[["label", "attribute_band"]])).to_numpy()
    return rows[rows.groupby(["label", "attribute_band"]).cumcount() < quota]


def _apportion(total: int, shape: pd.Series) -> pd.Series:
    """Whole numbers that sum to `total`, by largest remainder."""
    exact = total * shape
    whole = (exact + 1e-9).astype(int)
    return whole + ((exact - whole).rank(method="first", ascending=False) <= total - whole.sum())


def _too_small(settings: SplitSettings, rows: pd.DataFrame, codes: Iterable[str], need: str) -> MedltError:
    found = listing(f"{code} has {(rows['label'] == code).sum()} images" for code in codes)
    other = "fewer columns in split.attributes" if settings.attributes else "metadata (--set split.attributes=[sex])"
    return MedltError(
        f"Too few cases for the {settings.protocol} protocol: each class needs {need}, but {found}. "
        f"Add cases, try {other}, or train without --protocol."
    )
