import shutil
from pathlib import Path

import pytest

from medlt.errors import MedltError
from tests.data.layouts_on_disk import OCTA_PROJECTIONS, files_of, findings_of, labels_of, load, make_octa500

TWO = ["OCT(FULL)", "OCTA(ILM_OPL)"]


def inputs_of(manifest):
    """The folder of each channel, which must be the same for all subjects, and hold that subject's file."""
    files, channels = files_of(manifest), len(manifest.rows["source"][0].paths)
    assert [path.stem for path in files if path.exists()] == manifest.rows["id"].repeat(channels).tolist()
    folders = [path.parent.name.removeprefix("OCTA_6M_").removeprefix("OCTA_3M_") for path in files]
    assert folders == folders[:channels] * len(manifest.rows)
    return folders[:channels]


@pytest.mark.parametrize("old_release", [False, True])
def test_both_releases_stack_every_projection_and_never_a_mask(tmp_path, old_release):
    truth = make_octa500(tmp_path, old_release=old_release)
    manifest = load("octa500", tmp_path)
    assert labels_of(manifest) == truth and inputs_of(manifest) == OCTA_PROJECTIONS
    metadata = manifest.rows.set_index("id")[["field_of_view", "sex", "age", "eye"]]
    assert metadata.loc[["10001", "10302"]].to_numpy().tolist() == [["6mm", "F", "61", "OD"], ["3mm", "M", "62", "OS"]]


def test_one_subset_has_only_its_classes_whether_alone_on_disk_or_chosen(tmp_path):
    truth = make_octa500(tmp_path / "one", ["3mm"], TWO)
    make_octa500(tmp_path / "both", projections=TWO)
    for manifest in (load("octa500", tmp_path / "one"), load("octa500", tmp_path / "both", subsets="3mm")):
        assert labels_of(manifest) == truth and manifest.card.codes == ["NORMAL", "DR", "AMD", "CNV"]
        assert {"subsets", "absent_classes"} <= findings_of(manifest).keys()
    with pytest.raises(MedltError, match="no labelled images of the 6mm subset"):
        load("octa500", tmp_path / "one", subsets="6mm")


def test_only_projections_that_every_subject_has_are_used_and_named(tmp_path):
    make_octa500(tmp_path, projections=TWO)
    assert inputs_of(load("octa500", tmp_path, projections="octa(ilm_opl)")) == TWO[1:]
    with pytest.raises(MedltError, match=r"asks for 'OCT\(OPL_BM\)'.*OCT\(FULL\) \(49 of 49\)"):
        load("octa500", tmp_path, projections="OCT(OPL_BM)")
    shutil.rmtree(next(tmp_path.rglob(TWO[1])))
    manifest = load("octa500", tmp_path)
    assert inputs_of(manifest) == TWO[:1]
    assert f"lack them: {TWO[1]}" in findings_of(manifest)["projections_left_out"].message


def test_a_subject_with_no_file_keeps_its_row_so_that_it_is_reported(tmp_path):
    truth = make_octa500(tmp_path, projections=TWO[:1])
    (gone := next(tmp_path.rglob("OCT(FULL)/10005.bmp"))).unlink()
    manifest = load("octa500", tmp_path)
    assert labels_of(manifest) == truth and gone in files_of(manifest)


@pytest.mark.parametrize("old_release", [False, True])
def test_volumes_are_folders_of_slices(tmp_path, old_release):
    truth = make_octa500(tmp_path, projections=(), volumes=("OCT", "OCTA"), old_release=old_release, slices=2)
    with pytest.raises(MedltError, match=r"no projection maps.*data\.volumes=OCTA"):
        load("octa500", tmp_path)
    manifest = load("octa500", tmp_path, volumes="OCTA,OCT")
    assert labels_of(manifest) == truth and inputs_of(manifest) == ["OCTA", "OCT"]
    assert all(Path(path).is_dir() for source in manifest.rows["source"] for path in source.paths)
