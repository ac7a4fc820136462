import pytest

from medlt.errors import MedltError
from tests.data.layouts_on_disk import files_of, findings_of, labels_of, load, save_picture, write_workbook

CLEAN = "image,label,patient,age\n001.png,1,p1,30\n002.png,1,p1,30\n010.png,2,p2,41.5\n"


@pytest.fixture
def table(tmp_path):
    """Saves a table's text beside three pictures, and loads it."""
    for name in ("001", "002", "010"):
        save_picture(tmp_path / "images" / f"{name}.png")

    def loaded(text, **settings):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        return load(tmp_path / "labels.csv", **settings)

    return loaded


SAME = {
    "no endings": CLEAN.replace(".png", ""),
    "no leading zeros": CLEAN.replace(".png", "").replace("\n00", "\n").replace("\n0", "\n"),
    "other case": CLEAN.replace(".png", ".PNG").replace("image,label,patient,age", "IMAGE,Label,Patient,AGE"),
    "other names": CLEAN.replace("image,label,patient", "File Name,Diagnosis,Subject ID"),
    "1.0 for 1": CLEAN.replace(",1,", ",1.0,", 1).replace(",30", ",30.0"),
    "NumPy's numbers": CLEAN.replace(",1,", ",1.000000e+00,", 1).replace(",30", ",3.000000e+01"),
    "exponents": CLEAN.replace(",30", ",3.0E+01").replace("41.5", "4.15E+01"),
    "zeros kept for a spreadsheet": CLEAN.replace("001.png", '="001"'),
    "decimal commas": CLEAN.replace(",", ";").replace("41.5", "41,5").replace(";2;", ";2,0;"),
    "other row order": "\n".join([CLEAN.splitlines()[0], *CLEAN.splitlines()[:0:-1]]),
    "pandas' index": "".join(f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "a title of usual names": "Image,Label,,\n" + CLEAN,
    "a repeated row": CLEAN + "001,1,p1,30\n",
    "one-hot labels": "image,1,2,patient,age\n001,1.0,0.0,p1,30\n002,1,0,p1,30\n010,0,1,p2,41.5\n",
}


@pytest.mark.parametrize("form", SAME)
def test_each_way_of_writing_gives_the_same_manifest(table, tmp_path, form):
    manifest = table(SAME[form])
    assert manifest.rows.drop(columns="source").to_dict("list") == {
        "id": ["001", "002", "010"],
        "label": ["1", "1", "2"],
        "group": ["p1", "p1", "p2"],
        "given_split": ["", "", ""],
        "age": ["30", "30", "41.5"],
    }
    assert files_of(manifest) == sorted((tmp_path / "images").iterdir())
    assert manifest.card.group_noun == "patient"


def test_a_workbook_with_numbers_gives_the_same_manifest(table, tmp_path):
    rows = [["image", "label", "patient", "age"], [1, 1, "p1", 30], [2, 1.0, "p1", 30], [10, 2, "p2", 41.5]]
    assert load(write_workbook(tmp_path / "labels.xlsx", Sheet=rows)).rows.equals(table(CLEAN).rows)


@pytest.mark.parametrize("folder", ["images/", "images\\", ".\\images\\", "C:\\study\\images\\", "/elsewhere/images/"])
def test_paths_from_any_computer_reach_the_files(table, folder):
    assert table(CLEAN.replace("\n0", f"\n{folder}0")).rows.equals(table(CLEAN.replace("\n0", "\nimages/0")).rows)


@pytest.mark.parametrize(
    ("labels", "codes"),
    [
        ("NA|None|null", ["None"]),
        ("+|-|?", ["+", "-"]),
        ("Benign|benign |Benign", ["Benign"]),
        ("HER2+|HER2-|10", ["10", "HER2+", "HER2-"]),
    ],
)
def test_labels_are_text_and_only_spelling_is_merged(table, labels, codes):
    rows = "".join(f"{name},{label}\n" for name, label in zip((1, 2, 10), labels.split("|"), strict=True))
    assert table("image,label\n" + rows).card.codes == codes


def test_unusual_columns_are_listed_and_can_be_named(table):
    text = CLEAN.replace("image,label,patient", "bild,befund,fall")
    with pytest.raises(MedltError, match=r"(?s)'bild', 'befund', 'fall', 'age'.*data\.image_column=bild"):
        table(text)
    with pytest.raises(MedltError, match="Did you mean 'befund'"):
        table(text, image_column="bild", label_column="befnd")
    assert table(text, image_column="Bild", label_column="befund", group_column="fall").rows.equals(table(CLEAN).rows)


def test_the_split_column_is_honoured_and_identifiers_are_not_metadata(table):
    text = "image,label,Split,Patient name,Site\n001,a,Training,X,n\n002,a,VALID,Y,n\n010,b,,Z,s\n"
    manifest = table(text)
    assert manifest.rows["given_split"].tolist() == ["train", "val", ""] and manifest.metadata == ["site"]
    assert findings_of(manifest)["some_splits_missing"].examples == ("010",)
    assert not table(text, use_given_split=False).rows["given_split"].any()


def test_a_row_with_no_patient_is_a_group_of_its_own_with_a_warning(table):
    manifest = table(CLEAN.replace("p1", "N/A"))
    assert manifest.rows["group"].nunique() == 3
    assert findings_of(manifest)["some_groups_missing"].examples == ("001", "002")


@pytest.mark.parametrize("cell", ["", "#N/A"])
def test_rows_with_no_label_are_left_out_and_counted(table, cell):
    manifest = table(CLEAN.replace("002.png,1", f"002.png,{cell}"))
    assert list(labels_of(manifest)) == ["001", "010"] and [step.images for step in manifest.flow] == [3, 2]
    assert findings_of(manifest)["missing_labels"].level == "warning"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "001,2,p1,30\n", r"one label for the image '001', found '1' \(line 2\), '2' \(line 5\)"),
        ("image,label\n001,\n002,?\n", "expected labels, found none on any image"),
        (CLEAN + ",2,p1,30\n", "an image on every row, found none on line 5"),
        (CLEAN.replace("p2", "1.2E+11"), "line 4.*turned into a number"),
        (CLEAN.replace("\n0", "\nx"), "such as 'x01.png', and found none"),
        (CLEAN.replace("label,patient", "dx,class"), r"'dx', 'class'.*data\.label_column"),
        (CLEAN.replace(",age", ",split"), r"line 2: expected train, val, test.*split_column=none"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(table, text, cause):
    with pytest.raises(MedltError, match=cause):
        table(text)


def test_a_name_that_fits_two_files_is_refused_unless_they_are_copies(table, tmp_path):
    save_picture(tmp_path / "copies" / "001.png")
    assert len(table(CLEAN).rows) == 3
    save_picture(tmp_path / "masks" / "002.png", seed="another picture")
    with pytest.raises(MedltError, match=r"line 3: expected one image for '002\.png'.*--data"):
        table(CLEAN)
    assert len(load(tmp_path / "labels.csv", tmp_path / "images").rows) == 3


def test_a_missing_image_keeps_its_row_so_that_it_is_reported(table):
    assert [path.exists() for path in files_of(table(CLEAN + "gone.png,2,p3,50\n"))] == [True, True, True, False]


def test_a_split_is_known_by_its_values(table):
    text = "image,label,phase\n001,1,train\n002,1,Testing\n010,2,train\n"
    assert table(text).rows["given_split"].tolist() == ["train", "test", "train"]
    assert not table(text, split_column="none").rows["given_split"].any()


def test_two_paths_from_another_computer_never_become_one_file(table):
    with pytest.raises(MedltError, match=r"line 3.*siteA.*siteB"):
        table("image,label\n/old/siteA/images/001.png,1\n/old/siteB/images/001.png,1\n/old/images/010.png,2\n")


def test_a_second_sheet_with_fewer_columns_is_not_passed_over(table, tmp_path):
    first, second = [["image", "label", "patient"], ["001", "a", "p"]], [["image", "label"], ["010", "b"]]
    with pytest.raises(MedltError, match=r"one sheet.*Old.*New"):
        load(write_workbook(tmp_path / "labels.xlsx", Old=first, New=second))
