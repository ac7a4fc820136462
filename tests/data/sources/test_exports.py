"""Labels as public datasets and labelling tools hand them out. All files are synthetic."""

import json

import nibabel
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from medlt.data.sources.card_writing import write_card
from medlt.data.sources.loading import load_card
from medlt.errors import MedltError
from medlt.recipe.data_settings import DataSettings
from tests.data.layouts_on_disk import files_of, findings_of, labels_of, load, make_table, save_picture, write_table


@pytest.mark.parametrize(
    ("cell", "file"),
    [
        ("/data/upload/3/0a1b2c3{0}-f{0}.png", "upload/3/0a1b2c3{0}-f{0}.png"),
        ("/data/upload/3/0a1b2c3{0}-f{0}.png", "originals/f{0}.png"),
        ("/data/local-files/?d=my%20films/f{0}.png", "my films/f{0}.png"),
    ],
)
def test_label_studios_csv(tmp_path, cell, file):
    choices = ["normal", "spot", "scar", '{"choices":["spot","scar"]}', '{"choices": ["scar"]}']
    for n in range(5):
        save_picture(tmp_path / file.format(n))
    table = {"annotator": 1, "choice": choices, "id": range(5), "image": map(cell.format, range(5))}
    pd.DataFrame(table).to_csv(tmp_path / "project.csv", index=False)
    manifest = load(tmp_path / "project.csv")
    assert manifest.rows["label"].tolist() == ["", "spot", "scar", "scar|spot", "scar"]
    assert files_of(manifest) == [tmp_path / file.format(n) for n in range(5)]


@pytest.mark.parametrize("cell", ['[{"x": 3, "rectanglelabels": ["spot"]}]', '{"bbox": [1, 2]}', "[0, 1, 0]"])
def test_boxes_and_lists_of_marks_are_never_labels(tmp_path, cell):
    with pytest.raises(MedltError, match="Line 2 of the column 'label'"):
        load(make_table(tmp_path, "image,label", [["a.png", '"' + cell.replace('"', '""') + '"']]))


def hugging_face(folder, labels, subfolders=("",)):
    names = [f"{subfolders[n % len(subfolders)]}{n}.png" for n in range(len(labels))]
    for name in names:
        save_picture(folder / name)
    lines = [json.dumps({"file_name": name, "label": label}) for name, label in zip(names, labels, strict=True)]
    (folder / "metadata.jsonl").write_text("\n".join(lines) + "\n\n")


@pytest.mark.parametrize("subfolders", [("",), ("siteA/", "siteB/")])
def test_hugging_faces_metadata_labels_a_folder(tmp_path, subfolders):
    hugging_face(tmp_path / "train", [0, 0, 1, 1, None], subfolders)
    for dataset in (tmp_path, tmp_path / "train", tmp_path / "train" / "metadata.jsonl"):
        assert {name[-1]: label for name, label in labels_of(load(dataset)).items()} == dict(
            zip("0123", "0011", strict=True)
        )
    hugging_face(tmp_path / "test", [1, 0], subfolders)
    assert load(tmp_path).rows["given_split"].value_counts().to_dict() == {"train": 4, "test": 2}


def test_lists_in_json_lines_are_findings_and_a_broken_line_is_named(tmp_path):
    hugging_face(tmp_path, [[], ["a"], ["b", "a"], ["b"]])
    assert load(tmp_path).rows["label"].tolist() == ["", "a", "a|b", "b"]
    (tmp_path / "metadata.jsonl").write_text('{"file_name": "0.png", "label": "a"}\n{"file_name": \n')
    with pytest.raises(MedltError, match="line 2: expected one JSON object"):
        load(tmp_path / "metadata.jsonl")


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.json", "[]", "found JSON"),
        ("t.txt", '[{"image": "1.png"}]', "found JSON or XML"),
        ("t.csv", "1.png,0\n2.png,0\n", "no header"),
        ("t.csv", "1,mole\n2,scar\n", "no header"),
        ("t.csv", "study,finding\n7,mole\n8,scar\n", "a row for each image"),
    ],
)
def test_a_file_that_is_no_label_table_is_refused_by_its_cause(tmp_path, name, text, cause):
    for n in (1, 2):
        save_picture(tmp_path / f"{n}.png")
    (tmp_path / name).write_text(text)
    with pytest.raises(MedltError, match=cause):
        load(tmp_path / name)


