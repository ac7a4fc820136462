from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import contingency

from medlt.data.checks.dataset import association, telltale_metadata
from tests.data.images.made_images import manifest_of


def telltales(tmp_path, labels, **metadata):
    manifest = manifest_of(tmp_path, ["unread.png"] * len(labels), list(labels), metadata)
    return list(telltale_metadata(manifest, pd.DataFrame()))


def test_association_is_cramers_v_in_a_large_table():
    counts = np.array([[5000, 1000, 200], [800, 4000, 900]])
    assert association(counts) == pytest.approx(contingency.association(counts), abs=1e-3)


def test_octa500s_field_of_view_gives_the_label_away(tmp_path):
    labels = np.repeat(["NORMAL", "OTHERS", "DR", "AMD", "CNV", "CSC", "RVO"], [251, 96, 64, 49, 16, 14, 10])
    counts = [91, 160, 96, 0, 35, 29, 43, 6, 11, 5, 14, 0, 10, 0]
    (notice,) = telltales(tmp_path, labels, field=np.repeat(["6mm", "3mm"] * 7, counts))
    assert notice.level == "warning" and "'field'" in notice.message
    assert notice.examples == ("OTHERS is commoner where it is 6mm", "no CSC, OTHERS where it is 3mm")


def test_a_column_that_tells_only_a_rare_class_is_found(tmp_path):
    (notice,) = telltales(tmp_path, "A" * 3000 + "B" * 20, ruler=["yes"] * 300 + ["no"] * 2702 + ["yes"] * 18)
    assert "V 0.21" in notice.message and "90% of B, and 10% of the rest" in notice.message


def by_patient(tmp_path, patients, labels, **metadata):
    manifest = manifest_of(tmp_path, ["unread.png"] * len(labels), list(labels), metadata, group=list(patients))
    return list(telltale_metadata(manifest, pd.DataFrame()))


def test_a_side_gives_nothing_away_where_both_knees_mostly_agree(tmp_path):
    labels = "AA" * 400 + "AB" * 50 + "BA" * 50
    assert not by_patient(tmp_path, np.repeat(range(500), 2).astype(str), labels, side=["L", "R"] * 500)


def test_both_knees_count_towards_the_strength(tmp_path):
    labels = "AA" * 200 + "AB" * 300
    (notice,) = by_patient(tmp_path, np.repeat(range(500), 2).astype(str), labels, side=["L", "R"] * 500)
    assert f"V {contingency.association([[500, 0], [200, 300]]):.2f}" in notice.message


def test_many_images_of_sick_patients_do_not_make_a_rare_view_telling(tmp_path):
    patients = np.concatenate([np.repeat(range(200), 10), range(200, 400)]).astype(str)
    assert not by_patient(tmp_path, patients, "A" * 2000 + "B" * 200, view=(["AP"] + ["PA"] * 9) * 220)


def test_a_column_that_tells_any_finding_from_none_is_found(tmp_path):
    manifest = manifest_of(tmp_path, ["unread.png"] * 90, "AB" * 45, {"view": ["AP"] * 60 + ["PA"] * 30})
    manifest.rows.loc[60:, "label"] = ""
    manifest = replace(manifest, card=manifest.card.model_copy(update={"task": "multi-label"}))
    (notice,) = telltale_metadata(manifest, pd.DataFrame())
    assert notice.level == "warning"


def test_a_measurement_that_separates_the_classes_is_found(tmp_path):
    ages = [str(20 + index / 2) for index in range(99)] + [""]
    assert len(telltales(tmp_path, "A" * 50 + "B" * 50, age=ages)) == 1


@pytest.mark.parametrize("seed", range(10))
def test_unrelated_and_unique_values_give_nothing_away(tmp_path, seed):
    random = np.random.default_rng(seed)
    size = int(random.integers(10, 400))
    assert not telltales(
        tmp_path,
        random.choice(list("ABC"), size, p=[0.8, 0.15, 0.05]),
        site=random.integers(0, 8, size).astype(str),
        age=random.integers(20, 90, size).astype(str),
        accession=[f"acc{index}" for index in range(size)],
        constant=["same"] * size,
    )
