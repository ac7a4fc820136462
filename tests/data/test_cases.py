"""From a table with a case column to cached cases."""

import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from medlt.data.preparation import examine, prepare
from medlt.data.sources.loading import load_manifest
from medlt.errors import MedltError
from medlt.model.seen import identities, why_seen
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.image_settings import ImageSettings

SMALL = ImageSettings(size=16)


@pytest.fixture
def table(tmp_path):
    """Six synthetic studies of one to three images, two to a patient."""
    random, rows = np.random.default_rng(0), []
    for study in range(6):
        for view in ("CC", "MLO", "XCC")[: 1 + study % 3]:
            name = f"s{study}-{view}.png"
            Image.fromarray(random.integers(0, 256, (16, 16), dtype=np.uint8)).save(tmp_path / name)
            rows.append([name, "ab"[study % 2], f"s{study}", f"p{study // 2}", view, "FM"[study // 3]])
    return pd.DataFrame(rows, columns=["image", "label", "exam", "patient", "view", "sex"])


def read(table, folder, **settings):
    table.to_csv(folder / "labels.csv", index=False)
    return load_manifest(folder / "labels.csv", None, DataSettings(**{"case_column": "exam"} | settings))


def test_a_case_is_one_row_however_its_rows_are_ordered_spelled_or_left_blank(table, tmp_path):
    clean = read(table, tmp_path, view_column="view")
    assert clean.rows["id"].tolist() == [f"s{study}" for study in range(6)]
    assert clean.rows["group"].tolist() == ["p0", "p0", "p1", "p1", "p2", "p2"]
    assert clean.rows["sex"].tolist() == list("FFFMMM") and "view" not in clean.rows
    assert clean.rows["source"][2][1:] == (("s2-CC", "s2-MLO", "s2-XCC"), ("CC", "MLO", "XCC"))
    assert [(step.step, step.images) for step in clean.flow] == [("Labelled cases", 6)]

    untidy = table.copy()
    untidy.loc[untidy["view"] != "CC", ["label", "patient", "sex"]] = ""
    untidy.loc[5, "exam"], untidy.loc[0, "view"] = "S2 ", "cc"
    untidy = pd.concat([untidy, untidy[3:4]]).sample(frac=1, random_state=0)
    assert read(untidy, tmp_path, view_column="view").rows.equals(clean.rows)


@pytest.mark.parametrize(("column", "value"), [("label", "b"), ("patient", "p9"), ("exam", "")])
def test_rows_that_disagree_or_name_no_case_are_refused(table, tmp_path, column, value):
    table.loc[4, column] = value
    with pytest.raises(MedltError, match=f"for the case 's2'.*'{value}' .line 6" if value else "none on line 6"):
        read(table, tmp_path)


def test_folders_are_cases_in_a_table_and_in_class_folders(table, tmp_path):
    for row in table.itertuples():
        (folder := tmp_path / "classes" / row.label / row.exam).mkdir(parents=True, exist_ok=True)
        (tmp_path / row.image).rename(folder / row.image)
    folders = table.assign(folder="classes/" + table["label"] + "/" + table["exam"]).drop_duplicates("exam")
    by_class = DataSettings(subfolders="patients", case_column="patient_id")
    for manifest in (
        read(folders[["folder", "label"]], tmp_path, case_column="folder"),
        load_manifest(tmp_path / "classes", None, by_class),
    ):
        sizes = {name[-2:]: len(source.paths) for name, source in manifest.rows[["id", "source"]].to_numpy()}
        assert sizes == table["exam"].value_counts().to_dict()


def test_one_shared_image_joins_two_cases_and_counts_as_seen_but_a_blank_one_does_not(table, tmp_path):
    (tmp_path / "s5-XCC.png").write_bytes((tmp_path / "s1-MLO.png").read_bytes())
    for name in ("s2-XCC.png", "s4-MLO.png"):
        Image.new("L", (16, 16)).save(tmp_path / name)
    prepared = prepare(read(table.drop(columns="patient"), tmp_path), SMALL, DataSettings())
    assert prepared.manifest.rows["group"].tolist() == ["s0", "s1", "s2", "s3", "s4", "s1"]
    known = identities(prepared)
    assert (why_seen(known, known.loc[[1, 2]], separate_ids=True) != "").tolist() == [0, 1, 1, 0, 0, 1]


def test_a_case_with_a_missing_image_is_left_out_whole_and_the_rest_stay_aligned(table, tmp_path):
    (tmp_path / "s1-MLO.png").unlink()
    prepared = examine(read(table, tmp_path), SMALL, DataSettings())
    assert "s1" not in prepared.manifest.rows["id"].tolist()
    assert "1 of the 12 labelled images is missing" in prepared.manifest.notices[0].message
    for row, source in enumerate(prepared.manifest.rows["source"]):
        cached = prepared.images[prepared.images.cases.pictures([row])][:, 0].numpy()
        assert (cached == [np.asarray(Image.open(path)) for path in source.paths]).all()


def test_volumes_are_cached_as_their_slices_up_to_a_limit(tmp_path):
    for number in range(4):
        voxels = np.zeros((16, 16, 8), np.uint8) + (10 * np.arange(8) + number).astype(np.uint8)
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), tmp_path / f"{number}.nii")
    table = pd.DataFrame({"image": [f"{number}.nii" for number in range(4)], "label": list("abab"), "exam": "one"})
    settings = ImageSettings(size=16, slices=8, window=(0, 255))
    images = prepare(read(table, tmp_path, case_column=None), settings, DataSettings()).images
    assert images.shape == (32, 1, 16, 16)
    assert images[images.cases.pictures([2])][:, 0, 0, 0].tolist() == list(range(2, 80, 10))
    with pytest.raises(MedltError, match="2,048 images or slices, and the limit is 2,000"):
        prepare(read(table.assign(label="a"), tmp_path), ImageSettings(size=16, slices=512), DataSettings())
