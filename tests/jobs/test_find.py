import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

import medlt
from medlt.cli import app
from medlt.curation import archive
from medlt.files import read_own_csv
from tests.curation.support import saved, textured
from tests.data.images.made_images import noise, write_dicom, write_picture
from tests.support import train_tiny


def tinted(channel, seed):
    pixels = noise(32, 32, 3, seed=1000 + seed, high=170)
    pixels[..., channel] += 80
    return pixels


@pytest.fixture(scope="module")
def run(class_folder, tmp_path_factory):
    return train_tiny(class_folder, tmp_path_factory.mktemp("find") / "run", {"epochs": 0}, method="probe")


@pytest.fixture
def pictures(tmp_path):
    """Synthetic: three of the rare class among nine of the others."""
    for number in range(12):
        channel = 2 if number < 3 else number % 2
        write_picture(tmp_path / "archive" / f"{channel}-{number}.png", tinted(channel, number))
    return tmp_path / "archive"


def names(table):
    return [path.rpartition("/")[2] for path in table["path"]]


def test_scores_are_predicts_and_own_images_are_left_out(run, pictures, class_folder, capsys):
    expected = medlt.load(run).predict(pictures).sort_values("p_rare", ascending=False)
    shutil.copy(class_folder / "rare/rare-0.png", pictures / "renamed.png")
    shutil.copy(pictures / "2-0.png", pictures / "copy.png")
    (pictures / "broken.png").write_bytes(b"no picture")
    table = medlt.find(run, pictures, class_="Rare")
    assert list(table) == ["path", "score"]
    assert dict(table.to_numpy()) == pytest.approx(dict(expected[["path", "p_rare"]].to_numpy()), abs=1e-5)
    assert table["score"].is_monotonic_decreasing
    assert sorted(names(table)[:3]) == ["2-0.png", "2-1.png", "2-2.png"]
    assert "broken.png" in capsys.readouterr().err


def test_a_second_query_decodes_only_what_changed(run, pictures, monkeypatch):
    medlt.find(run, pictures, class_="rare", top=1)
    read, decoded = archive.read_with_hashes, []
    monkeypatch.setattr(
        archive, "read_with_hashes", lambda source, settings: decoded.append(source) or read(source, settings)
    )
    write_picture(pictures / "0-4.png", tinted(2, 50))
    assert "0-4.png" in names(medlt.find(run, pictures, class_="rare", top=4))
    assert [source.paths for source in decoded] == [(str(pictures / "0-4.png"),)]


def test_examples_find_a_disease_that_the_model_never_saw(run, pictures, tmp_path):
    for number in range(4):
        write_picture((pictures if number else tmp_path) / f"dark-{number}.png", noise(32, 32, 3, seed=number, high=40))
    examples, out = [tmp_path / "dark-0.png", pictures / "dark-1.png"], tmp_path / "found.csv"
    arguments = ["find", run, pictures, "--like", *examples, "--top", "2", "--out", out]
    assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    assert sorted(names(read_own_csv(out))) == ["dark-2.png", "dark-3.png"]


@pytest.mark.parametrize("known_by", ["dicom", "pixels"])
def test_one_patient_does_not_fill_the_top(run, tmp_path, known_by):
    for number in range(14):
        patient = "busy" if number < 4 else f"other-{number}"
        name, pixels = f"{patient}-{number}", tinted(2 if number < 4 else 0, number)
        if known_by == "dicom":
            write_dicom(tmp_path / f"{name}.dcm", pixels, "RGB", PatientID=patient)
        else:
            picture = textured(0, (0, 0, 80)).rotate(90 * number) if number < 4 else textured(number, (80, 0, 0))
            saved(picture, tmp_path / f"{name}.png")
    found = names(medlt.find(run, tmp_path, class_="rare", top=5))
    assert [name.startswith("busy") for name in found] == [True, True, False, False, False]


def test_a_folder_is_not_taken_for_a_patient(run, tmp_path):
    for number in range(36):
        write_picture(tmp_path / f"2024-03-{number // 3 + 1:02}" / f"{number}.png", tinted(2, number))
    assert len(medlt.find(run, tmp_path, class_="rare", top=30)) == 30


def test_bad_requests(run, pictures, class_folder):
    refused = {
        "either --class": {},
        "Did you mean 'rare'": {"class_": "rarer"},
        "inside the data folder": {"class_": "rare", "out": pictures / "found.csv"},
        "no image at": {"like": pictures / "nothing.png"},
        "in memory": {"like": np.zeros((32, 32, 3), np.uint8)},
    }
    for message, arguments in refused.items():
        with pytest.raises(medlt.MedltError, match=message):
            medlt.find(run, pictures, **arguments)
    with pytest.raises(medlt.MedltError, match="already has"):
        medlt.find(run, class_folder / "rare", class_="rare")
