import json

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from openpyxl import load_workbook

import medlt
from medlt.console import printable
from medlt.files import read_own_csv
from tests.reporting.synthetic_runs import HOSTILE, make_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = make_run(tmp_path_factory.mktemp("run"), dict.fromkeys([*HOSTILE, "overall"], 20), card={"synthetic": True})
    medlt.report(run.path, formats=["html", "xlsx", "json", "markdown", "LaTeX"])
    return run


def test_every_format_holds_the_same_figures(run):
    columns = ["value", "low", "high", "n"]
    expected = pd.read_csv(run.report_file("csv"))
    assert not expected.duplicated(["class", "metric"]).any()
    in_json = pd.DataFrame(json.loads(run.report_file("json").read_bytes())["metrics"])
    for found in (in_json, pd.read_excel(run.report_file("xlsx"), "metrics")):
        pd.testing.assert_frame_equal(found[columns], expected[columns])
    f1 = expected.query("metric == 'macro_f1'").iloc[0]
    assert f"{f1['value']:.2f} ({f1['low']:.2f}–{f1['high']:.2f})" in run.report_file("md").read_text("utf-8")


def test_synthetic_data_is_marked_in_every_format(run):
    for extension in ("html", "json", "md", "tex"):
        assert "The data is synthetic" in run.report_file(extension).read_text("utf-8")
    assert "The data is synthetic" in load_workbook(run.report_file("xlsx")).active["A2"].value


def test_names_stay_text_in_spreadsheets(run):
    cells = [cell for sheet in load_workbook(run.report_file("xlsx")) for row in sheet for cell in row]
    assert {printable(name) for name in HOSTILE} <= {cell.value for cell in cells}
    assert not any(cell.data_type == "f" for cell in cells)
    assert "\n'=1+1,sensitivity" in run.report_file("csv").read_text("utf-8")
    assert set(HOSTILE) <= set(read_own_csv(run.report_file("csv"))["class"])


def test_names_stay_text_in_markdown(run):
    tokens = MarkdownIt().enable("table").parse(run.report_file("md").read_text("utf-8").split("\n## ")[0])
    cells = [tokens[index + 2].children for index, token in enumerate(tokens) if token.type == "tr_open"]
    shown = [[(part.type, part.content) for part in cell] for cell in cells[1:-1]]
    assert shown == [[("text", f"{printable(name)} *")] for name in HOSTILE]


def test_names_stay_text_in_latex(run):
    source = run.report_file("tex").read_text("utf-8")
    for escaped in (r"\textless{}script\textgreater{}", "{[}bold{]}", r"50\% \& more\_", r"\$x\$", r"a\textbar{}b"):
        assert escaped in source
    assert {line.count(" & ") for line in source.split(r"\endinput")[0].splitlines() if line.endswith(r"\\")} == {8}
