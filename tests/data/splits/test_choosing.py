import pytest

from medlt.data.verdicts import PAIR
from medlt.errors import MedltError
from tests.data.layouts_on_disk import save_picture
from tests.data.splits.support import ids_in, split_of, table_of

TESTED = [f"f{n}" for n in range(49, 60)]


def leaking_table(folder):
    """p20 trains and validates, and p24 validates and is tested."""
    return table_of(folder, split=lambda n: "test" if n > 48 else "val" if n > 40 else "train")


def notices(manifest):
    return {notice.kind: notice for notice in manifest.notices}


def test_a_given_split_keeps_its_test_side_and_loses_what_leaks(tmp_path):
    split, manifest = split_of(leaking_table(tmp_path))
    assert ids_in(split, "test") == TESTED and ids_in(split, "val") == [f"f{n}" for n in range(41, 48)]
    assert len(ids_in(split, "train")) == 40 and manifest.flow[-1].images == len(split) == 58
    notice = notices(manifest)["split_leak_removed"]
    assert notice.examples == ("f40", "f48") and "1 training image and 1 validation image" in notice.message


def test_validation_that_is_carved_from_training_shares_no_patient_with_the_test(tmp_path):
    split = split_of(table_of(tmp_path, split=lambda n: "test" if n > 40 and n % 2 else "train"))[0]
    assert len(ids_in(split, "test")) == 10 and split.groupby("group")["split"].nunique().max() == 1


def test_a_published_split_can_be_kept_exactly(tmp_path):
    split, manifest = split_of(leaking_table(tmp_path), keep_leaks=True)
    assert split["split"].tolist() == manifest.rows["given_split"].tolist()
    assert notices(manifest)["split_leak"].examples == ("p20: f40 (train), f41 (val)", "p24: f48 (val), f49 (test)")


def test_a_split_that_leaks_throughout_is_refused_by_its_cause(tmp_path):
    with pytest.raises(MedltError, match=r"(?s)use_given_split=false.*leaks.*30 training.*keep_leaks"):
        split_of(table_of(tmp_path, split=lambda n: ["train", "test"][n % 2]))


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ({}, {"seed": 3}),
        ({"split": lambda n: "test" if n > 48 else "train"}, {}),
        ({"split": lambda n: "test" if n > 48 else "train"}, {"keep_leaks": True}),
        ({"split": lambda n: "val" if n > 48 else "train"}, {}),
        ({"site": lambda n: "AB"[n > 48]}, {"hold_out": "site=B"}),
    ],
)
def test_folds_for_tuning_never_meet_a_patient_of_the_single_test_split(tmp_path, columns, settings):
    table = table_of(tmp_path, **columns)
    single, folds = split_of(table, **settings)[0], split_of(table, folds=3, keep_test=True, **settings)[0]
    others = single[~single["group"].isin(single["group"][single["split"] == "test"])]
    assert sorted(ids_in(folds, "test")) == sorted(set(folds.index)) == others.index.tolist()


def added(folder, *names):
    for name in names:
        save_picture(folder / name)
    (folder / "c.csv").write_text("id,verdict,label\n" + "".join(f"{folder / name},relabel,a\n" for name in names))
    return {"corrections": str(folder / "c.csv")}


def test_a_newly_labelled_image_of_no_known_site_does_not_train_beside_a_held_out_one(tmp_path):
    table = table_of(tmp_path / "data", site=lambda n: "AB"[n >= 40])
    split, manifest = split_of(table, added(tmp_path, "x.png"), hold_out="site=B")
    assert len(split) == manifest.flow[-1].images == 60 and "added_left_out" in notices(manifest)


def test_a_newly_labelled_image_of_a_patient_set_aside_is_not_tuned_on(tmp_path):
    table = table_of(tmp_path / "data", image=lambda n: f"p{n // 2}_{n}.png")
    pattern = {"group_pattern": r"(p\d+)_"}
    single = split_of(table, pattern)[0]
    names = [f"{single['group'][ids_in(single, part)[0]]}_new.png" for part in ("test", "train")]
    split = split_of(table, pattern | added(tmp_path, *names), folds=3, keep_test=True)[0]
    assert [str(tmp_path / name) in split.index for name in names] == [False, True]


@pytest.mark.parametrize("settings", [{}, {"hold_out": "site=B"}])
def test_the_twin_of_an_image_set_aside_is_not_tuned_on_and_nor_is_its_patient(tmp_path, settings):
    table = table_of(tmp_path / "data", site=lambda n: "AB"[n >= 48])
    single = split_of(table, **settings)[0]
    tested, twin = ids_in(single, "test")[0], ids_in(single, "train")[0]
    (tmp_path / "c.csv").write_text(f"id,verdict\n{twin}{PAIR}{tested},confirm\n")
    split, manifest = split_of(table, {"corrections": str(tmp_path / "c.csv")}, folds=3, keep_test=True, **settings)
    kept = single[(single["split"] != "test") & (single["group"] != single["group"][twin])]
    assert sorted(set(split.index)) == kept.index.tolist() and manifest.flow[-1].images == len(kept)
