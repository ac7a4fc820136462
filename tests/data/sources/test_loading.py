import re
from pathlib import Path

import pytest

from medlt.data.sources.loading import load_card, shipped_cards
from medlt.errors import MedltError
from medlt.recipe.schema import Recipe
from tests.data.layouts_on_disk import edit, labels_of, load, make_class_folders, save_picture, write_table


@pytest.fixture
def card(tmp_path):
    """The card that the manual shows, with a table and pictures to match."""
    manual = (Path(__file__).parents[3] / "docs" / "your-data.md").read_text(encoding="utf-8")
    (tmp_path / "chest.yaml").write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1], encoding="utf-8")
    rows = [["a", "0", "h1", "F", 61], ["b", "Pneumothorax", "h1", "F", 61], ["c", "pna", "h2", "M", 40]]
    rows = [
        [*row, source, answer] for row, source, answer in zip(rows, ["gp", "gp", "ed"], ["0", "", "PTX"], strict=True)
    ]
    write_table(tmp_path / "labels.csv", [["film", "read", "hospital_no", "sex", "age", "src", "registrar"], *rows])
    for name in "abc":
        save_picture(tmp_path / "images" / f"{name}.png")
    return tmp_path / "chest.yaml"


def test_a_card_names_the_columns_and_labels_may_be_codes_names_or_aliases(card):
    manifest = load(card)
    assert labels_of(manifest) == {"a": "NORMAL", "b": "PTX", "c": "PNA"}
    assert manifest.card.codes == ["NORMAL", "PNA", "PTX"] and manifest.metadata == ["sex", "age", "src"]
    assert manifest.rows["group"].tolist() == ["h1", "h1", "h2"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("modality:", "modalty:", "Did you mean 'modality'"),
        ("code: PTX", "code: PNA", "'PNA' twice"),
        ("positive: [PNA", "positive: [TB", "to name classes among"),
        ("name: Pneumothorax", "name: Collapse", "line 3: unknown label 'Pneumothorax'"),
        ("images: images", "images: films", "no such folder"),
        ("table: labels.csv", "table: gone.csv", r"Cannot read .*gone\.csv"),
        ("modality:", "modality: !!python/name:print", r"chest\.yaml"),
    ],
)
def test_a_wrong_card_is_refused_with_its_cause(card, old, new, cause):
    edit(card, old, new)
    with pytest.raises(MedltError, match=cause):
        load(card)


def test_accents_match_however_the_card_encodes_them(card):
    edit(card, "name: Pneumothorax", "name: De\u0301collement")
    edit(card.with_name("labels.csv"), "Pneumothorax", "D\u00e9collement")
    assert labels_of(load(card))["b"] == "PTX"


def test_a_card_without_a_table_orders_the_class_folders_beside_it(tmp_path):
    truth = make_class_folders(tmp_path, {"mild": 1, "none": 1})
    (tmp_path / "grades.yaml").write_text("classes: [none, mild]\nordinal: true\n")
    manifest = load(tmp_path / "grades.yaml")
    assert labels_of(manifest) == truth and manifest.card.codes == ["none", "mild"]


@pytest.mark.parametrize("name", shipped_cards())
def test_a_shipped_card_says_how_to_get_its_data_and_has_a_valid_recipe(name):
    card = load_card(name)
    assert card.name == name and card.licence and card.access
    Recipe.parse(card.recipe, name)


def test_a_mistyped_name_or_a_packed_archive_is_refused(tmp_path):
    with pytest.raises(MedltError, match="Did you mean 'isic2018'"):
        load("isic18")
    (tmp_path / "data.zip").touch()
    with pytest.raises(MedltError, match="still packed"):
        load(tmp_path / "data.zip")


def test_yes_and_no_as_classes_are_explained(tmp_path):
    (tmp_path / "card.yaml").write_text("classes: [no, yes]\n")
    with pytest.raises(MedltError, match="put quotation marks"):
        load(tmp_path / "card.yaml")


@pytest.mark.parametrize("setting", [{"group_column": "patient"}, {"uncertain": "positive"}, {"subsets": "6mm"}])
@pytest.mark.parametrize("dataset", ["isic2018", "folder"])
def test_a_setting_that_the_layout_never_reads_is_refused(class_folder, dataset, setting):
    with pytest.raises(MedltError, match=f"takes data.{next(iter(setting))}"):
        load(class_folder if dataset == "folder" else dataset, **setting)
