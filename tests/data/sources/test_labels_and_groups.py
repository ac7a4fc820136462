"""What people write as labels, patients and other columns, and what becomes of it."""

import hashlib
import uuid

import openpyxl
import pytest
import yaml

from medlt.errors import MedltError
from tests.data.layouts_on_disk import (
    edit,
    findings_of,
    labels_of,
    load,
    make_class_folders,
    make_isic_kaggle,
    make_table,
    save_picture,
    write_table,
    write_workbook,
)


def labelled(folder, labels):
    rows = [[f"f{n}.png", f'"{label}"'] for n, label in enumerate(labels)]
    return make_table(folder, "image,label", rows)


@pytest.mark.parametrize("spacing", ["Spacing[x,y]", "Spacing (x,y)", "x,y"])
def test_a_coordinate_is_never_the_label(tmp_path, spacing):
    rows = [[f"f{n}.png", "ab"[n % 2], n % 3, n % 3] for n in range(6)]
    assert load(make_table(tmp_path, f"Image Index,Finding Labels,{spacing}", rows)).card.codes == ["a", "b"]
    with pytest.raises(MedltError, match=r"data\.label_column=Befund"):
        load(make_table(tmp_path, f"image,Befund,{spacing}", rows))


def test_a_weak_name_yields_to_doubt(tmp_path):
    with pytest.raises(MedltError, match="'Final diagnosis', 'outcome'"):
        load(make_table(tmp_path, "image,outcome,Final diagnosis", [["a.png", "alive", "x"]]))


def test_a_heading_cut_by_the_separator_never_shifts_the_columns(tmp_path):
    with pytest.raises(MedltError, match="holds the separator"):
        load(make_table(tmp_path, "image,size (w,h),label,patient", [["a.png", "3x4", "mole", "p1"]]))


@pytest.mark.parametrize("joined", ["a|b", "b;a", "a, b", "a + b", "a and b", "a/b", "a b", "a|c", "['a', 'b']"])
def test_joined_labels_are_no_class_unless_asked(tmp_path, joined):
    table = labelled(tmp_path, ["a", "b", joined])
    manifest = load(table, task="single-label")
    assert len(manifest.card.codes) == 3 and findings_of(manifest)["joined_labels"].level == "warning"
    assert "|" in labels_of(load(table, task="multi-label"))["f2"]


@pytest.mark.parametrize(
    "labels", [["3+3", "3+4", "4+3", "0"], ["carcinoma", "carcinoma, invasive"], ["ER+/PR+", "ER+/PR-"], ["a|b", "c"]]
)
def test_a_name_with_a_mark_in_it_is_one_label(tmp_path, labels):
    assert set(load(labelled(tmp_path, labels)).card.codes) == set(labels)


@pytest.mark.parametrize("pair", [("MEL", "\uff2d\uff25\uff2c"), ("172", "172.0"), ("01", "1"), ("a-b", "a\u2013b")])
def test_spellings_of_a_label_are_merged_with_a_note_and_can_be_kept_apart(tmp_path, pair):
    table = labelled(tmp_path, [pair[0], *pair, "other"])
    manifest = load(table)
    assert manifest.card.codes == [pair[0], "other"] and pair[1] in findings_of(manifest)["label_spellings"].message
    (card := tmp_path / "card.yaml").write_text(yaml.safe_dump({"table": table.name, "classes": [*pair, "other"]}))
    assert load(card).class_counts()["images"].tolist() == [2, 1, 1]


@pytest.mark.parametrize("word", ["Unknown", "N/A", "nan", "?", "not specified", "unlabeled", "no_label", "NOT-GRADED"])
def test_a_word_for_no_label_is_no_class_unless_a_card_lists_it(tmp_path, word):
    table = labelled(tmp_path, ["mole", "none", "unknown primary", word])
    manifest = load(table)
    assert manifest.card.codes == ["mole", "none", "unknown primary"]
    assert [step.images for step in manifest.flow] == [4, 3] and word in findings_of(manifest)["missing_labels"].advice
    assert labels_of(load(table, skip_labels=[word])) == labels_of(manifest)
    for classes, images in ((manifest.card.codes, 3), ([*manifest.card.codes, word], 4)):
        (card := tmp_path / "card.yaml").write_text(yaml.safe_dump({"table": table.name, "classes": classes}))
        assert len(load(card).rows) == images


def test_a_label_to_skip_that_no_image_has_is_refused(tmp_path):
    with pytest.raises(MedltError, match="Did you mean 'mole'"):
        load(labelled(tmp_path, ["mole", "scar"]), skip_labels=["mol"])


def grouped(folder, header, *columns, **settings):
    rows = [[f"f{n:02}.png", "ab"[n % 2], *cells] for n, cells in enumerate(zip(*columns, strict=True))]
    manifest = load(make_table(folder, f"image,label,{header}", rows), **settings)
    return manifest.rows["group"].factorize()[0].tolist()


