import json

import pytest
from openpyxl import load_workbook

import medlt
from medlt.run.migrations import migrated
from medlt.run.notices import Notice
from medlt.run.schema import RunInfo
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


def test_a_value_that_few_share_is_shown_neither_as_a_subgroup_nor_beside_a_picture(tmp_path):
    run = make_run(tmp_path, SMALL, skill=0.5)
    split = run.read_split()
    run.write_split(split.assign(site=split["site"].mask(split["id"] == run.read_mistakes()[0].id, "Zed's ear")))
    page = medlt.report(tmp_path).files[1].read_text("utf-8")
    assert "site: " in page and "Zed" not in page


@pytest.mark.parametrize("screened", [True, False])
def test_pictures_are_announced_in_the_terminal_and_on_the_first_page(tmp_path, capsys, screened):
    run = make_run(tmp_path, SMALL, skill=0.5, pictures_screened=screened)
    for said in (first_page(run), capsys.readouterr().out):
        assert f"holds {len(run.read_mistakes())} patient images, with ids, file names and folder paths" in said
        assert ("not checked for burned-in text" in said) != screened
    assert " holds " not in first_page(run, images=False) + capsys.readouterr().out


def test_a_released_run_counts_as_not_screened(tmp_path):
    stored = make_run(tmp_path, SMALL).read_info().model_dump(mode="json", exclude={"pictures_screened"})
    assert not RunInfo.model_validate(migrated(stored | {"format_version": 1}, tmp_path)).pictures_screened


def test_paths_are_announced_without_pictures_and_reach_no_other_format(tmp_path):
    run = make_run(tmp_path, SMALL, kind="table")
    assert "may name files, folders" in first_page(run) and "/secret" in run.report_file("html").read_text("utf-8")
    for path in medlt.report(tmp_path, formats=["json", "md", "tex"]).files:
        assert "/secret" not in path.read_text("utf-8")


def test_an_older_page_with_pictures_is_not_left_unmentioned(tmp_path, capsys):
    make_run(tmp_path, SMALL, skill=0.5)
    medlt.report(tmp_path)
    medlt.report(tmp_path, formats=[], images=False)
    assert "report.html, still holds pictures" in capsys.readouterr().err
    medlt.report(tmp_path, images=False)
    medlt.report(tmp_path, formats=[], images=False)
    assert not capsys.readouterr().err
