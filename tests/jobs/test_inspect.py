import json
import sys

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import medlt
from medlt.cli import app
from tests.data.images.made_images import noise, noise_pictures, write_nifti, write_picture
from tests.data.layouts_on_disk import make_table

SMALL = {"image.size": 16, "image.volume_size": 16}


@pytest.fixture
def table(tmp_path):
    """Ten images: two are identical with different labels, and one is missing."""
    paths = noise_pictures(tmp_path / "data", [0, 0, *range(2, 10)])
    paths[9].unlink()
    lines = [f"{path.name},{'[bold]' if n % 2 else 'Névus'},p{n}" for n, path in enumerate(paths)]
    (tmp_path / "data" / "labels.csv").write_text("\n".join(["image,label,patient", *lines]), encoding="utf-8")
    return tmp_path / "data" / "labels.csv"


def kinds(result):
    return [problem["kind"] for problem in result["problems"]]


def test_json_is_all_that_stdout_holds_and_the_data_folder_is_untouched(table):
    before = sorted(table.parent.iterdir())
    outcome = CliRunner().invoke(app, ["inspect", str(table), "--json", "--set", "image.size=16"])
    result = json.loads(outcome.stdout)
    assert outcome.exit_code == 0 and result == medlt.inspect(table, settings=SMALL)
    assert (result["images"], result["usable_images"], result["groups"]) == (10, 9, 8)
    assert result["classes"] == {"Névus": 5, "[bold]": 5} and result["image_sizes"] == {"16 x 16": 9}
    assert (result["duplicate_groups"], result["conflicting_groups"]) == (1, 1)
    assert kinds(result) == ["missing_files", "conflicting_labels"]
    assert sorted(table.parent.iterdir()) == before


def test_the_terminal_says_what_is_wrong_what_to_do_and_where_the_sheet_is(table, tmp_path):
    text = CliRunner().invoke(app, ["inspect", str(table), "--out", str(tmp_path / "sheet.png")]).stdout
    for part in ("[bold]", "9.png: no such file", "Restore the files", str(tmp_path / "sheet.png"), "will not start"):
        assert part in text


def test_a_class_too_small_to_split_is_a_problem_and_the_sheet_shows_every_class(tmp_path):
    colours = {"red": (200, 10, 10), "blue": (10, 10, 200)}
    for name, colour in colours.items():
        write_picture(tmp_path / name / "a.png", Image.new("RGB", (20, 30), colour))
    result = medlt.inspect(tmp_path, settings=SMALL)
    assert kinds(result)[0] == "cannot_split" and "no_groups" in kinds(result)
    sheet = np.asarray(Image.open(result["contact_sheet"]))
    assert all((sheet == colour).all(axis=-1).sum() == 128 * 128 for colour in colours.values())


def test_volumes_are_inspected(tmp_path):
    for seed in range(6):
        (tmp_path / "AB"[seed % 2]).mkdir(exist_ok=True)
        write_nifti(tmp_path / "AB"[seed % 2] / f"{seed}.nii.gz", noise(10, 12, 14, 2, seed=seed))
    result = medlt.inspect(tmp_path, settings=SMALL)
    assert result["image_sizes"] == {"10 x 12 x 14": 6} and result["splits"] == {"train": 2, "val": 2, "test": 2}
    assert Image.open(result["contact_sheet"]).format == "PNG"


def test_a_dataset_with_no_readable_image_is_still_described(table):
    for path in table.parent.glob("*.png"):
        path.write_text("no picture")
    result = medlt.inspect(table, settings=SMALL)
    assert (result["images"], result["usable_images"], result["contact_sheet"]) == (10, 0, None)
    assert kinds(result) == ["missing_files", "unreadable_files"]


def test_the_terminal_begins_with_what_was_taken_and_the_card_gives_the_same_result(table, tmp_path):
    text = CliRunner().invoke(app, ["inspect", str(table), "--write-card", str(tmp_path / "card.yaml")]).stdout
    assert text.startswith("Image: the column 'image'\nLabel: the column 'label'\nGroup: the column 'patient'\n")
    results = [medlt.inspect(dataset, settings=SMALL) for dataset in (table, tmp_path / "card.yaml")]
    assert results[0] | {"contact_sheet": None} == results[1] | {"contact_sheet": None}


def test_hundreds_of_classes_fit_a_screen(tmp_path):
    labels = [f"D{number}" for number in range(150) for _ in range(max(1, 20 // (number + 1)))]
    rows = [[f"{number}.png", label, f"p{number}"] for number, label in enumerate(labels)]
    text = CliRunner().invoke(app, ["inspect", str(make_table(tmp_path, "image,label,patient", rows))]).stdout
    assert "144 of the 150 classes cannot be validated or tested" in text and "Nothing stops training" in text
    assert len(text.splitlines()) < 60


@pytest.mark.parametrize("option", ["out", "write_card"])
def test_an_output_in_the_data_folder_is_refused_before_the_images_are_decoded(table, monkeypatch, option):
    monkeypatch.setattr(sys.modules[medlt.inspect.__module__], "examine", None)
    with pytest.raises(medlt.MedltError, match="inside the data folder"):
        medlt.inspect(table, **{option: table.with_name("0.png" if option == "out" else "card.yaml")})
