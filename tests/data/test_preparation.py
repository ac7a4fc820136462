import shutil

import numpy as np
import pytest

from medlt.data.images import cache
from medlt.data.preparation import examine, prepare, resized
from medlt.errors import MedltError
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.image_settings import ImageSettings
from tests.data.images.made_images import (
    manifest_of,
    noise,
    noise_pictures,
    read,
    source,
    write_dicom,
    write_nifti,
    write_picture,
)

IMAGE = ImageSettings(size=16, volume_size=8)


def prepared(root, paths, conflicts="keep", image=IMAGE, **columns):
    return prepare(manifest_of(root, paths, **columns), image, DataSettings(conflicts=conflicts))


def found(result):
    return {notice.kind: notice for notice in result.manifest.notices}


def scans(folder, patients):
    return [write_dicom(folder / f"{n}.dcm", noise(16, 16, seed=n), PatientID=name) for n, name in enumerate(patients)]


def test_channels_and_dimensions_come_from_the_data(tmp_path, capsys):
    grey, colour = write_picture(tmp_path / "g.png", noise(9, 9)), write_picture(tmp_path / "c.png", noise(9, 9, 3))
    volume = write_nifti(tmp_path / "v.nii", noise(9, 9, 9))
    for paths, shape, stacked in [
        ([grey], (1, 16, 16), False),
        ([grey, colour], (3, 16, 16), False),
        ([source(grey, colour)], (2, 16, 16), True),
        ([volume], (1, 8, 8, 8), False),
    ]:
        result = prepared(tmp_path, paths)
        assert result.images.shape[1:] == shape
        assert (result.image.channels, result.image.spatial_dims) == (shape[0], len(shape) - 1)
        assert result.image.stacked is stacked
    assert capsys.readouterr().out == ""


def test_the_resolved_settings_reuse_the_cache(tmp_path, monkeypatch):
    paths = noise_pictures(tmp_path, range(3))
    first = prepared(tmp_path, paths)
    monkeypatch.setattr(cache, "read_with_hashes", None)
    stored = ImageSettings(**first.image.model_dump(mode="json"))
    assert prepared(tmp_path, paths, image=stored).fingerprint == first.fingerprint


def test_pictures_mixed_with_volumes_are_refused(tmp_path):
    paths = [*noise_pictures(tmp_path, range(2)), write_nifti(tmp_path / "v.nii", noise(9, 9, 9))]
    with pytest.raises(MedltError, match=r"(?s)1 of the 3 .* another kind.*separately.*v\.nii: it is a 3D volume"):
        prepared(tmp_path, paths)


def test_one_error_lists_missing_and_corrupt_files_and_examine_reports_them(tmp_path):
    paths = noise_pictures(tmp_path, range(6))
    paths[1].unlink()
    paths[2].write_text("no picture")
    paths[4].write_bytes(paths[4].read_bytes()[:300])
    with pytest.raises(MedltError, match=r"(?s)1\.png: no such file.*2\.png: it is damaged.*4\.png: .*truncated"):
        prepared(tmp_path, paths)
    result = examine(manifest_of(tmp_path, paths), IMAGE, DataSettings())
    assert [len(found(result)[kind].examples) for kind in ("missing_files", "unreadable_files")] == [1, 2]
    assert result.manifest.rows["id"].tolist() == ["image000", "image003", "image005"]
    assert np.array_equal(result.images[:], [read(paths[index]) for index in (0, 3, 5)])


def test_examine_copes_when_nothing_can_be_read(tmp_path):
    manifest = manifest_of(tmp_path, [tmp_path / "a.png", tmp_path / "b.png"], metadata={"site": ["x", "y"]})
    assert list(found(examine(manifest, IMAGE, DataSettings()))) == ["missing_files"]


def test_an_oversized_image_is_refused_before_any_is_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "read_with_hashes", None)
    huge = write_dicom(tmp_path / "huge.dcm", noise(4, 4), Rows=60_000, Columns=60_000)
    with pytest.raises(MedltError, match=r"(?s)too large.*60,000 x 60,000"):
        prepared(tmp_path, [*noise_pictures(tmp_path, range(3)), huge])


def test_identical_images_join_their_patients_in_a_chain(tmp_path):
    result = prepared(tmp_path, noise_pictures(tmp_path, [0, 1, 1, 2, 2, 3]), labels="AAAAAB", group=list("ppqqrs"))
    assert result.manifest.rows["group"].tolist() == list("ppppps")
    assert (result.duplicate_groups, result.conflicting_groups) == (2, 0)
    assert "no_groups" not in found(result)


def test_a_patient_with_two_diagnoses_is_no_conflict(tmp_path):
    result = prepared(tmp_path, noise_pictures(tmp_path, range(2)), "refuse", labels="AB", group=["p", "p"])
    assert result.conflicting_groups == 0