@pytest.mark.parametrize("settings", [{}, {"group_column": "patient_id"}])
def test_every_id_column_joins_images(tmp_path, settings):
    patients = ["1", "1", "1", "", "", "n/a", "", "2", "3", ""]
    lesions = ["7", "7", "8", "08", "1", "1", "", "9", "9", ""]
    studies = ["", "", "", "", "", "s", "s", "", "", ""]
    found = grouped(tmp_path, "patient_id,Lesion ID,study_id", patients, lesions, studies, **settings)
    assert found == [0, 0, 0, 0, 1, 1, 1, 2, 2, 3]


def test_a_trials_name_or_arm_joins_nobody(tmp_path):
    lesions = [n // 2 for n in range(24)]
    assert grouped(tmp_path, "group,lesion_id,study_id", ["case", "control"] * 12, lesions, ["TRIAL"] * 24) == lesions


def test_a_number_within_each_patient_joins_nobody_and_a_whole_named_column_stands_alone(tmp_path):
    patients = [n // 2 for n in range(8)]
    assert grouped(tmp_path, "patient,lesion", patients, [1, 2] * 4) == patients
    assert grouped(tmp_path, "patient,lesion", patients, range(8), group_column="lesion") == list(range(8))


@pytest.mark.parametrize(
    "name",
    [
        lambda n: hashlib.sha256(bytes(n)).hexdigest()[:32],
        lambda n: hashlib.sha256(bytes(n)).hexdigest()[:8],
        lambda n: uuid.uuid5(uuid.NAMESPACE_OID, str(n)),
        lambda n: f"{['train', 'val', 'test'][n % 3]}_{n // 3}",
    ],
)
def test_no_pattern_is_suggested_for_names_that_hold_no_patient(tmp_path, name):
    manifest = load(make_table(tmp_path, "image,label", [[f"{name(n)}.png", "ab"[n % 2]] for n in range(48)]))
    assert "--set" not in " ".join(manifest.reading.group_advice)


@pytest.mark.parametrize(
    ("heading", "name"),
    [
        ("Nom", "family{0}"),
        ("Ansprechpartner", "Given{0} Family{0}"),
        ("x", "FAMILY{0}"),
        ("wer", "family{0}"),
        ("Clinic contact", "given{0} family{0}"),
        ("Врач", "Иванов{0}"),
        ("医生", "张伟{0}"),
    ],
)
@pytest.mark.parametrize(("people", "group"), [(2, "patient"), (5, "number")])
def test_a_few_peoples_names_are_no_metadata_under_any_heading(tmp_path, heading, name, people, group):
    rows = [[n, "abc"[n % 3], n, name.format("abcde"[n % people]), ["North", "South"][n % 2]] for n in range(60)]
    save_picture(tmp_path / "0.png")
    table = write_table(tmp_path / "t.csv", [["image", "label", group, heading, "Clinic name"], *rows])
    assert load(table).metadata == ["clinic_name"]


@pytest.mark.parametrize(("policy", "kept"), [("drop", {"c": "x"}), ("majority", {"b": "y", "c": "x"})])
def test_an_image_on_rows_with_different_labels_follows_the_conflict_policy(tmp_path, policy, kept):
    rows = [[f"{name}.png", label] for name, label in ("ax", "ay", "bx", "by", "by", "cx")]
    manifest = load(make_table(tmp_path, "image,label", rows), conflicts=policy)
    assert labels_of(manifest) == kept and "labels: 2." in findings_of(manifest)["conflicting_labels"].message


@pytest.mark.parametrize("pair", [("0007", "7"), ("P007", "p7"), ("P-7", "P7"), ("'007", "7.0"), ("1 007", "1007")])
def test_spellings_of_a_patient_are_one_group(tmp_path, pair):
    rows = [[f"f{n}.png", "a", patient] for n, patient in enumerate([*pair, "70", "Q7", "1-7", "17"])]
    manifest = load(make_table(tmp_path, "image,label,patient", rows))
    assert manifest.rows["group"].factorize()[0].tolist() == [0, 0, 1, 2, 3, 4]
    assert "group_spellings" in findings_of(manifest)


def test_a_merged_cell_holds_for_every_row_that_it_spans(tmp_path):
    rows = [[f"f{n}.png", "ab"[n // 4], f"p{n // 2}"] for n in range(8)]
    expected = load(make_table(tmp_path, "image,label,patient", rows)).rows
    book = openpyxl.load_workbook(
        write_workbook(tmp_path / "t.xlsx", S=[["Title"], ["image", "label", "patient"], *rows])
    )
    for cells in ("A1:C1", "B3:B6", "B7:B12", "C3:C4", "C5:C6", "C7:C8", "C9:C10"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    assert load(tmp_path / "t.xlsx").rows.equals(expected)


@pytest.mark.parametrize("start", ["films-v1/train/", "../input/set/", "C:\\old\\"])
@pytest.mark.parametrize("images", ["", "unpacked"])
def test_paths_with_a_longer_start_are_found_by_their_end(tmp_path, start, images):
    for n in range(4):
        save_picture(tmp_path / images / f"person{n}" / "view.png")
    table = write_table(
        tmp_path / "t.csv", [["path,label"], *([f"{start}person{n}/view.png", n % 2] for n in range(4))]
    )
    assert [name.split("/")[-2] for name in labels_of(load(table))] == [f"person{n}" for n in range(4)]


@pytest.fixture
def two_tables(tmp_path):
    make_table(tmp_path, "image,mole,tumour", [[f"f{n}.png", n // 6, 1 - n // 6] for n in range(12)], "truth.csv")
    rows = [[f"f{n}", f"l{n // 2}", "FM"[n // 2 % 2]] for n in reversed(range(14))]
    write_table(tmp_path / "details.csv", [["image,lesion_id,sex"], *rows])
    return tmp_path / "truth.csv"


def test_a_second_table_is_offered_and_joined_by_image(two_tables):
    assert "--set data.second_table=details.csv" in load(two_tables).reading.group_advice[0]
    manifest = load(two_tables, second_table="details.csv")
    rows = manifest.rows.set_index("id")
    assert rows["group"].to_dict() == {f"f{n}": f"l{n // 2}" for n in range(12)}
    assert rows["sex"]["f2"] == "M" and manifest.card.group_noun == "lesion"


@pytest.mark.parametrize("heading", ["Split", "Teil"])
def test_a_second_table_gives_the_split_where_the_labels_have_none(two_tables, heading):
    parts = {f"f{n}": "train" if n % 6 < 4 else "test" for n in range(12)}
    rows = [[name, part.upper()] for name, part in reversed(parts.items())]
    write_table(two_tables.with_name("parts.csv"), [["image", heading], *rows])
    manifest = load(two_tables, second_table="parts.csv")
    assert manifest.rows.set_index("id")["given_split"].to_dict() == parts and heading not in manifest.rows
    for setting in ({"use_given_split": False}, {"split_column": "none"}):
        assert not load(two_tables, second_table="parts.csv", **setting).rows["given_split"].any()


def test_a_second_table_with_gaps_or_contradictions_says_so(two_tables):
    edit(two_tables.with_name("details.csv"), "f3,l1,M\n", "")
    assert findings_of(load(two_tables, second_table="details.csv"))["not_in_second_table"].examples == ("f3",)
    edit(two_tables.with_name("details.csv"), "f5,", "f0,")
    with pytest.raises(MedltError, match="one row for the image 'f0'"):
        load(two_tables, second_table="details.csv")


def test_class_folders_take_their_patients_from_a_second_table_that_names_each_image(tmp_path):
    truth = make_class_folders(tmp_path, {"a": 2, "b": 2})
    write_table(tmp_path / "p.csv", [["file,patient"], *([f"{name}.png", name[0]] for name in truth)])
    assert load(tmp_path, second_table="p.csv").rows["group"].tolist() == list("aabb")
    parts = {"a": "train", "b": "test"}
    write_table(tmp_path / "p.csv", [["file,split"], *([f"{name}.png", parts[name[0]]] for name in truth)])
    assert load(tmp_path, second_table="p.csv").rows["given_split"].tolist() == ["train", "train", "test", "test"]
    write_table(tmp_path / "p.csv", [["file,patient"], ["000.png", "p"]])
    with pytest.raises(MedltError, match="Write its folder too"):
        load(tmp_path, second_table="p.csv")


@pytest.mark.parametrize("group", ["patient", "Nr"])
def test_columns_that_single_people_out_are_stored_only_when_named(tmp_path, group):
    rows = [
        [f"f{n}.png", "ab"[n // 20], f"p{n // 2}", f"Person {n // 2}", f"000-00-{n // 2:04}", "FM"[n // 2 % 2], 30 + n]
        for n in range(40)
    ]
    table = make_table(tmp_path, f"image,label,{group},姓名,SSN,Sex,Age", rows)
    manifest = load(table)
    assert manifest.metadata == ["sex", "age"] and manifest.reading.left_out[-2:] == ["姓名", "SSN"]
    assert "Person" not in manifest.rows.to_csv() and "000-00" not in manifest.rows.to_csv()
    assert load(table, metadata_columns="SSN").metadata == ["ssn"]


def test_a_published_dataset_stores_no_identifier_under_a_usual_heading(tmp_path):
    make_isic_kaggle(tmp_path)
    header, *lines = (tmp_path / "HAM10000_metadata.csv").read_text().splitlines()
    write_table(
        tmp_path / "HAM10000_metadata.csv", [[header, "dataset"], *([line, f"Mr {line[:11]}"] for line in lines)]
    )
    manifest = load("isic2018", tmp_path)
    assert manifest.reading.left_out == ["collection"] and "sex" in manifest.metadata


def test_few_people_with_many_images_and_short_record_numbers_are_not_stored(tmp_path):
    rows = [[f"f{n}.png", "ab"[n % 2], f"Person {n // 6}", 4000 + 7 * (n // 2), n // 12] for n in range(24)]
    assert load(make_table(tmp_path, "image,label,Pt Name,hospital_no,site_id", rows)).metadata == ["site_id"]


def test_a_label_that_medlt_marked_for_spreadsheets_is_read_back(tmp_path):
    assert load(labelled(tmp_path, ["'-ve", "-ve", "'+ve"])).card.codes == ["+ve", "-ve"]
