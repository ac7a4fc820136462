"""A download's root as the dataset: its tables and its folders must not be mistaken for each other."""

import json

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


RIVALS = {
    "t.csv": lambda names: "Bild,Befund\n" + "".join(f"{name},{'xyz'[n % 3]}\n" for n, name in enumerate(names)),
    "with_ids.csv": lambda names: (
        "Bild,Fall,Befund\n" + "".join(f"{name},c{n // 2},{'xyz'[n % 3]}\n" for n, name in enumerate(names))
    ),
    "by_study.csv": lambda names: "study_id,diagnosis\n" + "".join(f"{n},{'xy'[n % 2]}\n" for n in range(9)),
    "by_patient.csv": lambda names: "patient,abnormal\n" + "".join(f"{n},{n % 2}\n" for n in range(9)),
    "no_header.csv": lambda names: "".join(f"{name}.png,{n % 3}\n" for n, name in enumerate(names)),
    "export.json": lambda names: json.dumps([{"image": f"{name}.png", "choice": "x"} for name in names]),
    "annotations.xml": lambda names: "".join(f'<image name="{name}.png"/>' for name in names),
    "labels.parquet": lambda names: "PAR1",
    "other_encoding.csv": lambda names: "image,label\n\0",
}


@pytest.mark.parametrize("name", RIVALS)
def test_folders_are_no_classes_unasked_while_another_file_may_hold_the_labels(tmp_path, name):
    truth = make_class_folders(tmp_path)
    (tmp_path / name).write_text(RIVALS[name](truth))
    with pytest.raises(MedltError, match=f"look like classes, but {name}"):
        load(tmp_path)
    assert labels_of(load(tmp_path, label_column="none")) == truth


def test_files_that_hold_no_labels_leave_the_folders_alone(tmp_path):
    truth = make_class_folders(tmp_path)
    rows = [[name, n // 2, "FM"[n % 2], "AB"[n % 3 > 0], 30 + n % 5] for n, name in enumerate(truth)]
    write_table(tmp_path / "details.csv", [["file,patient,Sex,Scanner model,age"], *rows])
    write_table(tmp_path / "classes.csv", [["label,name"], [0, "benign"], [1, "malignant"]])
    write_table(tmp_path / "all.txt", [[f"{name}.png"] for name in truth])
    (tmp_path / "benign" / "000.json").write_text('{"file": "000.png", "exposure": 3}')
    assert labels_of(load(tmp_path)) == truth


@pytest.mark.parametrize("names", [["p10/p10000032/1", "p11/p11000011/1"], ["ab/ab12f0", "0c/0c99d1"]])
def test_folders_that_only_begin_the_names_inside_them_are_no_classes(tmp_path, names):
    for name in names:
        save_picture(tmp_path / f"{name}.png")
    with pytest.raises(MedltError, match="only begin the names"):
        load(tmp_path)


def test_a_second_version_of_a_part_and_unlabelled_folders_are_left_out(tmp_path):
    truth = make_class_folders(tmp_path, {"a": 2, "b": 2}, ("train", "test"))
    make_class_folders(tmp_path, {"a": 2, "b": 1}, ("auto_test", "unlabeled"))
    make_class_folders(tmp_path, {"no_label": 1}, ("train",))
    manifest = load(tmp_path)
    counts = {kind: len(notice.examples) for kind, notice in findings_of(manifest).items()}
    assert labels_of(manifest) == truth and counts == {"other_part": 6, "missing_labels": 1}
    (tmp_path / "test").rename(tmp_path / "manual_test")
    with pytest.raises(MedltError, match="one test part, found auto_test, manual_test"):
        load(tmp_path)


def test_a_second_table_for_one_part_is_refused(tmp_path):
    for part in ("train", "test", "test_cropped"):
        make_table(tmp_path, "image,label", [[f"{part}{n}.png", "ab"[n]] for n in range(2)], f"{part}.csv")
    with pytest.raises(MedltError, match=r"test_cropped\.csv.*Move the others"):
        load(tmp_path)


def test_parts_with_long_names_are_a_split_and_never_classes(tmp_path):
    make_class_folders(tmp_path / "split", splits=("a. Training Set", "b. Testing Set"))
    assert set(load(tmp_path / "split").rows["given_split"]) == {"train", "test"}
    make_class_folders(tmp_path / "bare", {"a. Training Set": 2, "b. Testing Set": 2})
    with pytest.raises(MedltError, match="no class folders"):
        load(tmp_path / "bare")


def test_folders_whose_accents_are_stored_differently_are_refused(tmp_path):
    make_class_folders(tmp_path, {"N\u00e9vus": 3, "Ne\u0301vus": 3, "other": 2})
    if len(list(tmp_path.iterdir())) < 3:
        pytest.skip("this file system takes the two names for one")
    for dataset in (tmp_path, write_table(tmp_path / "t.csv", [["path,label"], ["Ne\u0301vus/000.png", "a"]])):
        with pytest.raises(MedltError, match="accents stored differently"):
            load(dataset)


def test_a_part_without_a_header_is_not_passed_over(tmp_path):
    for part in ("train", "val", "test"):
        header = "first.png,a" if part == "test" else "image,label"
        make_table(tmp_path, header, [[f"{part}{n}.png", "ab"[n]] for n in range(2)], f"{part}.csv")
    with pytest.raises(MedltError, match=r"test\.csv has no header"):
        load(tmp_path)


def test_a_row_of_the_test_table_with_an_empty_split_never_trains(tmp_path):
    make_table(tmp_path, "image,label,split", [["0.png", "a", "train"], ["1.png", "b", "val"]], "train.csv")
    make_table(tmp_path, "image,label,split", [["2.png", "a", "test"], ["3.png", "b", ""]], "test.csv")
    assert load(tmp_path).rows["given_split"].tolist() == ["train", "val", "test", "test"]


def test_a_test_table_with_one_label_throughout_is_left_out(tmp_path):
    for part, labels in (("train", "ab" * 5), ("test", "a" * 10)):
        make_table(tmp_path, "image,label", [[f"{part}{n}.png", x] for n, x in enumerate(labels)], f"{part}.csv")
    manifest = load(tmp_path)
    assert len(manifest.rows) == len(findings_of(manifest)["test_labels_alike"].examples) == 10
    assert not manifest.rows["given_split"].any()
