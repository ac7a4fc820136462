from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from medlt.data.splits.stratified import make_split
from medlt.errors import MedltError
from medlt.recipe.split_settings import SplitSettings
from tests.data.made_manifests import manifest_with

GROUPS = {"A": 400, "B": 100, "C": 10, "D": 3}


def split_of(manifest, **settings):
    return make_split(manifest, SplitSettings(**settings))


def given(manifest, **endings):
    """Give each part the patients whose number ends in its digit."""
    parts = manifest.rows["group"].str[-1].map({digit: part for part, digit in endings.items()})
    return replace(manifest, rows=manifest.rows.assign(given_split=parts.fillna("train")))


@pytest.mark.parametrize("seed", range(3))
def test_a_split_is_disjoint_by_group_and_stratified_by_class(seed):
    manifest = manifest_with(GROUPS)
    split = split_of(manifest, seed=seed)
    assert split["id"].tolist() == manifest.rows["id"].tolist()
    assert split.groupby("group")["split"].nunique().max() == 1
    shares = pd.crosstab(split["label"], split["split"], normalize="index")[["train", "val", "test"]]
    assert np.allclose(shares.loc[["A", "B"]], [0.7, 0.1, 0.2], atol=0.015) and shares.all(axis=None)


def test_a_split_follows_its_seed_and_not_the_order_of_rows():
    manifest = manifest_with(GROUPS)
    backwards = replace(manifest, rows=manifest.rows[::-1].reset_index(drop=True))
    assert split_of(backwards)["split"].tolist()[::-1] == split_of(manifest)["split"].tolist()
    assert (split_of(manifest, seed=1)["split"] != split_of(manifest)["split"]).mean() > 0.3


def test_a_release_never_moves_an_image_to_another_split():
    split = split_of(manifest_with({"A": 10, "B": 3}, most_images=1))
    assert split[split["split"] != "train"].groupby("split")["group"].agg(list).to_dict() == {
        "test": ["A0002", "A0006", "B0002"],
        "val": ["A0007", "B0001"],
    }


@pytest.mark.parametrize("folds", [1, 3])
def test_patients_with_two_diagnoses_stay_whole_and_the_rare_one_reaches_every_part(folds):
    manifest = manifest_with({"A": 60, "B": 6})
    split = split_of(replace(manifest, rows=manifest.rows.assign(group=manifest.rows["group"].str[1:])), folds=folds)
    for _, part in split.groupby("fold" if folds > 1 else lambda _: 1):
        assert part.groupby("group")["split"].nunique().max() == 1
        assert pd.crosstab(part["label"], part["split"]).all(axis=None)


@pytest.mark.parametrize("folds", [2, 5, 10])
def test_folds_test_each_image_once_and_each_has_its_own_validation(folds):
    manifest = manifest_with({"A": 200, "B": 23, "C": 4})
    split = split_of(manifest, folds=folds)
    tested = split[split["split"] == "test"]
    assert sorted(tested["id"]) == manifest.rows["id"].tolist()
    assert split.groupby(["fold", "group"])["split"].nunique().max() == 1
    per_fold = tested.groupby(["label", "fold"])["group"].nunique().unstack(fill_value=0)
    assert np.ptp(per_fold.to_numpy(), axis=1).max() <= 1
    rest = split[split["split"] != "test"]
    assert pd.crosstab([rest["fold"], rest["split"]], rest["label"]).all(axis=None)
    validated = split[(split["split"] == "val") & (split["label"] == "A")]
    assert validated["id"].is_unique
    assert len(validated) / folds / (manifest.rows["label"] == "A").sum() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("endings", [{"test": "0"}, {"val": "1"}, {"test": "0", "val": "1"}])
def test_given_parts_are_kept_and_the_others_are_carved_from_training(endings):
    manifest = given(manifest_with({"A": 50, "B": 20}), **endings)
    split = split_of(manifest)
    for part in endings:
        assert (split["split"] == part).equals(manifest.rows["given_split"] == part)
    assert set(split["split"]) == {"train", "val", "test"} and split.groupby("group")["split"].nunique().max() == 1


def test_an_image_with_no_given_part_follows_its_patient():
    manifest = given(manifest_with({"A": 50, "B": 20}), test="0")
    expected = manifest.rows["given_split"] == "test"
    manifest.rows.loc[manifest.rows["group"].duplicated(), "given_split"] = ""
    assert (split_of(manifest)["split"] == "test").equals(expected)


def test_folds_do_not_replace_a_given_split_unasked():
    with pytest.raises(MedltError, match=r"its own split.*use_given_split=false"):
        split_of(given(manifest_with(GROUPS), test="0"), folds=5)


@pytest.mark.parametrize("folds", [1, 5])
def test_too_few_cases_or_classes_are_refused_with_the_counts(folds):
    with pytest.raises(MedltError, match="at least 3 independent patients, but A has 1, B has 2"):
        split_of(manifest_with({"A": 1, "B": 2}, most_images=1), folds=folds)
    with pytest.raises(MedltError, match="two classes or more"):
        split_of(manifest_with({"A": 20}), folds=folds)