@pytest.mark.parametrize(
    ("policy", "rows", "labels"), [("keep", range(6), "BAAABB"), ("drop", [5], "B"), ("majority", [0, 1, 2, 5], "AAAB")]
)
def test_conflict_policies(tmp_path, policy, rows, labels):
    paths = noise_pictures(tmp_path, [0, 0, 0, 1, 1, 2])
    result = prepared(tmp_path, paths, policy, labels="BAAABB")
    assert "".join(result.manifest.rows["label"]) == labels
    assert np.array_equal(result.images[:], [read(paths[row]) for row in rows])
    assert result.manifest.rows.index.tolist() == list(range(len(labels)))
    assert result.manifest.flow[-1].images == len(result.digests) == len(labels)
    assert found(result)["conflicting_labels"].message.startswith("5 images in 2 sets")


def test_conflicts_can_be_refused(tmp_path):
    with pytest.raises(MedltError, match=r"image000 \(A\) = image001 \(B\)"):
        prepared(tmp_path, noise_pictures(tmp_path, [0, 0]), "refuse")


def test_the_dicom_patient_gives_the_group(tmp_path):
    result = prepared(tmp_path, scans(tmp_path, ["p1", "p2", "p1", "p3"]))
    assert result.manifest.rows["group"].tolist() == ["p1", "p2", "p1", "p3"]
    assert result.manifest.has_groups and result.manifest.card.group_noun == "patient"
    assert "no_groups" not in found(result)


def test_the_dicom_patient_joins_the_tables_groups(tmp_path):
    result = prepared(tmp_path, scans(tmp_path, ["p1", "p2", "p1"]), group=["left", "other", "right"])
    assert result.manifest.rows["group"].tolist() == ["left", "other", "left"]
    assert found(result)["dicom_patients"].examples == ("p1",)


@pytest.mark.parametrize("patients", [["123"] * 4, ["Anonymous", "Anonymous", "p1", "p2"], ["", "", "p1", "p2"]])
def test_an_anonymisers_patient_id_groups_nothing(tmp_path, patients):
    result = prepared(tmp_path, scans(tmp_path, patients))
    assert result.manifest.rows["group"].nunique() == 4
    assert found(result)["no_groups"].level == "warning"


def test_clean_data_has_no_notices(tmp_path):
    columns = {"group": list("ppqr"), "given_split": ["train", "train", "val", "test"]}
    assert prepared(tmp_path, noise_pictures(tmp_path, range(4)), **columns).manifest.notices == []


def test_messages_hold_no_ids_or_paths(tmp_path):
    paths = [*noise_pictures(tmp_path, [0, 0, 1, 2]), write_picture(tmp_path / "flat.png", noise(9, 9, high=1))]
    manifest = manifest_of(tmp_path, [*paths, tmp_path / "gone.png"], "ABAAAA", synthetic=True)
    notices = found(examine(manifest, IMAGE, DataSettings()))
    assert {"synthetic", "no_groups", "blank_images", "missing_files"} <= set(notices)
    assert notices["blank_images"].examples == ("image004",)
    text = " ".join(notice.message + notice.advice for notice in notices.values())
    assert "image00" not in text and ".png" not in text


def test_the_fingerprint_follows_content_not_place_or_size(tmp_path):
    paths = noise_pictures(tmp_path / "here", range(3))
    first = prepared(tmp_path, paths).fingerprint
    moved = sorted(shutil.copytree(tmp_path / "here", tmp_path / "there").iterdir())
    assert prepared(tmp_path, moved, image=ImageSettings(size=24)).fingerprint == first
    assert prepared(tmp_path, paths, labels="ABB").fingerprint != first
    assert prepared(tmp_path, paths, group=list("ppq")).fingerprint != first
    write_picture(paths[1], noise(16, 16, 3, seed=9))
    assert prepared(tmp_path, paths).fingerprint != first


def test_another_size_has_the_rows_that_were_kept_and_refuses_changed_files(tmp_path):
    paths, arguments = noise_pictures(tmp_path, range(3)), {"conflicts": "drop", "labels": "ABAB"}
    paths.insert(0, shutil.copy(paths[0], tmp_path / "copy.png"))
    first = prepared(tmp_path, paths, **arguments)
    larger = first.image.model_copy(update={"size": 24})
    images, expected = resized(first, larger), prepared(tmp_path, paths, image=larger, **arguments).images
    assert images.shape == (2, 3, 24, 24) and images[:].equal(expected[:])
    write_picture(paths[-1], noise(16, 16, 3, seed=9))
    with pytest.raises(MedltError, match="changed while"):
        resized(first, larger)
