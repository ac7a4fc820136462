import json
import re
import shutil
import tarfile
from pathlib import Path

import docx
import pandas as pd
import pytest
from openpyxl import load_workbook
from sklearn.metrics import recall_score, roc_auc_score
from typer.testing import CliRunner

import medlt
from medlt.cli import app
from medlt.run.schema import DataSource, SourceRun
from tests.reporting.synthetic_runs import HOSTILE, make_run

SMALL = {"NV": 150, "MEL": 200, "BCC": 20}


def made(path, pictures, groups=SMALL, parent=None, **options):
    """Runs with the same `pictures` are of one cohort."""
    if parent:
        info = parent.read_info()
        about = {"title": "Synthetic skin set", "group_noun": "lesion", "has_groups": True, "validation_images": 9}
        source = SourceRun(**about, created=info.created, calibrated=info.kind == "calibration")
        options = {"kind": "evaluation", "source": source, "other_data": DataSource(title=pictures)} | options
    run = make_run(path, groups, **options)
    ids = run.read_split()["id"].drop_duplicates()
    run.write_image_digests(pd.DataFrame({"id": ids, "digest": pictures + ids}))
    return run


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    first = made(folder / "first", "own")
    north = made(folder / "north", "North", SMALL | {"NV": 300}, first, skill=1, seed=1)
    north.write_split(north.read_split().drop(columns="site"))
    local = made(folder / "local", "North", SMALL | {"NV": 300}, first, kind="calibration", seed=2)
    return [first, north, local, made(folder / "south", HOSTILE[0], parent=local, seed=3)]


@pytest.fixture(scope="module")
def folder(runs):
    formats = [f"--format={name}" for name in ("md", "json", "xlsx", "tex", "checklist")]
    assert CliRunner().invoke(app, ["report", *(str(run.path) for run in runs), *formats]).exit_code == 0
    return runs[0].report_folder / "study"


def rows_under(text, caption):
    table = text.split(caption)[1].split("\n\n")[1]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]


LABELS = ["Internal test", "External 1", "External 1, recalibrated", "External 2, recalibrated"]


def test_each_figure_is_given_for_each_run_on_its_own_cases(runs, folder):
    metrics = pd.read_csv(folder / "metrics.csv").set_index(["class", "metric"]).sort_index()
    tests = [run.read_predictions().query("split == 'test'") for run in runs]
    areas = [roc_auc_score(rows["label"] == "MEL", rows["p_MEL"]) for rows in tests]
    assert metrics.loc["MEL", "auroc"].set_index("cohort")["value"].to_dict() == pytest.approx(
        dict(zip(LABELS, areas, strict=True))
    )
    rows = rows_under((folder / "report.md").read_text("utf-8"), "of the predicted label, by cohort")
    shown = rows[rows.index(["Melanocytic nevus"]) + 1 :][:4]
    found = [recall_score(own["label"] == "NV", own["predicted"] == "NV") for own in tests]
    assert [(row[0], row[2].split()[0]) for row in shown] == [
        (a, f"{b:.0%}") for a, b in zip(LABELS, found, strict=True)
    ]
    lines = pd.DataFrame(json.loads((folder / "report.json").read_bytes())["calibration"])
    assert lines.query("metric == 'calibration_slope' and code == 'MEL'")["cohort"].tolist() == LABELS
    assert "calibration" in load_workbook(folder / "report.xlsx") and "Calibration by cohort" in (
        folder / "report.tex"
    ).read_text("utf-8")


def test_table_1_counts_each_cohort_once_and_not_the_validation_images_of_another(runs, folder):
    header, _, images, *rows = rows_under((folder / "report.md").read_text("utf-8"), "Table 1.")
    parts = [(0, "train"), (0, "val"), (0, "test"), (2, "val"), (2, "test"), (3, "test")]
    assert images[1:] == [str((runs[run].read_split()["split"] == part).sum()) for run, part in parts]
    assert header[3:] == ["Development: test", "External 1: recalibration", "External 1: test", "External 2"]
    assert {len(row) for row in rows} == {1, 7}


def test_the_checklist_is_answered_from_all_runs_and_cites_the_tables_by_their_numbers(folder):
    checklist, report = ((folder / name).read_text("utf-8") for name in ("checklist.md", "report.md"))
    items = {row[0].strip(): row[2] for line in checklist.splitlines() if (row := line.split("|")[1:])[3:]}
    assert "that run with this one" not in checklist and "were divided" in report and "was divided" in items["12a"]
    number = re.search(r"Table (\d+)\. External 1, recalibrated\. Before and after", report)[1]
    assert "was recalibrated" in items["12f"] and f"See Table {number}." in items["12f"]
    assert "as recalibrated on North" in items["33"] and all(label in items["23a"] for label in LABELS[1:])


@pytest.mark.slow
def test_the_page_and_the_word_file_hold_the_figures_and_nothing_private(runs):
    files = medlt.report(runs[0].path, runs[2].path, runs[3].path, formats=["html", "docx"]).files
    page, word = files[1].read_text("utf-8"), docx.Document(files[2])
    assert page.count('class="drawing"') == len(word.inline_shapes) > 8
    for text in (page, word.element.xml):
        assert not re.search("<script|<img|image-0|lesion-0|/secret|Missing fewer|distinct image", text)
        assert "Not drawn" not in text and "Intercept" in page


@pytest.mark.parametrize(
    ("which", "message"),
    [([1, 2], "Found 0 that trained"), ([0, 3], "south is not known to apply"), ([0, 1, 1], "named twice")],
)
def test_runs_that_make_no_study_are_refused(runs, which, message):
    with pytest.raises(medlt.MedltError, match=message):
        medlt.report(*(runs[number].path for number in which))


def test_a_run_knows_its_source_after_a_move_and_does_not_take_a_lookalike_for_it(runs, tmp_path):
    moved, other = shutil.copytree(runs[0].path, tmp_path / "moved"), made(tmp_path / "other", "own")
    assert set(medlt.report(moved, runs[1].path, formats=[]).metrics["cohort"]) == {"Internal test", "External"}
    with pytest.raises(medlt.MedltError, match="not known to apply"):
        medlt.report(other.path, runs[1].path)
    with pytest.raises(medlt.MedltError, match="use medlt compare"):
        medlt.report(moved, other.path)


@pytest.mark.parametrize(
    ("version", "kinds"), [(1, ["contrastive", "evaluated"]), (2, ["folds", "evaluated-folds", "calibrated-folds"])]
)
def test_runs_of_older_formats_are_known_by_their_weights(tmp_path, version, kinds):
    for kind in ["plain", *kinds]:
        with tarfile.open(Path(__file__).parents[1] / f"stored_runs/version{version}/kinds/{kind}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
    paths = [tmp_path / kind / "finished" for kind in kinds]
    text = medlt.report(*paths, formats="md").files[1].read_text("utf-8")
    assert "from labels, with" in text and "a model of" not in text
    assert "without any change" in text and ("on these same cases, and is therefore optimistic" in text) == (
        version == 2
    )
    with pytest.raises(medlt.MedltError, match="not known to apply"):
        medlt.report(tmp_path / "plain/finished", paths[1])
