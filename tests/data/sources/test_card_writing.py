import shutil

import pytest

from medlt.data.sources.card_writing import require_new_card, write_card
from medlt.data.sources.loading import load_card
from medlt.errors import MedltError
from medlt.recipe.data_settings import DataSettings
from tests.data import layouts_on_disk as disk


def awkward_table(folder):
    labels = ["no", "172", "01", "null", "a: b", "Névus", "x", "y"]
    rows = [[f"f{n}.png", labels[n % 8], "FM"[n % 2], f"Person {n}", "xy"[n % 2]] for n in range(16)]
    disk.write_table(folder / "more.csv", [["file,Fall"], *([f"f{n}", f"c{n // 2}"] for n in range(16))])
    return disk.make_table(folder, "Bild,Befund,P value,Wer,patient", rows, images="pictures")


def made(make, dataset=None):
    return lambda folder: make(folder) and (dataset or folder)


AWKWARD = {"image_column": "bild", "label_column": "befund", "group_column": "Fall", "second_table": "more.csv"}
CASES = {
    "table": (lambda folder: disk.make_label_table(folder) and folder / "labels.csv", {}),
    "no group": (lambda folder: disk.make_label_table(folder) and folder / "labels.csv", {"group_column": "none"}),
    "awkward": (awkward_table, AWKWARD | {"skip_labels": "null"}),
    "one-hot": (lambda folder: disk.make_table(folder, "image,a,b", [["1.png", 0, 1], ["2.png", 1, 0]]), {}),
    "folders": (made(disk.make_class_folders), {"group_pattern": r"\d+"}),
    "parts": (made(disk.make_idrid), {}),
    "idrid": (made(disk.make_idrid, "idrid"), {}),
    "isic2018": (made(disk.make_isic_kaggle, "isic2018"), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_written_card_loads_the_same_data_even_after_both_have_moved(tmp_path, case):
    make, settings = CASES[case]
    dataset = make(tmp_path / "here" / "data")
    manifest = disk.load(dataset, tmp_path / "here" / "data", **settings)
    write_card(tmp_path / "here" / "cards" / "card.yaml", manifest, load_card(dataset), DataSettings(**settings))
    card = shutil.move(tmp_path / "here", tmp_path / "there") / "cards" / "card.yaml"
    again = disk.load(card, **load_card(card).recipe.get("data", {}))
    assert again.rows.drop(columns="source").equals(manifest.rows.drop(columns="source"))
    assert all(path.is_file() for path in disk.files_of(again))
    assert (again.card.classes, again.card.group_noun) == (manifest.card.classes, manifest.card.group_noun)


@pytest.mark.parametrize(
    ("name", "cause"), [("data/card.yaml", "inside the data folder"), ("card.csv", r"\.yaml"), ("old.yaml", "exists")]
)
def test_a_card_replaces_nothing_and_stays_out_of_the_data(tmp_path, name, cause):
    disk.make_class_folders(tmp_path / "data")
    (tmp_path / "old.yaml").touch()
    with pytest.raises(MedltError, match=cause):
        require_new_card(tmp_path / name, disk.load(tmp_path / "data"))
