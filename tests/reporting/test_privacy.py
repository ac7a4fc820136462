import json
import re
import shutil
from zipfile import ZipFile, is_zipfile

import pytest
from openpyxl import load_workbook

import medlt
from medlt.recipe.schema import Recipe
from medlt.run.notices import Notice
from medlt.run.provenance import HeldOut, Provenance
from tests.reporting.synthetic_runs import first_page, make_run

SMALL = {"NV": 30, "MEL": 30}


@pytest.mark.parametrize(("has_groups", "lesions_each"), [(False, 1), (True, 1), (True, 6)])
def test_no_format_shows_a_column_that_singles_people_out(tmp_path, capsys, has_groups, lesions_each):
    quoted = Notice(kind="telltale_metadata", level="note", message="A column.", examples=("no NV where it is Zed 1",))
    run = make_run(tmp_path, SMALL, folds=3, has_groups=has_groups, notices=[quoted])
    split = run.read_split()
    person = split["group"].factorize()[0] // lesions_each
    columns = {"患者": [f"Zed {each}" for each in person], "nº": [f"999-00-{each:04}" for each in person]}
    run.write_split(split.assign(group=split["group" if has_groups else "id"], **columns))
    *texts, book = sorted(medlt.report(tmp_path, formats=["html", "xlsx", "json", "md", "tex"]).files)
    cells = [str(cell) for sheet in load_workbook(book) for row in sheet.values for cell in row]
    shown = " ".join([capsys.readouterr().out, *cells, *(path.read_text("utf-8") for path in texts)])
    assert "Zed " not in shown and "999-00" not in shown
    assert {row["column"] for row in json.loads(run.report_file("json").read_bytes())["subgroups"]} >= {"sex", "age"}


def test_a_value_that_few_share_is_not_shown_even_with_pictures(tmp_path):
    run = make_run(tmp_path, SMALL, skill=0.5)
    split = run.read_split()
    run.write_split(split.assign(site=split["site"].mask(split["id"] == run.read_mistakes()[0].id, "Zed's ear")))
    page = medlt.report(tmp_path, images=True).files[1].read_text("utf-8")
    assert "foot" in page and "Zed" not in page


def test_pictures_are_announced_in_the_terminal_and_on_the_first_page(tmp_path, capsys):
    run = make_run(tmp_path, SMALL, skill=0.5)
    for said in (first_page(run, images=True), capsys.readouterr().out):
        assert f"holds {len(run.read_mistakes())} pictures, with ids, file names and folder paths" in said
        assert "burned-in text" in said
    assert " holds " not in first_page(run) + capsys.readouterr().out


def everything_in(folder):
    """The text of every file, with Word and Excel files unpacked."""
    parts = []
    for path in (own for own in folder.rglob("*") if own.is_file()):
        parts += (
            [ZipFile(path).read(own) for own in ZipFile(path).namelist()] if is_zipfile(path) else [path.read_bytes()]
        )
    return b" ".join(parts).decode(errors="replace")


@pytest.mark.parametrize("images", [False, True])
def test_only_a_page_that_asks_for_them_holds_a_picture_an_id_a_file_name_or_a_path(tmp_path, images):
    said = (
        "Two labels in /home/secret/labels.csv, C:\\secret\\a and ~/secret; see secret_scan.PNG, 'image-00-0001-0', "
        "lesion-00-0002 and my secret/folder 1/x. Held out: Zed Jones. The AP/PA view of 12 is kept."
    )
    notice = Notice(kind="conflict", level="warning", message=said, advice="Open /secret.", examples=("secret.png",))
    provenance = Provenance(held_out=HeldOut(column="surname", values=("Zed Jones",)))
    run = make_run(tmp_path / "secret", SMALL, skill=1, notices=[notice], provenance=provenance)
    run.write_info(run.read_info().model_copy(update={"data_folder": "my secret/folder 1"}))
    run.write_recipe(Recipe(method="/secret/own.py:Mine", backbone="/secret/vit", name="/secret/recipe"))
    run.write_split(run.read_split().assign(chart=lambda rows: rows["group"]))
    medlt.report(run.path, formats=["html", "xlsx", "json", "md", "tex", "checklist"], images=images)
    if images:
        assert all(text in run.report_file("html").read_text("utf-8") for text in ("<img", "secret.png", "image-0"))
        run.report_file("html").unlink()
    shown = everything_in(run.report_folder)
    assert "Two labels in [withheld]," in shown and "The AP/PA view of 12 is kept." in shown
    assert not re.findall("<img|.{9}secret|image-0|lesion-0|Zed", shown)


def test_a_few_people_s_names_are_no_subgroup(tmp_path):
    run = make_run(tmp_path, {"NV": 75, "MEL": 75}, has_groups=False)
    split = run.read_split()
    names = [f"Given{letter} Family{letter}" for letter in "abcde"] * len(split)
    run.write_split(split.assign(group=split["id"], Nom=names[: len(split)], wer=names[: len(split)]))
    medlt.report(tmp_path, formats=["html", "json"])
    assert "Family" not in everything_in(run.report_folder) and "female" in everything_in(run.report_folder)


@pytest.mark.parametrize("formats", [["html"], ["md"]])
def test_older_pages_and_an_earlier_release_s_files_leave_the_folder_and_are_not_lost(tmp_path, formats):
    run = make_run(tmp_path, SMALL, skill=0.5)
    page = medlt.report(tmp_path, formats=["html", "tex"], images=True).files[1]
    shutil.copy(page, page.with_name("copy.html"))
    run.report_file("json").write_text("/secret")
    page.with_name("letter.txt").write_text("Dear editor")
    medlt.report(tmp_path, formats=formats)
    assert not re.search("<img|secret|image-0", everything_in(run.report_folder))
    assert {"letter.txt", "report.tex"} < {path.name for path in run.report_folder.iterdir()}
    assert {"copy-1.html", "report-1.json"} <= {path.name for path in (tmp_path / "earlier-reports").iterdir()}


def test_edited_files_are_kept_and_others_are_replaced(tmp_path):
    run = make_run(tmp_path, SMALL)
    for target in (0.9, 0.8):
        medlt.report(tmp_path, formats=["md", "tex"], sensitivity=target)
    assert not list(tmp_path.rglob("*-1.*"))
    for extension in ("md", "tex"):
        run.report_file(extension).write_text("Approved by our ethics board")
    medlt.report(tmp_path, formats=["md", "tex"])
    kept = {path.name for path in run.report_folder.iterdir() if b"our ethics board" in path.read_bytes()}
    assert kept == {"report-edited-1.md", "report-edited-1.tex"}
