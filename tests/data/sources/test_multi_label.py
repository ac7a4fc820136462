import pytest
import yaml

import medlt
from medlt.data.sources.loading import load_card
from medlt.errors import MedltError
from tests.data.layouts_on_disk import findings_of, labels_of, load, make_table, save_picture, write_table

CELLS = ["", "mass", "scar", "mass|scar", "scar|spot", "spot", "mass|scar|spot", ""]
EXPECTED = {f"f{n}": cell for n, cell in enumerate(CELLS)}
NAMES = ["mass", "scar", "spot"]


def joined(folder, cells):
    return make_table(folder, "image,label", [[f"f{n}.png", f'"{cell}"'] for n, cell in enumerate(cells)])


def in_columns(folder, yes=1, no=0, **more):
    rows = [[f"f{n}.png", *(yes if name in cell else no for name in NAMES)] for n, cell in enumerate(CELLS)]
    rows = [row + [value(cell) for value in more.values()] for row, cell in zip(rows, CELLS, strict=True)]
    return make_table(folder, ",".join(["image", *NAMES, *more]), rows)


@pytest.mark.parametrize(
    ("mark", "none"), [("|", "No Finding"), (";", "normal"), (",", "None"), (" , ", ""), (" | ", "NO_FINDINGS")]
)
def test_joined_findings_are_taken_unasked(tmp_path, mark, none):
    manifest = load(joined(tmp_path, [mark.join(reversed(cell.split("|"))) or none for cell in CELLS]))
    assert (manifest.card.task, manifest.card.codes, labels_of(manifest)) == ("multi-label", NAMES, EXPECTED)


def test_lists_as_python_writes_them_and_stray_spellings_are_read(tmp_path):
    assert labels_of(load(joined(tmp_path / "a", [cell.split("|") if cell else [] for cell in CELLS]))) == EXPECTED
    stray = [*CELLS[:3], "Scar;mass;", "spot, scar", "spot|spot", "mass|scar|spot|No Finding", "normal"]
    assert labels_of(load(joined(tmp_path / "b", stray), unmentioned="negative")) == EXPECTED


@pytest.mark.parametrize("mark", [" + ", " and ", "/", " "])
def test_marks_that_names_hold_too_need_the_task(tmp_path, mark):
    table = joined(tmp_path, [cell.replace("|", mark) or "none" for cell in CELLS])
    with pytest.raises(MedltError, match="--task multi-label"):
        load(table)
    assert labels_of(load(table, task="multi-label")) == EXPECTED


@pytest.mark.parametrize(("odd", "others"), [("mass; see the note", 4), ("mass\nsecond look", 4), ("mass;scar", 120)])
def test_a_stray_cell_does_not_change_the_task(tmp_path, odd, others):
    table = joined(tmp_path, [odd, "mass"])
    table.write_text(table.read_text() + "".join(f"g{n}.png,{NAMES[n % 2]}\n" for n in range(others)))
    with pytest.raises(MedltError, match="--task single-label"):
        load(table)


def test_a_comma_within_a_name_stays(tmp_path):
    names = ["carcinoma, invasive", "carcinoma, in situ", "carcinoma"]
    assert load(joined(tmp_path / "a", names)).card.task == "single-label"
    assert load(joined(tmp_path / "c", [names[0], "cyst"]), task="multi-label").card.codes == [names[0], "cyst"]
    assert load(joined(tmp_path / "b", [*names[:2], "cyst", f"cyst|{names[0]}"])).card.codes == [
        *sorted(names[:2]),
        "cyst",
    ]


@pytest.mark.parametrize(("yes", "no"), [(1, 0), ("1.0", "0.0"), ("TRUE", "FALSE"), ("yes", "no"), ("x", ""), (1, "")])
def test_a_column_for_each_finding(tmp_path, yes, no):
    manifest = load(in_columns(tmp_path, yes, no, sex=lambda cell: len(cell) % 2))
    assert (labels_of(manifest), manifest.metadata) == (EXPECTED, ["sex"])


@pytest.mark.parametrize(
    ("name", "has_any"), [("Disease_Risk", True), ("sick", True), ("No Finding", False), ("N", False)]
)
def test_a_summary_column_is_no_finding(tmp_path, name, has_any):
    manifest = load(in_columns(tmp_path, **{name: lambda cell: int(bool(cell) == has_any)}))
    assert (labels_of(manifest), manifest.metadata) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["a?|b", "a|b?"]),
        ({"uncertain": "positive", "unmentioned": "negative"}, ["a|b", "a"]),
        ({"uncertain": "negative", "unmentioned": "positive"}, ["b", "a|b"]),
    ],
)
def test_uncertain_and_empty_cells_follow_their_settings(tmp_path, settings, expected):
    rows = [["f0.png", -1, 1, 0], ["f1.png", 1, "", 0], ["f2.png", 1, 1, 0], ["f3.png", 0, 0, 1], ["f4.png", "", "", 1]]
    manifest = load(make_table(tmp_path, "path,a,b,No Finding", rows), **settings)
    assert manifest.rows["label"].tolist() == [*expected, "a|b", "", ""]
    assert {"uncertain_cells", "unmentioned_cells"} <= set(findings_of(manifest))


