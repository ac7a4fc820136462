import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from medlt.data.splits.protocols.attributes import BANDS, metadata_values
from medlt.data.splits.protocols.balancing import most_balanced_order
from medlt.data.splits.protocols.drawing import apply_protocol
from medlt.errors import MedltError
from medlt.recipe.split_settings import SplitSettings
from tests.data.made_manifests import manifest_with

GROUPS = {"A": 900, "B": 400, "C": 200}
LOOKS = {"0": 0.34, "1": 0.25, "2": 0.16, "3": 0.12, "4": 0.08, "5": 0.05}


@pytest.fixture(scope="module")
def manifest():
    sites = {"north": 0.6, "south": 0.25, "island": 0.1, "": 0.05}
    return manifest_with(GROUPS, look=LOOKS, site=sites, sex={"F": 0.75, "M": 0.25})


def drawn(manifest, protocol, **settings):
    """The features are six planted clusters, one for each `look`."""

    def features():
        assert "attributes" not in settings
        planted = np.eye(6)[manifest.rows["look"].astype(int)]
        return planted + np.random.default_rng(0).normal(0, 0.02, planted.shape)

    return apply_protocol(manifest, SplitSettings(protocol=protocol, **settings), features)


def counts(split, part, column):
    rows = split[split["split"] == part]
    table = pd.crosstab(rows["label"], rows[column])
    return table[list(BANDS)] if column == "attribute_band" else table


def shares(table):
    return table.div(table.sum(axis="columns"), axis="index")


@pytest.mark.parametrize("attributes", [{}, {"attributes": "site,sex"}])
@pytest.mark.parametrize("protocol", ["clt", "alt", "glt"])
def test_classes_have_the_protocols_shape_groups_stay_apart_and_drops_are_counted(manifest, protocol, attributes):
    split, findings, flow = drawn(manifest, protocol, **attributes)
    assert split["id"].is_unique and split.groupby("group")["split"].nunique().max() == 1
    sizes = pd.crosstab(split["label"], split["split"])
    assert sizes["test"].nunique() == 1
    assert sizes["train"].nunique() == 1 if protocol == "alt" else sizes["train"]["A"] > 4 * sizes["train"]["C"]
    assert np.allclose(sizes["val"] / sizes["val"].sum(), sizes["train"] / sizes["train"].sum(), atol=0.02)
    assert f"drops {len(manifest.rows) - len(split):,} of {len(manifest.rows):,} images" in findings[0].message
    assert f"{sizes['test']['A']} images of each class" in findings[1].message and flow[-1].images == len(split)


@pytest.mark.parametrize("protocol", ["clt", "alt", "glt"])
def test_clusters_are_the_planted_ones_and_train_at_70_20_10(manifest, protocol):
    split = drawn(manifest, protocol)[0]
    assert split.groupby(["label", "attribute"])["look"].nunique().max() == 1
    bands = split[split["label"] == "A"].groupby("look")["attribute_band"].first()
    assert bands.tolist() == ["Many", "Many", "Medium", "Medium", "Few", "Few"]
    tail = [0.7, 0.2, 0.1]
    for part, shape in {"train": tail, "val": tail, "test": tail if protocol == "clt" else [1 / 3] * 3}.items():
        assert np.allclose(shares(counts(split, part, "attribute_band")), shape, atol=0.04)


def test_metadata_is_even_in_the_test_set_and_stays_long_tailed_in_training(manifest):
    split = drawn(manifest, "glt", attributes="sex")[0]
    assert np.allclose(shares(counts(split, "test", "sex")), 0.5, atol=0.02)
    assert (shares(counts(split, "train", "sex"))["F"] > 0.7).all()
    assert set(zip(split["sex"], split["attribute_band"], strict=True)) == {("F", "Many"), ("M", "Few")}


def test_an_unknown_value_is_never_balanced_into_the_test_set(manifest):
    split = drawn(manifest, "glt", attributes="site")[0]
    assert set(split["split"][split["site"] == ""]) == {"train", "val"}


def test_a_protocol_follows_the_split_seed(manifest):
    first, again, other = (drawn(manifest, "glt", seed=seed)[0] for seed in (0, 0, 1))
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize("attributes", [{}, {"attributes": "sex"}])
def test_patients_with_two_diagnoses_stay_in_one_split(manifest, attributes):
    shared = replace(manifest, rows=manifest.rows.assign(group=manifest.rows["group"].str[1:]))
    assert drawn(shared, "glt", **attributes)[0].groupby("group")["split"].nunique().max() == 1


def test_algorithm_2_matches_trying_every_group_at_every_step():
    random = np.random.default_rng(0)
    attributes = np.hstack([np.eye(3)[random.choice(3, 40, p=[0.7, 0.2, 0.1])], np.eye(2)[random.choice(2, 40)]])
    chosen = []
    for _ in range(15):
        totals = {group: attributes[[*chosen, group]].sum(axis=0) for group in range(40) if group not in chosen}
        chosen.append(min(totals, key=lambda group: round(np.std(totals[group] / totals[group].sum()), 10)))
    assert most_balanced_order(attributes, np.ones(40, int), 15, np.full(5, np.inf)) == chosen


def test_ages_fall_into_bands():
    manifest = manifest_with({"A": 8}, most_images=1, age={"0": 1})
    manifest.rows["age"] = ["5", "19.5", "20", "39", "40", "79", "80", ""]
    bands = ["under 20", "under 20", "20 to 39", "20 to 39", "40 to 59", "60 to 79", "80 and over", "unknown"]
    assert metadata_values(manifest, ("Age",))["age"].tolist() == bands


def test_a_small_class_or_a_wrong_column_is_refused_with_its_cause(manifest):
    with pytest.raises(MedltError, match="at least 12 independent patients, but B has 8"):
        drawn(manifest_with({"A": 99, "B": 8}, most_images=1, look=LOOKS), "glt")
    with pytest.raises(MedltError, match=r"no metadata column 'sites'\. Did you mean 'site'"):
        drawn(manifest, "glt", attributes="sites")


@pytest.mark.parametrize("attributes", [{}, {"attributes": "look"}])
@pytest.mark.parametrize("patients", [6, 12, 16, 24, 40])
def test_a_tiny_class_is_in_every_part_or_is_refused_with_its_counts(patients, attributes):
    try:
        split = drawn(manifest_with({"A": 99, "B": patients}, look=LOOKS), "glt", **attributes)[0]
    except MedltError as error:
        assert patients < 40 and "Too few cases" in str(error) and "B has " in str(error)
    else:
        assert pd.crosstab(split["label"], split["split"]).all(axis=None)


def test_no_notice_gives_the_count_of_a_rare_attribute_which_the_report_hides():
    split, notices, _ = drawn(manifest_with({"A": 99, "B": 60}, hiv={"no": 0.97, "yes": 0.03}), "clt", attributes="hiv")
    text = " ".join(notice.message + notice.advice for notice in notices)
    few = split[split["hiv"] == "yes"].groupby(["label", "split"]).size()
    assert 0 < few.max() < 10 and not set(re.findall(r"\d+", text)) & set(map(str, few))
