import pandas as pd
import pytest

from medlt.data.corrections import copy_corrections
from medlt.data.verdicts import COLUMNS, PAIR, read_corrections
from medlt.errors import MedltError
from medlt.recipe.data_settings import DataSettings
from medlt.run.folder import Run
from medlt.run.provenance import SOURCE_LABEL, Corrected
from tests.data.layouts_on_disk import findings_of, save_picture
from tests.data.splits.support import ids_in, split_of, table_of
from tests.multi_label_data import make_multi_label_data
from tests.support import train_tiny

OTHER = {"a": "b", "b": "a"}


@pytest.fixture
def table(tmp_path):
    return table_of(tmp_path / "data")


def verdicts(folder, *rows, **data):
    pd.DataFrame([[*row, *[""] * 6][:8] for row in rows], columns=COLUMNS).to_csv(folder / "c.csv", index=False)
    return {"corrections": str(folder / "c.csv"), **data}


def warnings_of(manifest):
    return {notice.kind for notice in manifest.notices if notice.level == "warning"}


EARLY, LATE = "2026-03-01T12:00:00+05:00", "2026-03-01 08:00:00+00:00"


@pytest.mark.parametrize(
    ("rows", "label", "is_disputed"),
    [
        ([("relabel", "b", "R1"), ("unsure", "", "R2"), ("note", "", "R1")], "b", False),
        ([("exclude", "", "R1"), ("unsure", "", "R2")], None, False),
        ([("relabel", "b", "R1"), ("unsure", "", "r1.")], "a", False),
        ([("relabel", "b", "R1"), ("confirm", "B", "R2")], "b", False),
        ([("confirm", "", "R1"), ("relabel", "a", "R2")], "a", False),
        ([("confirm", "a", "R1"), ("confirm", "a", "R2"), ("relabel", "b", "R3")], "a", True),
        ([("relabel", "b", "R1"), ("exclude", "", "R2")], "a", True),
        ([("confirm", "", "R1"), ("relabel", "b", "R2"), ("relabel", "b", "R1")], "b", False),
        ([("confirm", "", "R1"), ("exclude", "", "R2"), ("relabel", "b", "R3", "", "", "Yes")], "b", False),
        ([("relabel", "b", "R3", "", "", "yes"), ("exclude", "", "R4")], "a", True),
        ([("relabel", "b", "R3", LATE, "", "yes"), ("exclude", "", "R2", EARLY)], "b", False),
        ([("confirm", "a", "R1", LATE), ("relabel", "b", "R1", EARLY)], "a", False),
        ([("confirm", "a", "R1", LATE), ("relabel", "b", "R1")], "b", False),
        ([("relabel", "b", "R1", "1/3/26"), ("relabel", "b", "R2", "yesterday")], "b", False),
    ],
)
def test_what_the_reviewers_verdicts_come_to(tmp_path, table, rows, label, is_disputed):
    name = split_of(table)[0].query("split == 'train' and label == 'a'").index[0]
    after, manifest = split_of(table, verdicts(tmp_path, *((name, *row) for row in rows)))
    assert (after["label"].get(name), "disputed_verdicts" in warnings_of(manifest)) == (label, is_disputed)


def test_a_time_that_decides_must_be_readable(tmp_path, table):
    rows = [("f00", "confirm", "", "R1", "3/8/2026"), ("f00", "exclude", "", "R1", "4/3/2026")]
    with pytest.raises(MedltError, match="line 2: expected a time such as"):
        split_of(table, verdicts(tmp_path, *rows))


@pytest.mark.parametrize("saved_as", ["cp1252", "utf-8"])
def test_a_runs_copy_means_the_same_in_another_folder(tmp_path, table, saved_as):
    name = ids_in(split_of(table)[0], "train")[0]
    (tmp_path / "néw.png").touch()
    rows = f"id;verdict;label;reviewer\nnéw.png;relabel;b;Médecin\ndata/{name}.png;exclude;;Médecin\n"
    (tmp_path / "c.csv").write_text(rows, encoding=saved_as)
    settings = {"corrections": str(tmp_path / "c.csv"), "encoding": "cp1252"}
    first, manifest = split_of(table, settings)
    assert manifest.provenance.corrected == Corrected(added=1, excluded=1)
    copy_corrections(manifest, DataSettings(**settings), copy := tmp_path / "run/corrections.csv")
    assert split_of(table, settings | {"corrections": str(copy)})[0].equals(first)


def test_the_last_verdict_stands_and_the_test_split_is_left_alone(tmp_path, table):
    before = split_of(table)[0]
    (first, second, third, *_), tested = ids_in(before, "train"), ids_in(before, "test")
    swapped = before["label"].map(OTHER)
    rows = [(name, "relabel", swapped[name]) for name in (first, second, tested[0])]
    rows += [
        (first, "confirm", swapped[first]),
        (f"{second}.png", "Confirm"),
        (third, "exclude"),
        (tested[1], "exclude"),
        (tested[2], "unsure"),
    ]
    after, manifest = split_of(table, verdicts(tmp_path, *rows))
    expected = before.drop(third)
    expected.loc[first, "label"] = swapped[first]
    assert after.astype(object).equals(expected.astype(object))
    assert manifest.provenance.corrected == Corrected(relabelled=1, excluded=1, test_left_alone=2)
    assert manifest.flow[-1].images == 59

    after, manifest = split_of(table, verdicts(tmp_path, *rows, correct_test_labels=True))
    assert after.loc[tested[0], ["label", SOURCE_LABEL]].tolist() == [swapped[tested[0]], before["label"][tested[0]]]
    assert ids_in(after, "test") == tested and manifest.provenance.corrected.test_relabelled == 1


