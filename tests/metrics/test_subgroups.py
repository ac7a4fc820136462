import numpy as np
import pandas as pd
import pytest

from medlt.metrics.banding import banded
from medlt.metrics.identifying import named_like_an_id, singles_out
from medlt.metrics.subgroups import hidden_levels, subgroups
from tests.metrics.synthetic_cases import make_cases


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("Age", ["19", "20.0", "59.5", "80", ""], ["under 20", "20 to 39", "40 to 59", "80 and over", "(unknown)"]),
        ("PatientAge", ["45", "NA"], ["40 to 59", "(unknown)"]),
        ("stage", ["1", "1.0", "30"], ["1", "1", "30"]),
        ("size", [str(n) for n in range(12)], np.repeat(["0 to 2", "3 to 5", "6 to 8", "9 to 11"], 3).tolist()),
        ("site", ["back", "", "NA"], ["back", "(unknown)", "NA"]),
        ("site", ["", ""], ["(unknown)", "(unknown)"]),
    ],
)
def test_bands(name, values, expected):
    assert list(banded(pd.Series(values, name=name, dtype=object))) == expected


def test_rare_levels_are_merged_and_no_case_is_lost():
    sites = [f"site {n}" for n in range(30) for _ in range(40 - n)]
    cases = make_cases(np.zeros(len(sites), int), [[1, 0]] * len(sites), site=sites)
    found = subgroups("site", banded(cases.metadata["site"]), cases.groups)
    assert len(found) == 21 and found[-1].level == "(all others)"
    assert sum(len(subgroup.members) for subgroup in found) == len(sites)


@pytest.mark.parametrize(("lips", "expected"), [(1, [("(all others)", 9)]), (3, [("back", 5), ("(all others)", 5)])])
def test_no_level_of_under_five_groups_is_shown_however_many_images_it_has(lips, expected):
    sites = np.repeat(["back"] * 5 + ["ear"] * 2 + [""] + ["lip"] * lips, 4)
    cases = make_cases([0] * len(sites), [[1, 0]] * len(sites), groups=np.arange(len(sites)) // 4, site=sites)
    assert [
        (own.level, len(own.members) // 4) for own in subgroups("site", banded(cases.metadata["site"]), cases.groups)
    ] == expected


def test_no_small_count_is_shown_and_no_hidden_one_follows_from_the_total():
    rng = np.random.default_rng(0)
    for _ in range(200):
        sizes = rng.choice([0, 1, 1, 1, 2, 4, 5, 9, 30], rng.integers(2, 8))
        sizes[0] += 1
        names = list("abcdefg")[: len(sizes)]
        levels = pd.Categorical.from_codes(np.repeat(np.arange(len(sizes)), sizes), names)
        hidden, few = np.isin(names, hidden_levels(levels, np.arange(sizes.sum()))), (sizes > 0) & (sizes < 5)
        assert hidden[few].all() and hidden.any() == few.any()
        if hidden.any() and not hidden.all():  # each hidden count is at least 1, and could take up all that is spare
            assert hidden.sum() > 1 and sizes[hidden].sum() >= max(5, hidden.sum() + 3)


def test_missing_values_are_hidden_where_they_would_give_a_few_people_away():
    levels = pd.Categorical(["rare"] * 2 + ["(unknown)"] * 3 + ["common"] * 30, ["common", "rare", "(unknown)"])
    assert hidden_levels(levels, np.arange(35)) == ["rare", "(unknown)"]


def identifies_people(cases, name):
    return named_like_an_id(name) or singles_out(cases.metadata[name], cases.groups)


def test_columns_that_identify_people_are_recognised():
    columns = {"PatientID": "1122", "patient_name": "aabb", "remark": "abcd", "patient_sex": "ffmm", "age": "1234"}
    cases = make_cases([0] * 4, [[1, 0]] * 4, **{name: list(values) for name, values in columns.items()})
    assert [name for name in columns if identifies_people(cases, name)] == ["PatientID", "patient_name", "remark"]


def test_numbers_that_identify_people_are_told_from_measurements():
    columns = {"hospital_no": range(4), "nhs": range(4857773456, 4857773460), "weight_g": range(3000, 3004)}
    cases = make_cases([0] * 4, [[1, 0]] * 4, **{name: list(map(str, values)) for name, values in columns.items()})
    assert [name for name in columns if identifies_people(cases, name)] == ["hospital_no", "nhs"]
