import shutil

import numpy as np
import pandas as pd
import pydicom
import pytest
from typer.testing import CliRunner

import medlt
from medlt.cli import app
from medlt.data.images.dicom_ids import DICOM_IDS
from medlt.files import read_own_csv
from medlt.model import prediction
from tests.model.support import demo_files, probabilities, rows_tested, untrained_run, write_dicom


@pytest.fixture(scope="module")
def predictor(demo_run):
    return medlt.load(demo_run, device="cpu")


@pytest.fixture
def expected(demo_run, tmp_path, monkeypatch):
    """The run's own probabilities for `in/a.png`, `in/b.png` and `in/c.png`, below the working folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    stored = rows_tested(demo_run, 3)
    for name, file in zip("abc", demo_files(stored["id"]), strict=True):
        shutil.copy(file, f"in/{name}.png")
    return probabilities(stored)


def test_a_frame_keeps_its_order_index_and_types_across_pieces(predictor, expected, monkeypatch):
    monkeypatch.setattr(prediction, "_ROWS_PER_TABLE", 1)
    monkeypatch.setattr(predictor._scorer, "batch_size", 2)
    paths = ["in/c.png", None, "in/a.png", "in/gone.png", "in/c.png"]
    own = {"path": paths, "age": pd.array([1, None, 3, 4, 5]), 7: pd.Categorical(list("xyxyx")), "note": list("vwxyz")}
    frame = pd.DataFrame(own, pd.Index([9, 9, 4, 1, 0], name="visit"))
    table = predictor.predict(frame, out="answers.csv")
    np.testing.assert_allclose(probabilities(table[::2]), expected[[2, 0, 2]], atol=1e-5)
    assert table["error"].str.contains("no such file").tolist() == [False, True, False, True, False]
    pd.testing.assert_frame_equal(table[["path", "age", 7, "input_note"]].set_axis(list(own), axis=1), frame)
    assert table["note"].str.contains("synthetic").all()
    assert read_own_csv("answers.csv")["visit"].tolist() == list("99410")


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (b"Image,MRN\nin/b.png,007\nin/a.png,=1\n", []),
        (b"\xef\xbb\xbfImage\n\nMRN;File name\r\n007;b\r\n;\r\n=1;A\r\n", ["--data", "in"]),
        (
            b"MRN\tR\xf6ntgen\n007\tin\\b.png\n=1\ta.png",
            ["--set=data.encoding=cp1252", "--set=data.image_column=Röntgen"],
        ),
    ],
)
def test_the_command_reads_a_table_as_people_save_it(demo_run, expected, tmp_path, content, flags):
    (tmp_path / "list.csv").write_bytes(content)
    result = CliRunner().invoke(app, ["predict", str(demo_run), "list.csv", "--out", "answers.csv", *flags])
    assert result.exit_code == 0, result.output
    table = read_own_csv("answers.csv")
    np.testing.assert_allclose(probabilities(table), expected[[1, 0]], atol=1e-5)
    assert table["MRN"].tolist() == ["007", "=1"] and "'=1" in (tmp_path / "answers.csv").read_text("utf-8")
    assert table["path"].tolist() == [str(tmp_path / "in" / name) for name in ("b.png", "a.png")]


def test_a_row_that_names_a_folder_is_repeated_for_its_images(predictor, expected, tmp_path):
    (tmp_path / "list.txt").write_text("path\nin/c.png\nin\n")
    table = predictor.predict("list.txt")
    np.testing.assert_allclose(probabilities(table), expected[[2, 0, 1, 2]], atol=1e-5)
    assert table["input_path"].tolist() == ["in/c.png", "in", "in", "in"] and table.index.tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(predictor.embed("list.txt")[1:], predictor.embed("in"), atol=1e-5)


@pytest.mark.usefixtures("expected")
@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        (pd.DataFrame({"x": ["in/a.png"]}), {}, "data.image_column=x"),
        (pd.DataFrame({"image": ["a"], "file": ["b"]}), {}, "expected one image column"),
        (pd.DataFrame({"image": ["a"]}), {}, "found none of the images"),
        (pd.DataFrame({"image": []}), {}, "a row for each image"),
        (pd.DataFrame({"image": ["in/a.png"]}), {"out": "in/answers.csv"}, "inside the data folder"),
        (pd.DataFrame({"image": ["in/a.png"]}), {"settings": {"image.size": 64}}, "only data.image_column"),
        ("in", {"data": "in"}, "a table of paths"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused(predictor, paths, options, message):
    with pytest.raises(medlt.MedltError, match=message):
        predictor.predict(paths, **options)


def test_dicom_ids_are_added_only_on_request(predictor, expected, tmp_path):
    ids = dict(zip(DICOM_IDS, ["1.2.1", "1.2.2", "1.2.3", "00420"], strict=True))
    write_dicom(tmp_path / "scan", np.arange(400).reshape(20, 20), PatientName="Private^Name", **ids)
    images = ["scan", pydicom.dcmread("scan"), "in/a.png", "gone.dcm"]
    assert not set(DICOM_IDS) & set(predictor.predict(images))
    table = predictor.predict(images, dicom_ids=True, out="answers.csv")
    assert table[list(DICOM_IDS)].to_dict("records") == [ids, ids, *[dict.fromkeys(ids, "")] * 2]
    assert "Private" not in (tmp_path / "answers.csv").read_text()


def test_a_series_has_the_ids_that_its_slices_share(tmp_path):
    run = untrained_run(
        tmp_path / "run", backbone="resnet10", image={"spatial_dims": 3, "channels": 1, "volume_size": 16}
    )
    for number in (1, 2, 3):
        own = {"InstanceNumber": number, "StudyInstanceUID": "1.5", "AccessionNumber": "A1"}
        write_dicom(tmp_path / "series" / f"IM{number}", np.arange(144).reshape(12, 12), **own)
    table = medlt.predict(run, pd.DataFrame({"series": [tmp_path / "series"]}), dicom_ids=True, device="cpu")
    assert table[["error", *DICOM_IDS]].to_numpy().tolist() == [["", "1.5", "1.2.3", "", "A1"]]