def test_in_folds_an_image_is_corrected_only_where_it_is_not_tested(tmp_path, table):
    after = split_of(table, verdicts(tmp_path, ("f00", "relabel", "b"), ("f01", "exclude")), folds=3)[0]
    assert sorted(zip(after["split"]["f00"] == "test", after["label"]["f00"], strict=True)) == [
        (False, "b"),
        (False, "b"),
        (True, "a"),
    ]
    assert after["split"]["f01"] == "test"


def test_a_test_images_twin_leaves_training_and_a_validation_images_follows_it(tmp_path, table):
    before = split_of(table)[0]
    train, val, test = (ids_in(before, part) for part in ("train", "val", "test"))
    pairs = [(train[0] + PAIR + test[0], "confirm"), (train[2] + PAIR + val[0], "confirm")]
    after, manifest = split_of(table, verdicts(tmp_path, *pairs, (train[4] + PAIR + test[0], "exclude")))
    assert ids_in(after, "train") == train[4:] and ids_in(after, "val") == sorted(val + train[2:4])
    assert after["group"][test].tolist() == before["group"][test].tolist()
    assert manifest.provenance.corrected == Corrected(twins_joined=2)


def test_newly_labelled_images_train_unless_their_patient_is_tested(tmp_path):
    table = table_of(tmp_path / "data", image=lambda n: f"p{n // 2}-{n % 2}.png")
    pattern = {"group_pattern": r"p\d+"}
    before = split_of(table, pattern)[0]
    new = [tmp_path / f"{name}-9.png" for name in ("p77", "p78", before["group"][ids_in(before, "test")[0]], "p79")]
    for path in new:
        path.touch()
    rows = [(new[0], "relabel", "A"), (new[1].name, "confirm", "orf"), (new[2], "relabel", "b"), (new[3], "exclude")]
    after, manifest = split_of(table, verdicts(tmp_path, *rows, **pattern))
    assert after["split"].to_dict() == before["split"].to_dict() | dict.fromkeys(map(str, new[:2]), "train")
    assert after["label"][list(map(str, new[:2]))].tolist() == ["a", "orf"] and manifest.card.codes == ["a", "b", "orf"]
    assert manifest.provenance.corrected == Corrected(added=2) and "new_class" in findings_of(manifest)


@pytest.mark.parametrize(
    ("row", "said"),
    [
        (("f99", "exclude"), "line 2: 'f99' is neither"),
        (("f00", "relabel", "c"), "line 2: unknown label 'c'"),
        (("c.csv", "relabel", "unknown"), "line 2: unknown label 'unknown'"),
        (("f00", "relabel"), "line 2: expected the new label"),
        (("f00", "drop"), "line 2: expected an id and one of"),
    ],
)
def test_a_verdict_that_cannot_be_applied_is_refused(tmp_path, table, row, said):
    with pytest.raises(MedltError, match=said):
        split_of(table, verdicts(tmp_path, row))


def test_a_users_own_columns_are_kept(tmp_path):
    (path := tmp_path / "c.csv").write_text("My Note;Verdict;ID\nlook again;unsure;f00\n")
    assert read_corrections(path).to_dict("records") == [
        dict.fromkeys(COLUMNS, "") | {"id": "f00", "verdict": "unsure", "My Note": "look again"}
    ]


def test_no_verdicts_change_nothing(tmp_path, table):
    assert split_of(table, verdicts(tmp_path))[0].astype(object).equals(split_of(table)[0].astype(object))


@pytest.mark.slow
def test_findings_are_corrected_and_a_site_held_out_in_a_whole_run(tmp_path):
    table = make_multi_label_data(tmp_path / "data", images=120)
    source = table.read_bytes()
    first = Run(train_tiny(table, tmp_path / "first", hold_out="sex=F", epochs=1))
    before = first.read_split().set_index("id")
    name = before.index[(before["split"] == "train") & (before["label"] != "")][0]
    save_picture(new := tmp_path / "new.png")
    file = verdicts(tmp_path, (name, "relabel", ""), (new, "relabel", "notch|spot?"))["corrections"]
    second = Run(train_tiny(table, tmp_path / "second", split_from=first.path, corrections=file, epochs=1))
    after, provenance = second.read_split().set_index("id"), second.read_info().provenance
    assert after["label"].to_dict() == before["label"].to_dict() | {name: ""}
    assert ids_in(after, "test") == before.index[before["sex"] == "F"].tolist() and table.read_bytes() == source
    assert (provenance.corrected, provenance.held_out.values) == (Corrected(relabelled=1), ("F",))


def test_added_images_are_not_counted_as_lost_to_a_hold_out(tmp_path):
    table = table_of(tmp_path / "data", clinic=lambda n: "North" if n < 15 else "South")
    for name in ("x1.png", "x2.png"):
        save_picture(tmp_path / name)
    added = verdicts(tmp_path, ("x1.png", "relabel", "a"), ("x2.png", "relabel", "b"))
    split, manifest = split_of(table, added, hold_out="clinic=North")
    assert [step.images for step in manifest.flow[-3:]] == [62, 61, 59] and len(split) == 59


def test_a_twin_of_a_tested_patients_image_that_was_left_out_does_not_train(tmp_path):
    table = table_of(tmp_path / "data", split=lambda n: "test" if n > 48 else "train")  # f48 and f49 are one patient
    after = split_of(table, verdicts(tmp_path, (f"f00{PAIR}f48", "confirm")))[0]
    assert not {"f00", "f01", "f48"} & set(after.index) and len(after) == 57
