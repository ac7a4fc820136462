import numpy as np
import pytest
from PIL import Image

from medlt.data.checks.contact_sheet import write_contact_sheet
from medlt.data.preparation import examine
from medlt.errors import MedltError
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.image_settings import ImageSettings
from tests.data.images.made_images import dataset_of, noise, read, write_dicom
from tests.data.images.test_volumes import write_series
from tests.data.layouts_on_disk import findings_of, load

AXIAL, CORONAL = [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1]


def examined(folder, **settings):
    return examine(load(folder, **settings), ImageSettings(size=16, volume_size=16), DataSettings())


def frame(z, echo=5, directions=AXIAL):
    groups = dataset_of(MREchoSequence=[dataset_of(EffectiveEchoTime=echo)])
    if z is not None:
        groups.PlanePositionSequence = [dataset_of(ImagePositionPatient=[0, 0, z])]
    if directions:
        groups.PlaneOrientationSequence = [dataset_of(ImageOrientationPatient=directions)]
    return groups


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([frame(n // 2) for n in range(4)], "several lie at one position"),
        ([frame(n % 2, directions=None) for n in range(4)], "several lie at one position"),
        ([frame(n, directions=[AXIAL, CORONAL][n // 2]) for n in range(4)], "not parallel"),
        ([frame(0, echo=n) for n in range(4)], "differ in EffectiveEchoTime"),
        ([frame(None, echo=n % 2) for n in range(4)], "differ in EffectiveEchoTime"),
    ],
)
def test_frames_of_several_stacks_are_refused(tmp_path, frames, cause):
    with pytest.raises(MedltError, match=cause):
        read(write_dicom(tmp_path / "a.dcm", noise(4, 16, 16), PerFrameFunctionalGroupsSequence=frames))


def test_a_cine_keeps_its_order(tmp_path):
    cine = noise(16, 16, 16)
    path = write_dicom(tmp_path / "a.dcm", cine, PerFrameFunctionalGroupsSequence=[frame(0) for _ in cine])
    assert np.array_equal(read(path)[0], cine)


@pytest.mark.parametrize("modality", ["US", "ES", "OT", ""])
def test_stills_are_pictures_grouped_by_patient_unless_volumes_are_asked_for(tmp_path, modality):
    for n in range(16):
        tags = {"SeriesInstanceUID": f"1.4.{n // 4}", "InstanceNumber": n % 4 + 1, "PatientID": f"p{n // 4}"}
        path = tmp_path / "ab"[n // 8] / f"p{n // 4}" / f"{n}.dcm"
        write_dicom(path, noise(16, 16, seed=n), Modality=modality, **tags)
    prepared = examined(tmp_path)
    assert prepared.images.shape == (16, 1, 16, 16) and prepared.manifest.rows["group"].nunique() == 4
    stacked = examined(tmp_path, subfolders="volumes")
    assert stacked.image.spatial_dims == 3 and len(findings_of(stacked.manifest)["stacked_stills"].examples) == 4


@pytest.mark.parametrize("names", [["A"], ["IM4a"], ["A", "Z"]])
@pytest.mark.parametrize("marked", [True, False])
def test_a_scout_is_left_out_with_a_note_or_refused_when_it_is_not_marked(tmp_path, names, marked):
    for seed, label in enumerate("ab"):
        positions = [(0, 0, z) for z in range(16)]
        folder = write_series(tmp_path / label / "p", noise(16, 16, 16, seed=seed), positions, SeriesInstanceUID="1.2")
        for name in names:
            kind = ["ORIGINAL", "PRIMARY", "LOCALIZER" if marked else "OTHER"]
            write_dicom(folder / name, noise(20, 30), SeriesInstanceUID="1.3", ImageType=kind)
    prepared = examined(tmp_path)
    if marked:
        assert np.array_equal(prepared.images[0][0], noise(16, 16, 16))
        assert len(findings_of(prepared.manifest)["scouts"].examples) == 2
    else:
        assert "each series its own folder" in findings_of(prepared.manifest)["unreadable_files"].examples[0]


def test_the_contact_sheet_leaves_out_images_with_burned_in_text(tmp_path):
    for n, mark in enumerate(["YES", "NO"]):
        red = np.full((16, 16, 3), [200 + n, 0, 0], np.uint8)
        write_dicom(tmp_path / "data" / "ab"[n] / f"{n}.dcm", red, "RGB", BurnedInAnnotation=mark)
    prepared = examined(tmp_path / "data")
    write_contact_sheet(prepared, tmp_path / "sheet.png")
    colours = {colour for _, colour in Image.open(tmp_path / "sheet.png").getcolors(10**6)}
    assert prepared.burned_in == [True, False] and (201, 0, 0) in colours and (200, 0, 0) not in colours
