import pytest

from medlt.data.sources import labels
from medlt.errors import MedltError
from tests.data.images.made_images import noise, write_dicom
from tests.data.layouts_on_disk import files_of, findings_of, labels_of, load, make_class_folders, save_picture

FEW = {"NA": 2, "Névus 2": 1}


def touch(folder, *names):
    for name in names:
        save_picture(folder / name)


def test_a_folder_is_a_class_below_any_wrappers_and_clutter_is_ignored(tmp_path):
    truth = make_class_folders(tmp_path / "archive" / "data", FEW)
    touch(tmp_path, "__MACOSX/NA/000.png", "archive/data/NA/._000.png", "archive/data/.thumbnails/a.png")
    (tmp_path / "archive" / "LICENSE").write_text("Synthetic pictures.")
    manifest = load(tmp_path)
    assert labels_of(manifest) == truth and not manifest.notices and not manifest.has_groups


def test_split_folders_are_the_given_split(tmp_path):
    truth = make_class_folders(tmp_path, FEW, ("Training", "valid", "test"))
    manifest = load(tmp_path)
    assert labels_of(manifest) == truth
    given = dict(zip(manifest.rows["id"].str.split("/").str[0], manifest.rows["given_split"], strict=True))
    assert given == {"Training": "train", "valid": "val", "test": "test"}


def test_files_that_are_not_used_are_counted(tmp_path):
    truth = make_class_folders(tmp_path, FEW)
    touch(tmp_path, "stray.png", "NA/masks/000.png")
    (tmp_path / "NA" / "photo.heic").write_bytes(b"no picture")
    manifest = load(tmp_path)
    assert labels_of(manifest) == truth
    assert {kind: len(found.examples) for kind, found in findings_of(manifest).items()} == dict.fromkeys(
        ["unlabelled", "masks", "not_images"], 1
    )


def test_files_that_differ_only_in_their_ending_both_stay(tmp_path):
    touch(tmp_path, "a/1.png", "a/1.jpg", "b/1.png")
    assert list(labels_of(load(tmp_path))) == ["a/1.jpg", "a/1.png", "b/1"]


def test_subfolders_are_images_patients_or_volumes(tmp_path):
    touch(tmp_path, "a/p1/1.png", "a/p1/2.png", "b/p1/1.png", "b/p2/1.png")
    assert "data.subfolders=patients" in findings_of(load(tmp_path))["subfolders"].advice
    assert load(tmp_path, subfolders="patients").rows["group"].tolist() == ["p1", "p1", "p1", "p2"]
    assert files_of(load(tmp_path, subfolders="volumes")) == [tmp_path / name for name in ("a/p1", "b/p1", "b/p2")]


def test_a_dicom_series_is_one_volume_but_radiographs_are_not(tmp_path):
    for modality in ("CT", "DX"):
        for number in range(2):
            write_dicom(
                tmp_path / modality / "case" / f"IM{number}", noise(4, 4), Modality=modality, SeriesInstanceUID="1.2"
            )
    assert list(labels_of(load(tmp_path))) == ["CT/case", "DX/case/IM0", "DX/case/IM1"]


def test_a_pattern_finds_the_patient_in_the_name(tmp_path):
    touch(tmp_path, "a/p1_left.png", "a/p1_right.png", "b/p2_left.png")
    assert load(tmp_path, group_pattern=r"/(p\d+)_").rows["group"].tolist() == ["p1", "p1", "p2"]
    with pytest.raises(MedltError, match="matches no image id"):
        load(tmp_path, group_pattern="patient")


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ([], "found no images"),
        (["1.png"], "1 images and no class folders"),
        (["train/a/1.png", "b/1.png"], "found both: train beside b"),
        (["train/1.png", "test/1.png"], "no class folders"),
        (["images/1.png", "masks/1.png"], "found only 'images', 'masks'"),
        (["overall/1.png", "b/1.png"], "cannot be named 'overall'"),
    ],
)
def test_a_folder_of_something_else_is_refused(tmp_path, names, cause):
    touch(tmp_path, *names)
    with pytest.raises(MedltError, match=cause):
        load(tmp_path)


def test_seventy_classes_keep_their_natural_order_and_too_many_are_refused(tmp_path, monkeypatch):
    codes = [f"type {number}" for number in range(70)]
    make_class_folders(tmp_path, dict.fromkeys(codes, 1))
    assert load(tmp_path).card.codes == codes
    monkeypatch.setattr(labels, "MAX_CLASSES", 69)
    with pytest.raises(MedltError, match="at most 69 classes, found 70"):
        load(tmp_path)


def test_masks_beside_their_images_are_left_out_with_a_warning(tmp_path):
    touch(
        tmp_path, "a/x (1).png", "a/x (1)_mask.png", "a/x (1)_mask_1.png", "b/y.jpg", "b/y-SEG.png", "b/face_mask.png"
    )
    manifest = load(tmp_path)
    assert sorted(labels_of(manifest)) == ["a/x (1)", "b/face_mask", "b/y"]
    assert len(findings_of(manifest)["masks"].examples) == 3
