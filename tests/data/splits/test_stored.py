import pytest

from medlt.data.splits.stored import inherited_split_settings
from medlt.errors import MedltError
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.run.schema import RunInfo
from tests.data.layouts_on_disk import findings_of
from tests.data.splits.support import ids_in, split_of, table_of


def stored(folder, table, without=(), **settings):
    split, manifest = split_of(table, **settings)
    split = split.drop(index=[*without])
    run = Run(folder)
    run.write_recipe(Recipe.model_validate({"split": settings}))
    run.write_split(split.reset_index())
    run.write_image_digests(manifest.rows[["id", "digest"]])
    card = manifest.card
    run.write_info(RunInfo(classes=card.codes, card=card, has_groups=True, provenance=manifest.provenance))
    return split


@pytest.mark.parametrize("folds", [1, 3])
def test_the_split_stays_when_labels_and_names_change(tmp_path, folds):
    before = stored(tmp_path / "run", table_of(tmp_path / "a"), folds=folds)
    changed = table_of(tmp_path / "b", label=lambda n: "ab"[n // 6 % 2], image=lambda n: f"moved-f{n:02}.png")
    assert split_of(changed, folds=folds)[0]["split"].tolist() != before["split"].tolist()
    after, manifest = split_of(changed, folds=folds, from_run=str(tmp_path / "run"))
    assert after["split"].tolist() == before["split"].tolist() and manifest.provenance.split_from == "run"
    assert after["label"].tolist() == ["ab"[n // 6 % 2] for n in range(60)] * folds


def test_new_images_never_join_or_leak_into_the_test(tmp_path):
    before = stored(tmp_path / "run", table_of(tmp_path / "a"))
    groups = [before["group"][ids_in(before, part)[0]] for part in ("test", "val")] + ["new"]
    grown = table_of(tmp_path / "b", 63, patient=lambda n: f"p{n // 2}" if n < 60 else groups[n - 60])
    after, manifest = split_of(grown, from_run=str(tmp_path / "run"))
    assert after["split"].to_dict() == before["split"].to_dict() | {"f61": "val", "f62": "train"}
    assert manifest.flow[-1].images == 62


def test_new_images_of_a_held_out_site_do_not_train(tmp_path):
    site = {"site": lambda n: "AB"[n >= 40]}
    before = stored(tmp_path / "run", table_of(tmp_path / "a", **site), hold_out="site=B")
    after, manifest = split_of(table_of(tmp_path / "b", 70, **site), hold_out="site=B", from_run=str(tmp_path / "run"))
    assert after["split"].to_dict() == before["split"].to_dict()
    assert manifest.provenance.held_out.values == ("B",)


def test_images_whose_site_was_corrected_to_the_held_out_one_leave_training(tmp_path):
    before = stored(tmp_path / "run", table_of(tmp_path / "a", site=lambda n: "AB"[n >= 40]), hold_out="site=B")
    settings = {"hold_out": "site=B", "from_run": str(tmp_path / "run")}
    after, manifest = split_of(table_of(tmp_path / "b", site=lambda n: "AB"[n >= 37] if n else ""), **settings)
    assert after["split"].to_dict() == before["split"].drop(["f00", "f36", "f37", "f38", "f39"]).to_dict()
    assert manifest.flow[-1].images == 55
    with pytest.raises(MedltError, match=r"2 of that run's test images.*no longer match"):
        split_of(table_of(tmp_path / "c", site=lambda n: "AB"[n >= 42]), **settings)


def test_a_patient_that_the_run_left_out_stays_out_with_their_new_images(tmp_path):
    before = stored(tmp_path / "run", table_of(tmp_path / "a"), without=["f58", "f59"])
    grown = table_of(tmp_path / "b", 61, patient=lambda n: f"p{min(n, 59) // 2}")
    assert split_of(grown, from_run=str(tmp_path / "run"))[0]["split"].to_dict() == before["split"].to_dict()


def test_a_leak_in_the_kept_split_stays_only_when_asked_for(tmp_path):
    table = table_of(tmp_path / "a", split=lambda n: "test" if n > 40 else "train")
    stored(tmp_path / "run", table, keep_leaks=True)
    assert "f40" not in split_of(table, from_run=str(tmp_path / "run"))[0].index
    split, manifest = split_of(table, from_run=str(tmp_path / "run"), keep_leaks=True)
    assert "f40" in split.index and "split_leak" in findings_of(manifest)


def test_folds_that_test_every_image_cannot_be_kept_for_tuning(tmp_path):
    table = table_of(tmp_path / "a")
    stored(tmp_path / "all", table, folds=3)
    with pytest.raises(MedltError, match="none is free to tune on"):
        split_of(table, folds=3, keep_test=True, from_run=str(tmp_path / "all"))
    before = stored(tmp_path / "tuned", table, folds=3, keep_test=True)
    assert split_of(table, folds=3, keep_test=True, from_run=str(tmp_path / "tuned"))[0].index.equals(before.index)


def test_missing_test_images_other_data_and_other_settings_are_named(tmp_path):
    stored(run := tmp_path / "run", table_of(tmp_path / "a"), folds=3)
    assert "split_from_gaps" in findings_of(split_of(table_of(tmp_path / "b", 56), folds=3, from_run=str(run))[1])
    with pytest.raises(MedltError, match="none of its test images"):
        split_of(table_of(tmp_path / "c", image=lambda n: f"g{n:02}.png"), folds=3, from_run=str(run))
    assert inherited_split_settings(run, {})["split.folds"] == 3
    assert inherited_split_settings(run, {"split.keep_leaks": True})["split.keep_leaks"]
    with pytest.raises(MedltError, match="folds to 3, found 2"):
        inherited_split_settings(run, {"split.folds": 2})
