import gzip

import pytest

from medlt.data.sources import tables
from medlt.data.sources.tables import has_columns, read_table
from medlt.errors import MedltError
from medlt.recipe.data_settings import DataSettings
from tests.data.layouts_on_disk import write_workbook

CLEAN = "image,label\n007,NA\n1e5,None\nb,Névus\n"
CELLS = {"image": ["007", "1e5", "b"], "label": ["NA", "None", "Névus"]}
ROWS = [line.split(",") for line in CLEAN.splitlines()]


def read(path, **settings):
    return read_table(path, DataSettings(**settings), is_header=has_columns("image", "label"), expected="image,label")


def saved(folder, text, encoding="utf-8", name="labels.csv"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "title": "Image labels, first export\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n,\n\n"),
    "empty columns": "".join(f",{image},,{label},,\n" for image, label in ROWS),
    "spaces": "".join(f" {image} ,\u00a0{label} \n" for image, label in ROWS),
    "quotation marks": "".join(f'"{image}" , "{label}" \n' for image, label in ROWS),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "repeated header": CLEAN.replace("b,", "image,label\nb,"),
    "joined files with marks": "\ufeff" + CLEAN.replace("b,", "\ufeffimage,label\nb,"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_each_way_of_saving_gives_the_same_text(tmp_path, form):
    assert read(saved(tmp_path, SAVED_FORMS[form])).to_dict("list") == CELLS


def test_rows_carry_their_line_in_the_file(tmp_path):
    table = read(saved(tmp_path, 'Title\nimage,label\n\na,"two\nlines, and a comma"\nb,y\n'))
    assert table["label"].to_dict() == {4: "two\nlines, and a comma", 6: "y"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_with_the_option_that_reads_it(tmp_path, encoding):
    path = saved(tmp_path, CLEAN, encoding)
    with pytest.raises(MedltError, match=r"not utf-8 text.*data\.encoding"):
        read(path)
    assert read(path, encoding=encoding).to_dict("list") == CELLS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "an empty table"),
        ("file,kind\na,x\n", "the columns 'file', 'kind'. Expected image,label"),
        ("image,label\n", "rows under the header on line 1, found none"),
        ('image,label\na,"x\nb,y\n', "line 2.*quotation mark"),
        ("image,label\na,x\nb,y,z\n", "line 3: expected 2 cells.*found 3"),
        ("image,label,label\na,x,y\n", "'label' twice"),
    ],
)
def test_a_broken_table_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(MedltError, match=cause):
        read(saved(tmp_path, text))


def test_a_workbook_is_read_from_the_sheet_that_has_the_header(tmp_path):
    rows = [["Title"], [], *([None, *row] for row in ROWS), [None] * 3, [None, 12, 1.0]]
    table = read(write_workbook(tmp_path / "labels.xlsx", Notes=[["Read me"]], Labels=rows))
    assert table.to_dict("list") == {"image": [*CELLS["image"], "12"], "label": [*CELLS["label"], "1"]}


def test_two_sheets_with_the_header_need_a_choice(tmp_path):
    path = write_workbook(tmp_path / "labels.xlsx", Old=ROWS[:2], New=ROWS)
    with pytest.raises(MedltError, match=r"Old, New.*data\.sheet"):
        read(path)
    with pytest.raises(MedltError, match="Did you mean 'New'"):
        read(path, sheet="Nev")
    assert read(path, sheet="New").to_dict("list") == CELLS


@pytest.mark.parametrize(("name", "cause"), [("labels.xlsx", "not an xlsx workbook"), ("labels.xls", "Save it in")])
def test_a_file_that_is_no_xlsx_workbook_is_refused(tmp_path, name, cause):
    with pytest.raises(MedltError, match=cause):
        read(saved(tmp_path, CLEAN, name=name))


@pytest.mark.parametrize(("limit", "unit"), [("MAX_BYTES", "bytes"), ("MAX_ROWS", "rows"), ("MAX_CELLS", "cells")])
def test_limits_hold_for_text_and_workbooks(tmp_path, monkeypatch, limit, unit):
    monkeypatch.setattr(tables, limit, 2)
    for path in (saved(tmp_path, CLEAN), write_workbook(tmp_path / "labels.xlsx", Sheet=ROWS)):
        with pytest.raises(MedltError, match=f"at most 2 {unit}"):
            read(path)


def test_too_many_cells_are_refused_before_any_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CELLS", 6)
    assert read(saved(tmp_path, CLEAN + ",\n\n")).to_dict("list") == CELLS
    monkeypatch.setattr(tables, "_frame", None)
    with pytest.raises(MedltError, match="at most 6 cells"):
        read(saved(tmp_path, CLEAN + "c,x\n" * 3))


def test_a_packed_csv_is_read_and_limited_by_its_unpacked_size(tmp_path, monkeypatch):
    (path := tmp_path / "labels.csv.gz").write_bytes(packed := gzip.compress((CLEAN + "\n" * 1000).encode()))
    assert read(path).to_dict("list") == CELLS
    monkeypatch.setattr(tables, "MAX_BYTES", 500)
    with pytest.raises(MedltError, match="at most 500 bytes"):
        read(path)
    path.write_bytes(packed[:20])
    with pytest.raises(MedltError, match="Cannot read"):
        read(path)