def test_a_first_row_that_is_named_as_the_header_is_not_lost(tmp_path):
    for n in (1, 2):
        save_picture(tmp_path / f"f{n}.png")
    with pytest.raises(MedltError, match="no header"):
        load(write_table(tmp_path / "t.csv", [["f1", "a"], ["f2", "b"]]), image_column="f1", label_column="a")


# Three readers of each image. A reader has a row for each box, so `spot` can have most rows and still one vote.
BOXES = {
    "clear": [["No finding"]] * 3,
    "agreed": [["spot", "scar"], ["scar", "spot"], ["spot", "scar", "scar"]],
    "outvoted": [["spot", "spot", "spot"], ["No finding"], ["No finding"]],
    "mixed": [["spot", "scar"], ["spot"], ["No finding"]],
}


def boxes(folder, heading):
    rows = [[f"{image}.png", name, f"R{n}"] for image in BOXES for n, own in enumerate(BOXES[image]) for name in own]
    return make_table(folder, f"image_id,class_name,{heading},x_min", [[*row, n] for n, row in enumerate(rows)])


@pytest.mark.parametrize("heading", ["rad_id", "Annotator"])
def test_each_reader_has_one_vote(tmp_path, heading):
    with pytest.raises(MedltError, match=r"(?s)Images like this: 2\..*conflicts=majority"):
        load(boxes(tmp_path, heading))
    manifest = load(boxes(tmp_path, heading), conflicts="majority")
    assert labels_of(manifest) == {"agreed": "scar|spot", "clear": "", "mixed": "spot", "outvoted": ""}
    assert not manifest.metadata


def test_rows_that_contradict_each_other_are_not_joined(tmp_path):
    with pytest.raises(MedltError, match=r"Images like this: 2\..*name their column 'reader'"):
        load(boxes(tmp_path, "who"), task="multi-label", conflicts="majority")


def test_readers_vote_on_each_finding_in_a_table_of_answers(tmp_path):
    answers = {"0": [(1, 0), (1, 1), (0, 0)], "1": [(1, 1), (1, 1), (1, 0)]}
    rows = [
        [f"{image}.png", reader, name, mark]
        for image in answers
        for reader, marks in enumerate(answers[image])
        for name, mark in zip("ab", marks, strict=True)
    ]
    table = make_table(tmp_path, "image,reader,finding,present", rows)
    assert labels_of(load(table, conflicts="majority")) == {"0": "a", "1": "a|b"}
    assert labels_of(load(table, conflicts="majority", label_column="finding")) == {"0": "a", "1": "a|b"}


def test_labels_by_study_reach_their_images_through_a_second_table(tmp_path):
    labels = [[1, 51, 1, 1], [1, 52, 0, 1], [2, 53, 0, 0], [3, 54, 1, 0]]
    images = [["a", "051", 1, "train"], ["b", 51, 1, "train"], ["c", 52, 1, "train"], ["d", 53, 2, "test"]]
    images.append(["e", 55, 4, "test"])
    for name, study, subject, _ in images:
        save_picture(tmp_path / "files" / f"p{subject}" / f"s{study}" / f"{name}.jpg")
    table = write_table(tmp_path / "chexpert.csv", [["subject_id,study_id,Edema,Mass"], *labels])
    write_table(tmp_path / "split.csv", [["dicom_id,study_id,subject_id,split"], *images])
    write_table(tmp_path / "metadata.csv", [["dicom_id,study_id,subject_id"], *(row[:3] for row in images)])
    with pytest.raises(MedltError, match=r"--set data\.second_table=split\.csv"):
        load(table)
    for dataset in (table, tmp_path):
        manifest = load(dataset, second_table="split.csv", task="multi-label")
        assert manifest.rows[["id", "label", "group", "given_split"]].to_numpy().tolist() == [
            ["a", "Edema|Mass", "1", "train"],
            ["b", "Edema|Mass", "1", "train"],
            ["c", "Mass", "1", "train"],
            ["d", "", "2", "test"],
        ]
        assert "1 images of the second table" in findings_of(manifest)["not_joined"].message


def test_a_folder_of_a_few_pictures_is_a_volume_only_on_request(tmp_path):
    studies = ["patient1/study1", "patient1/study2", "patient2/study1"]
    for study in studies:
        for n in (1, 2):
            save_picture(tmp_path / study / f"image{n}.png")
    table = write_table(tmp_path / "t.csv", [["path,label"], *([f"{s}/", n % 2] for n, s in enumerate(studies))])
    with pytest.raises(MedltError, match="may not be slices"):
        load(table)
    assert files_of(load(table, subfolders="volumes")) == [tmp_path / study for study in studies]
    rows = load(table, subfolders="images").rows
    assert rows["id"].tolist() == [f"{study}/image{n}" for study in studies for n in (1, 2)]
    assert "".join(rows["label"]) == "001100" and rows["group"].tolist() == ["patient1"] * 4 + ["patient2"] * 2