def test_classes_in_columns_beside_another_column_of_marks_are_not_guessed(tmp_path):
    rows = [[f"f{n}.png", *(int(n % 3 == k) for k in range(3)), n % 2] for n in range(12)]
    with pytest.raises(MedltError, match="--task multi-label"):
        load(make_table(tmp_path, "image,a,b,c,diabetic", rows))


def test_a_heading_describes_the_case_only_if_all_its_words_do(tmp_path):
    rows = [[f"f{n}.png", n % 2, n // 2 % 2, n // 4] for n in range(8)]
    manifest = load(make_table(tmp_path, "image,Age-related maculopathy,Dry eye,is_left_eye", rows))
    assert (manifest.card.codes, manifest.metadata) == (["Age-related maculopathy", "Dry eye"], ["is_left_eye"])
    sides = make_table(tmp_path, "image,left,right", [[f"f{n}.png", n % 2, 1 - n % 2] for n in range(4)])
    assert load(sides).card.codes == ["left", "right"]


def test_findings_of_yes_and_no_beside_a_column_of_digits_must_be_named(tmp_path):
    table = in_columns(tmp_path, "Y", "N", insulin=lambda cell: int(cell == "spot"))
    with pytest.raises(MedltError, match=r"data\.finding_columns=mass,scar,spot\n"):
        load(table)
    assert labels_of(load(table, finding_columns="mass,scar,spot")) == EXPECTED


@pytest.mark.parametrize("other", [("yes", "no"), (1, 2)])
def test_a_column_with_other_marks_than_the_findings_is_metadata(tmp_path, other):
    manifest = load(in_columns(tmp_path, insulin=lambda cell: other[cell == "spot"]))
    assert (labels_of(manifest), manifest.metadata) == (EXPECTED, ["insulin"])


def test_a_rare_code_of_two_among_ones_is_no_slip(tmp_path):
    rows = [[f"f{n}.png", 1 + (n == 0), n % 2, n // 2 % 2, n // 4 % 2] for n in range(24)]
    assert load(make_table(tmp_path, "image,vessels,a,b,c", rows)).card.codes == ["a", "b", "c"]


def test_a_column_that_marks_unlabelled_images_is_no_finding(tmp_path):
    manifest = load(in_columns(tmp_path, Unlabeled=lambda cell: int(cell == "spot")))
    assert labels_of(manifest) == {name: cell for name, cell in EXPECTED.items() if cell != "spot"}


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, "10"), ({"uncertain": "positive", "unmentioned": "negative"}, "1010")]
)
def test_one_findings_column_as_the_label_makes_no_class_of_uncertain(tmp_path, settings, expected):
    table = make_table(tmp_path, "path,a,b", [[f"f{n}.png", mark, n % 2] for n, mark in enumerate([1, 0, -1, ""])])
    assert "".join(load(table, label_column="a", **settings).rows["label"]) == expected


def test_a_row_for_each_finding(tmp_path):
    rows = [[f"f{n}.png", name] for n, cell in enumerate(CELLS) for name in (cell or "No finding").split("|")]
    assert labels_of(load(make_table(tmp_path, "image,finding", rows))) == EXPECTED
    table = make_table(tmp_path, "image,label", rows)
    with pytest.raises(MedltError, match="--task multi-label"):
        load(table)
    assert labels_of(load(table, task="multi-label")) == EXPECTED
    rows = [[f"f{n}.png", name, int(name in cell)] for n, cell in enumerate(CELLS) for name in NAMES]
    assert labels_of(load(make_table(tmp_path, "image,finding,label", rows))) == EXPECTED


def test_a_skipped_finding_leaves_its_images(tmp_path):
    manifest = load(joined(tmp_path, CELLS), skip_labels="SCAR")
    assert manifest.rows["label"].tolist() == ["", "mass", "", "mass", "spot", "spot", "mass|spot", ""]


def test_a_card_orders_and_names_the_findings(tmp_path):
    joined(tmp_path, ["0", "Lump", "scar", "scar|lump?", "spot|scar"])
    classes = [{"code": "OK", "name": "No finding", "aliases": ["0"]}, "spot", "scar", {"code": "M", "name": "Lump"}]
    (card := tmp_path / "card.yaml").write_text(yaml.safe_dump({"table": "labels.csv", "classes": classes}))
    manifest = load(card)
    assert manifest.card.codes == ["spot", "scar", "M"]
    assert manifest.rows["label"].tolist() == ["", "M", "scar", "scar|M?", "spot|scar"]


def test_a_written_card_reads_the_same_findings(tmp_path):
    table = in_columns(tmp_path / "data", Disease_Risk=lambda cell: int(bool(cell)))
    found = medlt.inspect(table, write_card=tmp_path / "card.yaml", settings={"image.size": 28})
    assert (found["task"], found["images_with_no_finding"]) == ("multi-label", 2)
    assert labels_of(load(tmp_path / "card.yaml")) == EXPECTED


def test_rfmid_loads_as_it_lies(tmp_path):
    for outer, inner, name in [
        ("Training",) * 3,
        ("Evaluation", "Validation", "Validation"),
        ("Test", "Test", "Testing"),
    ]:
        folder = tmp_path / f"{outer}_Set" / f"{outer}_Set"
        rows = [[n, int(bool(cell)), *(int(name in cell) for name in NAMES), 0] for n, cell in enumerate(CELLS, 1)]
        write_table(folder / f"RFMiD_{name}_Labels.csv", [["ID,Disease_Risk", *NAMES, "CL"], *rows])
        for row in rows:
            save_picture(folder / inner / f"{row[0]}.png")
    manifest = load(tmp_path)
    parts = ("train", "val", "test")
    assert labels_of(manifest) == {f"{part}/{n}": cell for part in parts for n, cell in enumerate(CELLS, 1)}
    assert all(("Validation" in s.paths[0]) == (p == "val") for s, p in manifest.rows[["source", "given_split"]].values)


def test_nih_has_its_official_split_and_its_bare_table_is_not_mirrored(tmp_path):
    header = "Image Index,Finding Labels,Patient ID,Patient Age,Patient Sex,View Position,Spacing[x,y]"
    cells = ["No Finding", "Mass|Effusion", "Mass", "Effusion"] * 3
    rows = [
        [f"{n // 2:08}_00{n % 2}.png", cell, n // 2, 414 if n else 50, "F", "PA", 0.1, 0.1]
        for n, cell in enumerate(cells)
    ]
    for n, row in enumerate(rows):
        save_picture(tmp_path / f"images_00{n % 2 + 1}" / "images" / row[0])
    table = write_table(tmp_path / "Data_Entry_2017_v2020.csv", [[header], *rows])
    write_table(tmp_path / "Data_Entry_2017.csv", [[header], *rows[:4]])
    write_table(tmp_path / "BBox_List_2017.csv", [["Image Index,Finding Label,Bbox [x,y]"], [rows[0][0], "Mass", 1, 1]])
    write_table(tmp_path / "test_list.txt", [row[:1] for row in rows[8:]])
    manifest, bare = load("nih-cxr14", tmp_path), load(table)
    assert (
        manifest.rows["label"].tolist() == bare.rows["label"].tolist() == ["", "Effusion|Mass", "Mass", "Effusion"] * 3
    )
    assert manifest.rows["given_split"].tolist() == ["train"] * 8 + ["test"] * 4
    assert (manifest.metadata, set(manifest.rows["age"])) == (["age", "sex", "view"], {"50", ""})
    for card in (manifest.card, bare.card):
        assert card.mined_labels and card.recipe["augment"]["flip"] == "none"


def test_chexpert_has_patients_in_its_paths(tmp_path):
    root, header = tmp_path / "chexpert", "Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Edema,Pleural Effusion"
    for part, first in (("train", 0), ("valid", 10)):
        marks = [["1.0", "", ""], ["", "1.0", "-1.0"], ["", "", "1.0"], ["", "0.0", "1.0"]]
        paths = [f"{part}/patient{first + n // 2:05}/study1/view{n % 2}_frontal.jpg" for n in range(4)]
        for path in paths:
            save_picture(root / path, seed=path)
        rows = [
            [f"CheXpert-v1.0-small/{p}", "Male", 60, "Frontal", "AP", *m] for p, m in zip(paths, marks, strict=True)
        ]
        write_table(root / f"{part}.csv", [[header], *rows])
    write_table(root / "train_cheXbert.csv", [[header], *rows])
    manifest = load("chexpert", root, **load_card("chexpert").recipe["data"])
    assert manifest.rows["label"].tolist() == ["", "Effusion?|Edema", "Effusion", "Effusion"] * 2
    assert (manifest.rows["group"].nunique(), set(manifest.rows["given_split"])) == (4, {"train", "val"})


def test_class_folders_refuse_the_task(class_folder):
    with pytest.raises(MedltError, match="label table"):
        load(class_folder, task="multi-label")
