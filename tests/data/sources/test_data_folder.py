"""A download's root as the dataset: its tables and its folders must not be mistaken for each other."""

import pytest

from medlt.errors import MedltError
from tests.data.layouts_on_disk import (
    edit,
    files_of,
    findings_of,
    labels_of,
    load,
    make_class_folders,
    make_idrid,
    make_table,
    save_picture,
    write_table,
)


def test_idrid_loads_as_it_lies_with_each_part_from_its_own_folder(tmp_path):
    truth = make_idrid(tmp_path)
    manifest = load(tmp_path)
    assert labels_of(manifest) == truth
    for name, part, path in zip(manifest.rows["id"], manifest.rows["given_split"], files_of(manifest), strict=True):
        assert name == f"{part}/{path.stem}" and part in path.parent.name.lower() and path.is_file()
    assert labels_of(load(tmp_path, use_given_split=False)) == truth
    assert set(load(tmp_path, label_column="Risk of macular edema").card.codes) == {"0", "1", "2"}


def test_the_idrid_card_finds_the_grading_set_in_the_whole_download(tmp_path):
    truth = make_idrid(tmp_path / "B. Disease Grading")
    save_picture(tmp_path / "C. Localization" / "1. Original Images" / "a. Training Set" / "IDRiD_001.jpg")
    write_table(tmp_path / "C. Localization" / "Fovea_Training Set_Markups.csv", [["Image No", "X"], ["IDRiD_001", 4]])
    manifest = load("idrid", tmp_path)
    assert labels_of(manifest) == {name: manifest.card.codes[int(grade)] for name, grade in truth.items()}
    assert all("B. Disease" in str(path) for path in files_of(manifest))
    assert manifest.card.ordinal and not manifest.metadata


def test_an_image_missing_from_its_part_is_not_taken_from_another(tmp_path):
    make_idrid(tmp_path)
    (tmp_path / "1. Original Images" / "b. Testing Set" / "IDRiD_003.jpg").unlink()
    assert sum(not path.exists() for path in files_of(load(tmp_path))) == 1


def test_parts_that_name_different_label_columns_are_refused(tmp_path):
    make_idrid(tmp_path)
    edit(next(tmp_path.rglob("b.*.csv")), "Risk of macular edema", "label")
    with pytest.raises(MedltError, match="the same label column in every part"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("table", "images"), [("{}/labels.csv", "{}"), ("{}.csv", "{}_images"), ("labels/{}Labels.csv", "pictures")]
)
def test_other_ways_of_laying_out_parts(tmp_path, table, images):
    for part in ("train", "valid", "test"):
        rows = [[f"{part * (images == 'pictures')}{n}.png", "ab"[n % 2], f"{part}{n}"] for n in range(4)]
        header = "file,label,Patient" if part == "test" else "file,label,patient"
        make_table(tmp_path, header, rows, table.format(part), images.format(part))
    write_table(tmp_path / "test_predictions.csv", [["file", "label"], ["0.png", "b"]])
    manifest = load(tmp_path)
    assert manifest.rows["given_split"].value_counts().to_dict() == {"train": 4, "val": 4, "test": 4}
    assert len(set(files_of(manifest))) == manifest.rows["group"].nunique() == 12 and len(manifest.reading.tables) == 3


def test_a_split_column_tells_files_of_one_name_apart(tmp_path):
    for part in ("train", "test"):
        save_picture(tmp_path / part / "1.png")
    table = write_table(tmp_path / "t.csv", [["image,label,split"], [1, "a", "train"], [1, "b", "test"]])
    assert labels_of(load(table)) == {"test/1": "b", "train/1": "a"}


@pytest.mark.parametrize("folders", ["batch_1 batch_2", "imgs_part_1 imgs_part_2", "images_001 images_002", "A B"])
@pytest.mark.parametrize("header", ["image,label,patient", "img_id,diagnostic,patient_id"])
def test_folders_that_a_table_contradicts_are_not_classes(tmp_path, folders, header):
    rows = [[f"f{n}.png", "xyz"[n % 3], f"p{n}"] for n in range(12)]
    for n, row in enumerate(rows):
        save_picture(tmp_path / folders.split()[n // 6] / row[0])
    write_table(tmp_path / "labels.csv", [[header], *rows])
    with pytest.raises(MedltError, match=r"labels\.csv"):
        load(tmp_path)
    assert load(tmp_path, label_column="none").card.codes == folders.split()


def test_a_table_that_agrees_with_the_folders_or_is_finer_changes_nothing(tmp_path):
    truth = make_class_folders(tmp_path)
    rows = [[f"{name}.png", f"{label} {int(name[-1]) % 2}"] for name, label in truth.items()]
    write_table(tmp_path / "labels.csv", [["path,dx"], *rows])
    manifest = load(tmp_path)
    assert labels_of(manifest) == truth and not manifest.notices


def test_a_table_with_unknown_headings_is_mentioned(tmp_path):
    truth = make_class_folders(tmp_path)
    write_table(tmp_path / "t.csv", [["Bild,Befund"], *([name, "xyz"[n % 3]] for n, name in enumerate(truth))])
    assert "t.csv" in findings_of(load(tmp_path))["unused_table"].message


def test_parts_with_long_names_are_a_split_and_never_classes(tmp_path):
    make_class_folders(tmp_path / "split", splits=("a. Training Set", "b. Testing Set"))
    assert set(load(tmp_path / "split").rows["given_split"]) == {"train", "test"}
    make_class_folders(tmp_path / "bare", {"a. Training Set": 2, "b. Testing Set": 2})
    with pytest.raises(MedltError, match="no class folders"):
        load(tmp_path / "bare")


def test_folders_whose_accents_are_stored_differently_lose_no_image(tmp_path):
    make_class_folders(tmp_path, {"N\u00e9vus": 3, "Ne\u0301vus": 3, "other": 2})
    if len(list(tmp_path.iterdir())) < 3:
        pytest.skip("this file system takes the two names for one")
    manifest = load(tmp_path)
    assert manifest.class_counts()["images"].to_dict() == {"N\u00e9vus": 6, "other": 2}
    assert len(set(files_of(manifest))) == 8
    with pytest.raises(MedltError, match="how their accents are stored"):
        load(write_table(tmp_path / "t.csv", [["path,label"], ["Ne\u0301vus/000.png", "a"]]))


def test_a_test_table_with_one_label_throughout_gets_a_warning(tmp_path):
    for part, labels in (("train", "ab" * 5), ("test", "a" * 10)):
        make_table(tmp_path, "image,label", [[f"{part}{n}.png", x] for n, x in enumerate(labels)], f"{part}.csv")
    assert findings_of(load(tmp_path))["test_labels_alike"].level == "warning"
