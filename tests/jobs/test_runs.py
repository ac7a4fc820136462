import subprocess
import sys
from datetime import datetime

import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from typer.testing import CliRunner

import medlt
from medlt import console
from medlt.cli import app
from tests.reporting.synthetic_runs import make_run

FEW = {"NV": 60, "MEL": 30, "DF": 20}


def listed(*arguments):
    return CliRunner().invoke(app, ["runs", *map(str, arguments)], catch_exceptions=False).output


@pytest.mark.parametrize(
    ("options", "split"),
    [
        ({}, "test"),
        ({"folds": 3}, "test"),
        ({"parts": ("val",)}, "validation"),
        ({"kind": "evaluation"}, "test"),
        ({"kind": "table"}, "test"),
    ],
)
def test_the_figure_is_scikit_learns_with_the_reports_interval(tmp_path, options, split):
    run = make_run(tmp_path / "run", FEW, skill=1.2, **options)
    (row,) = medlt.runs(tmp_path).itertuples()
    rows = pd.read_csv(run.path / "predictions.csv").query("split == 'test'" if split == "test" else "split == 'val'")
    assert row.split == split
    assert row.balanced_accuracy == pytest.approx(balanced_accuracy_score(rows["label"], rows["predicted"]))
    reported = medlt.report(run.path, formats="csv").metrics.query("metric == 'balanced_accuracy'").iloc[0]
    assert (row.low, row.high) == pytest.approx((reported["low"], reported["high"]))
    assert f"{row.balanced_accuracy:.1%}" in listed(tmp_path)


def test_runs_and_grids_are_listed_oldest_first_and_unfinished_ones_have_no_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_run(tmp_path / "runs/[bold]", FEW, created=datetime(2024, 3, 1).astimezone())
    make_run(tmp_path / "runs/grid/ce-seed0", FEW, created=datetime(2024, 1, 1).astimezone())
    stopped = make_run(tmp_path / "runs/stopped", FEW, created=datetime(2024, 2, 1).astimezone())
    stopped.write_info(stopped.read_info().model_copy(update={"state": "interrupted"}))
    (tmp_path / "runs/notes.txt").touch()
    table = medlt.runs()
    assert table["run"].tolist() == ["runs/grid/ce-seed0", "runs/stopped", "runs/[bold]"]
    assert table["balanced_accuracy"].isna().tolist() == [False, True, False]
    lines = [line.split() for line in listed().splitlines()]
    assert ["runs/stopped", "skin", "bpaco", "custom", "interrupted"] in lines
    assert "runs/[bold]" in listed()
    monkeypatch.setattr(console, "width", lambda: 50)
    assert "runs/stopped\n    skin | bpaco | custom | interrupted\n" in listed()


@pytest.mark.parametrize("content", [b"", b"[]", b"a,b\n1,2\n", b"\xff\x00\xfe", None])
@pytest.mark.parametrize("name", ["run.json", "recipe.yaml", "split.csv", "predictions.csv"])
def test_a_damaged_run_is_named_and_hides_no_other(tmp_path, name, content):
    _, bad = (make_run(tmp_path / folder, FEW).path for folder in ("good", "bad"))
    (bad / name).unlink()
    (bad / name).mkdir() if content is None else (bad / name).write_bytes(content)
    table = medlt.runs(tmp_path).set_index("state")
    assert table["balanced_accuracy"].notna().to_dict() == {"finished": True, "unreadable": False}
    assert str(bad) in table.loc["unreadable", "problem"]


def test_no_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert medlt.runs().empty and "medlt train demo" in listed()
    with pytest.raises(medlt.MedltError, match="not a folder"):
        medlt.runs("elsewhere")


def test_it_imports_no_torch(tmp_path):
    make_run(tmp_path / "runs/run", FEW)
    script = "import sys, medlt.cli; medlt.cli.app(standalone_mode=False); assert 'torch' not in sys.modules"
    assert b"finished" in subprocess.check_output([sys.executable, "-c", script, "runs"], cwd=tmp_path)


def test_a_kept_probe_is_not_credited_to_the_method(tmp_path):
    fitted = make_run(tmp_path / "tuned", FEW).read_info().models[0]
    make_run(tmp_path / "probe", FEW, models=[fitted.model_copy(update={"kept_probe": True})])
    assert medlt.runs(tmp_path)["method"].tolist() == ["bpaco", "bpaco (probe kept)"]


def test_a_run_with_findings_is_listed_by_its_macro_auroc(findings_run):
    rows = pd.read_csv(findings_run / "predictions.csv").query("split == 'test'")
    pairs = [rows[[name, name.replace("y_", "p_")]].dropna().T.to_numpy() for name in rows.filter(regex="^y_")]
    expected = sum(roc_auc_score(*pair) for pair in pairs) / len(pairs)
    (row,) = medlt.runs(findings_run).itertuples()
    assert row.macro_auroc == pytest.approx(expected) and pd.isna(row.balanced_accuracy)
    assert f"macro-AUROC {expected:.2f}" in listed(findings_run)
