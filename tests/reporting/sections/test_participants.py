import numpy as np
import pandas as pd
import pytest

from medlt.reporting.analysis import Analysis
from medlt.reporting.results import read_results
from medlt.reporting.sections.participants import HIDDEN, Participants, _counts
from medlt.run.notices import FlowStep
from tests.reporting.synthetic_runs import make_run


def section(run):
    return Participants(Analysis(read_results(run)))


def rows_of(run):
    return {row[0]: row[1:] for row in next(iter(section(run).blocks())).rows}


def test_table_1_counts_groups_where_their_images_agree_and_else_images(tmp_path):
    run = make_run(tmp_path, card={"plain_names": {"sex": {"name": "Sex", "values": {"female": "Women"}}}})
    split = run.read_split()
    run.write_split(split := split.assign(view=np.where(split["id"].str.endswith("-0"), "first", "later")))
    rows, test = rows_of(run), split.query("split == 'test'")
    lesions = test.drop_duplicates("group")
    women, later = lesions["sex"] == "female", test["view"] == "later"
    assert {"Sex (lesions)", "view (images)"} <= set(rows)
    assert (rows["Images"][2], rows["Lesions"][2]) == (str(len(test)), str(len(lesions)))
    assert rows["Women"][2] == f"{women.sum()} ({women.mean():.0%})"
    assert rows["later"][2] == f"{later.sum()} ({later.mean():.0%})"
    assert rows["Melanoma"][2].startswith(f"{(test['label'] == 'MEL').sum()} (")
    assert float(rows["Median (quartiles)"][2].split()[0]) == np.median(lesions["age"].astype(int))


def test_no_count_of_a_few_people_is_shown_or_can_be_worked_out():
    rng = np.random.default_rng(0)
    for _ in range(60):
        sizes = rng.choice([0, 1, 2, 4, 5, 9, 30], rng.integers(2, 6))
        sizes[0] += 1
        levels = pd.Categorical.from_codes(np.repeat(np.arange(len(sizes)), sizes), list("abcde")[: len(sizes)])
        hidden = np.array(_counts(levels, pd.Series(range(sizes.sum())))) == HIDDEN
        few = (sizes > 0) & (sizes < 5)
        assert hidden[few].all() and hidden.any() == few.any()
        assert not hidden.any() or hidden.all() or (sizes[hidden].sum() >= 5 and hidden.sum() > 1)


@pytest.mark.parametrize("missing", ["", "Unknown", "?"])
def test_a_few_missing_values_hide_nothing(tmp_path, missing):
    run = make_run(tmp_path)
    split = run.read_split()
    split.loc[split["group"] == split.query("split == 'test'")["group"].iloc[0], "sex"] = missing
    run.write_split(split[split.columns.difference(["age", "site"], sort=False)])
    rows, lesions = rows_of(run), split.query("split == 'test'").drop_duplicates("group")
    assert rows["(unknown)"][2].startswith("1 (")
    assert rows["female"][2].startswith(f"{(lesions['sex'] == 'female').sum()} (")


def test_missing_values_are_hidden_where_they_would_give_a_few_people_away():
    levels = pd.Categorical(["rare"] * 2 + ["(unknown)"] * 3 + ["common"] * 30, ["common", "rare", "(unknown)"])
    assert _counts(levels, pd.Series(range(35))) == ["30 (86%)", HIDDEN, HIDDEN]


def test_a_rare_value_and_a_column_of_names_are_never_named(tmp_path):
    run = make_run(tmp_path)
    split = run.read_split()
    split.loc[split["group"] == "lesion-00-0000", "site"] = "Atlantis"
    run.write_split(split.assign(who="person " + split["group"]))
    text = str(rows_of(run))
    assert "Atlantis" not in text and "person" not in text and "(all others)" in text


@pytest.mark.parametrize("folds", [1, 3])
def test_the_flow_adds_up(tmp_path, folds):
    run = make_run(tmp_path, folds=folds)
    images, info = run.read_split()["id"].nunique(), run.read_info()
    info.flow = [FlowStep(step="Rows", images=images + 9), FlowStep(step="Read", images=images + 2, left_out="broken")]
    run.write_info(info)
    (flow,) = section(run).figures()
    assert [(own.left_out, own.reason) for own in flow.stages] == [(0, ""), (7, "broken"), (2, "")]
    assert sum(part.images for part in flow.parts) == flow.stages[-1].images == images
