import re
from functools import partial

import numpy as np
import pandas as pd
import pytest

from medlt.recipe.schema import Recipe
from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Table
from medlt.reporting.results import read_results
from medlt.reporting.sections.long_tail import LongTail
from medlt.reporting.sections.participants import FEW, HIDDEN, Participants
from medlt.run.notices import FlowStep
from tests.reporting.synthetic_runs import make_findings_run, make_run


def section(run):
    return Participants(Analysis(read_results(run)))


def rows_of(run):
    return {row[0]: row[1:] for block in section(run).blocks() for row in getattr(block, "rows", ())}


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


@pytest.mark.parametrize(("unit", "folds"), [("image", 1), ("group", 1), ("image", 3)])
def test_no_subgroup_gives_away_a_count_that_table_1_hides(tmp_path, unit, folds):
    run = make_run(tmp_path, {"NV": 150, "MEL": 150}, folds=folds)
    split = run.read_split()
    tested = split.query("split == 'test'")["group"].unique()
    trained = split["group"][~split["group"].isin(tested)].unique()
    status = dict.fromkeys([*tested[:2], *trained[:9]], "positive") | dict.fromkeys(tested[2::5], "declined")
    run.write_split(
        split[split.columns.difference(["age", "site"])].assign(hiv=split["group"].map(status).fillna("no"))
    )
    rows = rows_of(run)
    assert rows["positive" if folds == 1 else "(all others)"][-1] == rows["declined"][-1] == HIDDEN
    shown = {own.level: own for own in Analysis(read_results(run).per(unit)).subgroups if own.column == "hiv"}
    assert set(shown) == {"no", "(all others)"}


def test_a_coarser_column_gives_away_no_hidden_count(tmp_path):
    run = make_run(tmp_path, {"NV": 200, "MEL": 200}, most_images=1)
    split = run.read_split()
    rank, is_test = split.groupby("split").cumcount(), split["split"] == "test"
    clinic = pd.Series(np.select([rank < np.where(is_test, 2, 9), rank % 5 == 0, rank % 2 == 0], list("XZW"), "Y"))
    run.write_split(split.assign(clinic=clinic, country=clinic.map({"X": "A", "Y": "A", "Z": "B", "W": "C"})))
    rows = rows_of(run)
    assert {name for name in "WXYZABC" if rows[name][2] == HIDDEN} == set("XZAB")
    assert HIDDEN not in rows["female"] and not {own.level for own in section(run).analysis.subgroups} & set("XZAB")


@pytest.mark.parametrize(
    ("make", "code"),
    [
        (partial(make_run, groups={"NV": 150, "MEL": 150, "DF": 10}), "DF"),
        (partial(make_findings_run, shares={"Effusion": 0.3, "Hernia": 0.04}, patients=300, unknown=0), "Hernia"),
    ],
)
def test_a_value_whose_hidden_count_is_a_label_s_is_never_named(tmp_path, make, code):
    run = make(tmp_path)
    split = run.read_split()
    others = np.array(["declined", "no", "no", "refused", "no", "no", "no"])[pd.factorize(split["group"])[0] % 7]
    run.write_split(split.assign(hiv=np.where(split["label"].str.contains(code), "positive", others)))
    rows = rows_of(run)
    assert "no" in rows and "positive" not in rows and HIDDEN not in rows["no"]


def test_a_protocol_s_attributes_give_away_no_hidden_count(tmp_path):
    run = make_run(tmp_path, {"NV": 150, "MEL": 150}, protocol="glt", most_images=1)
    split = run.read_split()
    rank = split.groupby("split").cumcount()
    status = np.select([rank < np.where(split["split"] == "test", 2, 9), rank % 4 == 0], ["positive", "declined"], "no")
    run.write_split(split.assign(hiv=status, attribute=status))
    run.write_recipe(Recipe(split={"protocol": "glt", "attributes": ["hiv"]}))
    shown = str(list(LongTail(section(run).analysis).blocks()))
    assert "Many: no" in shown and "positive" not in shown and "declined" not in shown


def test_subgroups_have_the_bands_of_table_1_so_that_none_differ_by_a_few_people(tmp_path):
    run = make_run(tmp_path)
    run.write_split(run.read_split().rename(columns={"age": "weight"}))
    bands = {own.level for own in section(run).analysis.subgroups if own.column == "weight"}
    assert len(bands) == 4 and bands <= set(rows_of(run))


def test_table_1_shows_no_small_count_and_the_labels_have_a_table_of_their_own(tmp_path):
    run = make_run(tmp_path, {"NV": 100, "MEL": 100, "DF": 1}, most_images=1)
    split = run.read_split()
    run.write_split(split.assign(sex=split["sex"].mask(split.index == 0, "")))
    first, labels = (block for block in section(run).blocks() if isinstance(block, Table))
    assert not [cell for row in first.rows for cell in row[1:] if re.match(r"[1-4] \(", cell)]
    assert labels.rows[-1][:2] == ["Dermatofibroma", "1 (1%)"]


@pytest.mark.parametrize("missing", ["", "Unknown", "?"])
def test_a_few_missing_values_hide_nothing(tmp_path, missing):
    run = make_run(tmp_path)
    split = run.read_split()
    split.loc[split["group"] == split.query("split == 'test'")["group"].iloc[0], "sex"] = missing
    run.write_split(split[split.columns.difference(["age", "site"], sort=False)])
    rows, lesions = rows_of(run), split.query("split == 'test'").drop_duplicates("group")
    assert rows["(unknown)"][2] == FEW
    assert rows["female"][2].startswith(f"{(lesions['sex'] == 'female').sum()} (")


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