def archive(folder, shape, labels):
    images = np.random.default_rng(0).integers(0, 256, (len(labels), *shape), np.uint8)
    folder.mkdir()
    np.savez_compressed(
        folder / "set.npz", train_images=images, train_labels=labels, test_images=images[:1], test_labels=labels[:1]
    )
    return folder / "set.npz", images


@pytest.mark.parametrize("shape", [(6, 7), (6, 7, 3), (5, 6, 7)])
def test_medmnist_keeps_its_pixels_labels_and_split_and_its_folder_is_untouched(tmp_path, shape):
    path, images = archive(tmp_path / "data", shape, np.array([[2], [0], [1]]))
    manifest = load(path)
    assert manifest.rows["label"].tolist() == list("2201") and manifest.card.name == "set"
    assert manifest.rows["given_split"].tolist() == ["test", "train", "train", "train"]
    last = files_of(manifest)[-1]
    assert np.array_equal(nibabel.load(last).get_fdata().T if shape == (5, 6, 7) else Image.open(last), images[-1])
    assert list(path.parent.iterdir()) == [path]
    write_card(tmp_path / "card.yaml", manifest, None, DataSettings())
    assert load(tmp_path / "card.yaml").rows.equals(manifest.rows)


def test_medmnists_columns_of_marks_are_findings(tmp_path):
    path, _ = archive(tmp_path / "data", (6, 7), np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 0, 0]]))
    assert load(path).rows["label"].tolist() == ["0|2", "0|2", "", "1", "0"]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": np.zeros(2)}, "train_images and train_labels, found x"),
        ({"train_images": np.array([{}]), "train_labels": np.zeros(1)}, "hold only numbers"),
        ({"train_images": np.zeros((2, 8, 8)), "train_labels": np.zeros(2)}, "found float64"),
        ({"train_images": np.zeros((2, 8, 8), np.uint8), "train_labels": np.zeros(3)}, "each of 2 images"),
    ],
)
def test_another_archive_is_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(MedltError, match=cause):
        load(tmp_path / "set.npz")


def chexpert(folder, table, written, on_disk, patients, downloaded):
    rows = []
    for patient in patients:
        for study in (1, 2):
            path = f"patient{patient:05}/study{study}/view1_frontal.jpg"
            rows.append([f"{written}/{path}", 0, study - 1, 1])
            if patient in downloaded:
                save_picture(folder / on_disk / path, seed=path)
    write_table(folder / table, [["Path,No Finding,Edema,Pleural Effusion"], *rows])


@pytest.mark.parametrize(("downloaded", "images"), [((), 4), ((2,), 6), ((1, 2, 3), 10)])
def test_chexpert_in_part_and_beside_chexlocalize(tmp_path, downloaded, images):
    chexpert(tmp_path, "batch 1/train.csv", "CheXpert-v1.0/train", "batch 2 (train 1)", (1, 2, 3), downloaded)
    chexpert(tmp_path, "batch 1/valid.csv", "CheXpert-v1.0/valid", "", (7,), ())
    chexpert(tmp_path, "chexlocalize/val_labels.csv", "CheXpert-v1.0/valid", "chexlocalize/val", (7,), (7,))
    chexpert(tmp_path, "chexlocalize/test_labels.csv", "test", "chexlocalize/test", (9,), (9,))
    manifest = load("chexpert", tmp_path, **load_card("chexpert").recipe["data"])
    assert len(set(files_of(manifest))) == images == manifest.flow[-1].images and manifest.flow[0].images == 10
    assert all(group in str(path) for group, path in zip(manifest.rows["group"], files_of(manifest), strict=True))


def test_kaggles_sample_of_nih_has_each_file_twice_and_ages_with_units(tmp_path):
    ages = ["060Y", "018M", "411Y"]
    rows = [[f"0000000{n}_000.png", ["Mass", "Mass|Hernia", "No Finding"][n], n, age] for n, age in enumerate(ages)]
    for folder in (tmp_path / "sample", tmp_path / "sample" / "sample"):
        for row in rows:
            save_picture(folder / "images" / row[0])
        write_table(folder.parent / "sample_labels.csv", [["Image Index,Finding Labels,Patient ID,Patient Age"], *rows])
    assert load("nih-cxr14", tmp_path).rows["age"].tolist() == ["60", "1.5", ""]
