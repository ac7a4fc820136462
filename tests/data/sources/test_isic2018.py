import shutil
from functools import partial

import pytest

from medlt.data.splits.stratified import make_split
from medlt.errors import MedltError
from medlt.recipe.split_settings import SplitSettings
from tests.data.layouts_on_disk import (
    edit,
    files_of,
    findings_of,
    isic_cases,
    labels_of,
    load,
    make_isic_challenge,
    make_isic_dataverse,
    make_isic_kaggle,
    save_picture,
)

LESIONS = {image: lesion for image, _, lesion in isic_cases()}
LAYOUTS = {
    "challenge": make_isic_challenge,
    "challenge, nested": partial(make_isic_challenge, nested=True),
    "challenge, all parts": partial(make_isic_challenge, official=True),
    "kaggle": make_isic_kaggle,
    "dataverse": make_isic_dataverse,
    "dataverse, .tab": partial(make_isic_dataverse, table="HAM10000_metadata.tab"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_every_image_its_label_lesion_and_file(tmp_path, layout):
    truth = LAYOUTS[layout](tmp_path / "unpacked" / "archive")
    manifest = load("isic2018", tmp_path)
    assert labels_of(manifest) == truth
    assert LESIONS.items() <= dict(zip(manifest.rows["id"], manifest.rows["group"], strict=True)).items()
    assert [path.name for path in files_of(manifest) if path.is_file()] == [f"{name}.jpg" for name in sorted(truth)]


def test_the_split_is_the_same_whichever_download_it_came_from(tmp_path):
    splits = []
    for name in ("challenge", "kaggle"):
        LAYOUTS[name](tmp_path / name)
        splits.append(make_split(load("isic2018", tmp_path / name), SplitSettings())[["id", "split"]])
    assert splits[0].equals(splits[1])


def test_metadata_is_tidied_and_unknown_stays_unknown(tmp_path):
    make_isic_kaggle(tmp_path)
    rows = load("isic2018", tmp_path).rows[["sex", "age", "site"]]
    assert rows.iloc[0].tolist() == ["", "", ""]
    assert rows.iloc[2].tolist() == ["male", "70", "lower extremity"]


@pytest.mark.parametrize("layout", ["challenge, all parts", "dataverse"])
def test_the_official_test_set_is_used_and_validation_comes_from_training(tmp_path, layout):
    truth = LAYOUTS[layout](tmp_path)
    manifest = load("isic2018", tmp_path)
    parts = make_split(manifest, SplitSettings()).groupby("split")["id"].agg(set)
    assert parts["test"] == truth.keys() - LESIONS.keys()
    assert parts["val"] < LESIONS.keys()
    assert "official ISIC 2018 test set, of 14 images" in findings_of(manifest)["official_test_set"].message


def test_test_labels_without_their_images_are_left_out_with_a_note(tmp_path):
    make_isic_challenge(tmp_path, official=True)
    shutil.rmtree(tmp_path / "ISIC2018_Task3_Test_Input")
    manifest = load("isic2018", tmp_path)
    assert labels_of(manifest).keys() == LESIONS.keys() and not manifest.rows["given_split"].any()
    assert any("labels here but no images" in finding.message for finding in manifest.notices)


def test_test_images_without_labels_are_left_out_with_a_note(tmp_path):
    make_isic_challenge(tmp_path, official=True)
    shutil.rmtree(tmp_path / "ISIC2018_Task3_Test_GroundTruth")
    assert len(findings_of(load("isic2018", tmp_path))["unlabelled"].examples) == 14


def test_without_the_lesion_table_there_are_no_groups(tmp_path):
    make_isic_challenge(tmp_path, groupings=False)
    assert not load("isic2018", tmp_path).has_groups


def test_a_missing_image_keeps_its_row_so_that_it_is_reported(tmp_path):
    truth = make_isic_challenge(tmp_path)
    (gone := tmp_path / "ISIC2018_Task3_Training_Input" / "ISIC_0024310.jpg").unlink()
    manifest = load("isic2018", tmp_path)
    assert labels_of(manifest) == truth and gone in files_of(manifest)


def test_no_data_says_where_it_looked_and_how_to_go_on(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(MedltError, match=r"data.isic2018 and found no such.*HAM10000.*medlt download.*train demo"):
        load("isic2018")
    (tmp_path / "archive.zip").touch()
    with pytest.raises(MedltError, match=r"archives to unpack: archive\.zip"):
        load("isic2018", tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("ISIC_0024308,nv", "ISIC_0024308,scc", "line 4: unknown label 'scc'"),
        ("ISIC_0024308,nv", ",nv", "line 4: expected an image id"),
        ("ISIC_0024308,nv", "ISIC_0024330,nv", "one label for the image ISIC_0024330, found 'NV'.*'MEL'"),
        ("lesion_id,image_id,dx,", "a,b,c,", "found the columns 'a', 'b', 'c'"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(tmp_path, old, new, cause):
    make_isic_kaggle(tmp_path)
    edit(tmp_path / "HAM10000_metadata.csv", old, new)
    with pytest.raises(MedltError, match=cause):
        load("isic2018", tmp_path)


def test_a_row_with_two_ones_is_refused(tmp_path):
    make_isic_challenge(tmp_path, nested=True)
    edit(tmp_path / "ISIC2018_Task3_Training_GroundTruth.csv", "ISIC_0024307,0.0", "ISIC_0024307,1.0")
    with pytest.raises(MedltError, match="line 3: expected one 1"):
        load("isic2018", tmp_path)


def test_two_different_files_with_one_id_are_refused(tmp_path):
    make_isic_challenge(tmp_path)
    save_picture(tmp_path / "resized" / "ISIC_0024306.jpg", size=(8, 8))
    with pytest.raises(MedltError, match="two that differ"):
        load("isic2018", tmp_path)


def test_a_users_own_tables_of_parts_are_a_given_split_and_not_the_official_one(tmp_path):
    make_isic_kaggle(tmp_path)
    header, *lines = (tmp_path / "HAM10000_metadata.csv").read_text().splitlines()
    (tmp_path / "HAM10000_metadata.csv").unlink()
    for start, part in enumerate(("train", "val", "test")):
        (tmp_path / f"{part}.csv").write_text("\n".join([header, *lines[start::3]]))
    manifest = load("isic2018", tmp_path)
    assert len(manifest.rows) == len(lines) and set(manifest.rows["given_split"]) == {"train", "val", "test"}
    assert not {"official_test_set", "part_not_used"} & findings_of(manifest).keys()
