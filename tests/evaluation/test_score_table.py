import subprocess
import sys

import pandas as pd
import pytest

import medlt
from medlt.run.folder import Run

CLEAN = "id,label,p_a,p_b\n1,a,0.75,0.25\n2,b,0.123,0.877\n3,b,0.6,0.4\n"


def evaluate(folder, text, *arguments):
    (folder / "table.csv").write_text(text, encoding="utf-8")
    return Run.open(medlt.evaluate(folder / "table.csv", *arguments, out=folder / "run"))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        "id,label,p_a,p_b\n1,a,75%,25 %\n2,b,12.3%,87.7%\n3,b,60%,40%\n",
        CLEAN.replace("id,label,p_a,p_b", "Id,Label,P A,P B"),
        "Results\n\nID,y_true,a,b\n1,a,75,25\n2,b,12.3,87.7\n3,b,60,40\n",
        "id,label,P(a) (%),P(b) (%)\n1,a,75,25\n2,b,12.3,87.7\n3,b,60,40\n",
        "id,label,prob_b\n1,a,2.5e-1\n2,b,.877\n3,b,0.4\n",
    ],
)
def test_every_spelling_gives_the_same_run(text, tmp_path):
    run = evaluate(tmp_path, text)
    table = run.read_predictions()
    assert table[["id", "label", "predicted"]].to_numpy().tolist() == [
        ["1", "a", "a"],
        ["2", "b", "b"],
        ["3", "b", "a"],
    ]
    assert table["p_b"].tolist() == [0.25, 0.877, 0.4] and table["p_a"].tolist() == pytest.approx([0.75, 0.123, 0.6])
    info = run.read_info()
    assert (info.kind, info.models) == ("table", [])
    assert "largest probability" in next(f.message for f in info.notices if f.kind == "decision_rule")
    assert {path.name for path in run.path.glob("[!.]*")} == {"run.json", "split.csv", "predictions.csv"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("4,a,high,0.2", "line 5: expected a number under 'p_a', found 'high'"),
        ("4,a,,0.2", "line 5: expected a number"),
        ("4,a,nan,0.2", "line 5: expected a number"),
        ("4,a,1.2,-0.2", "line 5: expected a probability"),
        ("4,a,80,20", "line 5: expected a probability"),
        ("4,a,0.7,0.2", "line 5: expected p_a, p_b to sum to 1, found 0.9"),
        ("4,c,0.8,0.2", "line 5: unknown label 'c'"),
        ("4,,0.8,0.2", "none on line 5"),
        ("3,b,0.8,0.2", "line 5: expected an id that no earlier row has"),
    ],
)
def test_a_wrong_row_is_named(row, message, tmp_path):
    with pytest.raises(medlt.MedltError, match=message):
        evaluate(tmp_path, f"{CLEAN}{row}\n")
    assert not (tmp_path / "run").exists()


def test_a_card_orders_the_classes_and_other_columns_are_kept(tmp_path):
    (tmp_path / "card.yaml").write_text("classes: [{code: B, name: Bad}, {code: G, name: Good}]")
    text = "patient,split,Sex,label,Good,Bad\nw,train,f,G,,\nx,val,f,Bad,0.1,0.9\ny,test,m,G,0.8,0.2\n"
    run = evaluate(tmp_path, text, tmp_path / "card.yaml")
    assert run.read_predictions()[["split", "p_B"]].to_numpy().tolist() == [["val", 0.9], ["test", 0.2]]
    assert run.read_split()[["group", "sex"]].to_numpy().tolist() == [["w", "f"], ["x", "f"], ["y", "m"]]
    assert "absent_classes" in {notice.kind for notice in run.read_info().notices}


def test_text_that_a_spreadsheet_would_run_survives_a_round_trip(tmp_path):
    first = evaluate(tmp_path, "id,label,p_=1+1,p_50% & more_\n@x,=1+1,0.9,0.1\n")
    again = Run(medlt.evaluate(first.path / "predictions.csv", out=tmp_path / "again"))
    pd.testing.assert_frame_equal(again.read_predictions(), first.read_predictions())
    assert again.read_info().classes == ["=1+1", "50% & more_"]


def test_a_runs_own_predictions_keep_their_folds_groups_and_card_without_torch(folds_run, tmp_path):
    code = "import sys, medlt; medlt.evaluate(sys.argv[1], out=sys.argv[2]); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, folds_run / "predictions.csv", tmp_path / "run"], check=True)
    run, source = Run(tmp_path / "run"), Run(folds_run)
    pd.testing.assert_frame_equal(run.read_predictions(), source.read_predictions())
    assert run.read_info().card.synthetic and set(run.read_split()["group"]) == set(source.read_split()["group"])
    with pytest.raises(medlt.MedltError, match="holds no model"):
        medlt.load(run.path)


def test_training_rows_are_not_scored_whatever_the_split_column_is_called(tmp_path):
    run = evaluate(tmp_path, "id,label,phase,p_a,p_b\n1,a,train,1,0\n2,a,Test,1,0\n3,b,test,0,1\n")
    assert run.read_predictions()["id"].tolist() == ["2", "3"]


@pytest.mark.parametrize(
    ("column", "cells", "scored"),
    [
        ("fold", "1 1 2 2 1 2", "0123"),
        ("fold", "1 1 2 2 1 1", "012345"),
        ("split", "train test val test test test", "45"),
    ],
)
def test_a_patient_whom_the_other_tool_has_seen_is_not_scored(tmp_path, column, cells, scored):
    rows = [f"{n},{'ab'[n % 2]},p{n // 2},{cell},0.5,0.5" for n, cell in enumerate(cells.split())]
    run = evaluate(tmp_path, "\n".join([f"id,label,patient,{column},p_a,p_b", *rows]))
    assert "".join(run.read_predictions().query("split == 'test'")["id"]) == scored
    assert any("2 of " in notice.message for notice in run.read_info().notices) == (len(scored) < 6)


def test_a_table_whose_every_test_patient_was_seen_is_refused(tmp_path):
    with pytest.raises(medlt.MedltError, match="all 2 of 2 test images share a patient"):
        evaluate(tmp_path, "id,label,patient,fold,p_a,p_b\n1,a,p,1,1,0\n2,b,p,2,0,1\n")


def test_columns_that_single_people_out_are_not_stored(tmp_path):
    rows = [f"{n},{'ab'[n % 2]},0.5,0.5,Person {n // 2},{'FM'[n // 10]}" for n in range(20)]
    run = evaluate(tmp_path, "\n".join(["id,label,p_a,p_b,Nachname,Sex", *rows]))
    assert list(run.read_split()) == ["id", "label", "group", "split", "sex"]
    assert not any("Person" in path.read_text() for path in run.path.glob("[!.]*"))
    assert "single people out: 'Nachname'" in " ".join(notice.message for notice in run.read_info().notices)
