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
    (finding,) = telltales(tmp_path, labels, field=np.repeat(["6mm", "3mm"] * 7, counts))
    assert finding.level == "warning" and "'field'" in finding.message
    assert finding.examples == ("no CSC, OTHERS where it is 3mm",)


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
