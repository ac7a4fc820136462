from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from medlt.data.checks.classes import settle_rare_classes
from medlt.data.manifest import Manifest
from medlt.data.splits.stratified import make_split
from medlt.errors import MedltError
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.split_settings import SplitSettings


def manifest_of(cells, groups=None, codes="abcde"):
    rows = pd.DataFrame({"id": [f"{n:04}" for n in range(len(cells))], "label": cells, "given_split": ""})
    card = Card(name="synthetic", task="multi-label", classes=tuple(codes))
    return Manifest(card, rows.assign(group=rows["id"] if groups is None else groups).astype(object), Path())


def long_tail(seed, rarest):
    """The last finding is in only `rarest` patients."""
    random = np.random.default_rng(seed)
    groups = np.sort(random.integers(0, 400, 800))
    cases = random.random((800, 5)) < [0.4, 0.2, 0.1, 0.05, 0]
    cases[:, 4] = np.isin(groups, random.choice(np.unique(groups), rarest, replace=False))
    return manifest_of(["|".join(np.array(list("abcde"))[row]) for row in cases], groups.astype(str))


@pytest.mark.parametrize("seed", range(4))
def test_each_finding_has_its_share_and_the_rarest_reaches_every_part(seed):
    manifest = long_tail(seed, rarest=3)
    split = make_split(manifest, SplitSettings(seed=seed))
    assert len(split) == 800 and split.groupby("group")["split"].nunique().max() == 1
    cases = split["label"].str.get_dummies().assign(every=1).groupby(split["split"]).sum()
    assert cases["e"].min() > 0
    for part, share in {"val": 0.1, "test": 0.2}.items():
        off = (cases.loc[part] - share * cases.sum()).abs()
        assert off[list("abcd")].max() <= 3 and off["every"] <= 16


def test_folds_test_each_image_once_and_spread_the_rarest():
    split = make_split(long_tail(0, rarest=4), SplitSettings(folds=4))
    assert sorted(split["id"][split["split"] == "test"]) == sorted(set(split["id"]))
    assert split.groupby(["fold", "group"])["split"].nunique().max() == 1
    assert split[split["label"].str.contains("e")].groupby("fold")["split"].nunique().tolist() == [3] * 4


def test_a_finding_of_two_patients_only_trains():
    split = make_split(long_tail(1, rarest=2), SplitSettings())
    assert set(split["split"][split["label"].str.contains("e")]) == {"train"}


def test_a_finding_that_no_image_is_known_to_lack_is_refused():
    with pytest.raises(MedltError, match="without a,"):
        make_split(manifest_of(["a", "a?|b"] * 10, codes="ab"), SplitSettings())


@pytest.mark.parametrize(("policy", "last"), [("drop", ["a", "", "b"]), ("pool", ["a|POOLED", "POOLED", "b|POOLED?"])])
def test_rare_findings_are_pooled_or_dropped_and_their_images_stay(policy, last):
    manifest = manifest_of(["a|b"] * 3 + ["a|c|d?", "d", "b|c?"], codes="abcd")
    assert settle_rare_classes(manifest, DataSettings(rare_classes=policy)).rows["label"].tolist()[3:] == last
