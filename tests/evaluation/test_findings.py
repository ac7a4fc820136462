"""A model of several findings on other data, and another tool's scores for findings."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import medlt
from medlt.model.mistakes import choose_mistakes
from medlt.run.folder import Run
from medlt.tasks.multi_label import MultiLabel
from tests.evaluation.test_score_table import evaluate
from tests.model.support import probabilities, rows_tested
from tests.multi_label_data import make_multi_label_data

SCORES = ["0.9,0.8", "0.2,0.1", "0.4,0.7", "0.6,0.3"]


def findings(run):
    return {finding.kind: finding for finding in run.read_info().notices}


@pytest.mark.parametrize(
    ("header", "labels"),
    [
        ("label,p_a,p_b", ["a|b", "No Finding", "a|b?", "b"]),
        ("Findings,A,B", ['"b, a"', "none", '"A, b?"', "b"]),
        ("labels,prob a,prob b", ["a;b", "", "a;b?", "b"]),
        ("y_a,y_b,p_a,p_b", ["1,1", "0,0", "1,", "0,1"]),
        ("a,b,p_a,p_b", ["1.0,1.0", "0.0,0.0", "1.0,-1.0", "0.0,1.0"]),
        ("label,y_a,y_b,p_a,p_b", ["a|b,1,1", ",0,0", "a,1,", "b,0,1"]),
    ],
)
def test_every_way_of_writing_findings_gives_the_same_run(header, labels, tmp_path):
    lines = [f"{n},{label},{scores}" for n, (label, scores) in enumerate(zip(labels, SCORES, strict=True))]
    run = evaluate(tmp_path, "\n".join([f"id,{header}", *lines]))
    assert list(run.read_split()) == ["id", "label", "group", "split"]
    assert run.read_predictions()[["label", "predicted", "y_a", "y_b", "p_b"]].to_numpy().tolist() == [
        ["a|b", "a|b", "1", "1", 0.8],
        ["", "", "0", "0", 0.1],
        ["a", "b", "1", "", 0.7],
        ["b", "a", "0", "1", 0.3],
    ]
    assert findings(run)["decision_rule"].level == "warning"


def test_thresholds_come_from_the_validation_rows_and_a_finding_with_no_scores_is_named(tmp_path):
    rows = ["val,a|c,0.2,0.9", "val,b,0.05,0.99", "val,none,0.01,0.6", "test,a|b,0.11,0.95", "test,c,0.09,0.98"]
    run = evaluate(tmp_path, "\n".join(["split,label,p_a,p_b", *rows]))
    assert run.read_predictions()["predicted"].tolist() == ["a", "b", "", "a", "b"]
    assert 0.09 < run.read_info().table_thresholds[0][0] < 0.11
    assert findings(run)["foreign_findings"].message.startswith("c:")


def test_separate_scores_with_single_labels_name_the_option_that_reads_them(tmp_path):
    with pytest.raises(medlt.MedltError, match="add --task multi-label"):
        evaluate(tmp_path, "label,p_a,p_b\na,0.9,0.8\nb,0.1,0.2\n")
    run = Run(medlt.evaluate(tmp_path / "table.csv", task="multi-label", out=tmp_path / "run"))
    assert run.read_predictions()["predicted"].tolist() == ["a|b", ""]


def test_one_true_column_a_row_is_one_class(tmp_path):
    run = evaluate(tmp_path, "y_a,y_b,p_a,p_b\n1,0,0.9,0.1\n0,1,0.6,0.4\n")
    assert run.read_info().card.task == "single-label" and run.read_predictions()["label"].tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('label,p_a,p_b\na,0.9,0.1\n"b\nsee notes",0.1,0.9\n', "unknown label 'b"),
        (
            "y_a,y_b,p_a,p_b\n1,1,0.9,0.8\n0,0,0.1,0.2\n2,0,0.1,0.2\n",
            "line 4: expected 1, 0, -1 or nothing as the truth",
        ),
    ],
)
def test_a_slip_is_refused_and_changes_no_task(text, message, tmp_path):
    with pytest.raises(medlt.MedltError, match=message):
        evaluate(tmp_path, text)


def test_logits_beside_the_probabilities_are_no_truths_and_a_lone_finding_needs_no_label(tmp_path):
    run = evaluate(tmp_path, "label,a,b,p_a,p_b\na,1.2,-1.1,0.9,0.1\nb,-0.4,1.7,0.1,0.9\n")
    assert run.read_info().card.task == "single-label"
    (tmp_path / "lone").mkdir()
    assert evaluate(tmp_path / "lone", "y_a,p_a\n1,0.9\n0,0.2\n").read_predictions()["predicted"].tolist() == ["a", ""]


def test_a_runs_own_predictions_are_read_back(findings_run, tmp_path):
    run = Run(medlt.evaluate(findings_run / "predictions.csv", out=tmp_path / "run"))
    pd.testing.assert_frame_equal(run.read_predictions(), Run(findings_run).read_predictions())


def test_predict_calls_each_finding_at_its_threshold_and_maps_the_likeliest(findings_run, tmp_path):
    info, stored = Run(findings_run).read_info(), rows_tested(findings_run, 20)
    files = [f"{info.data_folder}/{name}.png" for name in stored["id"]]
    table = medlt.predict(findings_run, files, saliency=tmp_path / "maps")
    np.testing.assert_allclose(probabilities(table), probabilities(stored), atol=1e-5)
    called = ["|".join(np.array(info.classes)[row >= info.models[0].thresholds]) for row in probabilities(table)]
    assert table["predicted"].tolist() == called == stored["predicted"].tolist() and len(set(called)) > 2
    for cell, file in zip(called, table["saliency"], strict=True):
        assert not cell or file.removesuffix(".png").rpartition("-")[2] in cell.split("|")


def test_a_finding_that_the_other_data_never_mentions_is_unknown_and_not_absent(findings_run, tmp_path):
    table = make_multi_label_data(tmp_path / "data", images=40, seed=5)
    table.write_text(table.read_text().replace("notch", "wire").replace("scar", "SCAR"))
    run = Run(medlt.evaluate(findings_run, table, out=tmp_path / "run", settings={"data.separate_ids": True}))
    found, cells = rows_tested(run.path, 99), pd.read_csv(table)["findings"]
    assert (found["y_notch"] == "").all() and "notch" in findings(run)["unlabelled_findings"].message
    assert "wire" in findings(run)["foreign_findings"].message
    assert found["y_scar"].tolist() == cells.str.contains("SCAR").astype(int).astype(str).tolist()
    metrics = medlt.report(run.path, formats="csv").metrics.set_index(["class", "metric"])["value"]
    assert metrics["scar", "auroc"] == pytest.approx(roc_auc_score(found["y_scar"] == "1", found["p_scar"]))
    assert np.isnan(metrics["notch", "specificity"])


def test_a_model_of_one_class_refuses_findings(demo_run, findings_run, tmp_path):
    with pytest.raises(medlt.MedltError, match="several findings per image"):
        medlt.evaluate(demo_run, Run(findings_run).read_info().dataset, out=tmp_path / "run")


def test_a_findings_mistakes_are_its_surest_miss_and_false_call_and_never_an_unknown():
    task = MultiLabel(["a", "b"])
    split = pd.DataFrame({"id": list("uvwxy"), "label": ["a", "a|b", "", "b?", "a?"], "split": "val"})
    scores = np.array([[0.1, 0], [0.2, 0.9], [0.6, 0], [0.7, 0.99], [0.99, 0]])
    calls = task.cells(scores > 0.5)
    chosen = choose_mistakes(
        task, task.prediction_rows(split, calls, calls, scores), split.assign(group=split["id"]), 2
    )
    assert chosen[["id", "label", "predicted", "probability"]].to_numpy().tolist() == [
        ["u", "a", "", 0.1],
        ["x", "", "a", 0.7],
    ]


def test_a_question_is_not_measured_where_only_a_yes_could_be_known(tmp_path):
    rows = [f"{n % 2},,0.{n + 1},0.{9 - n}" for n in range(8)]
    (tmp_path / "t.csv").write_text("\n".join(["y_a,y_b,p_a,p_b", *rows]))
    run = Run(medlt.evaluate(tmp_path / "t.csv", task="multi-label", out=tmp_path / "run"))
    medlt.report(run.path, formats=["html", "json"])
    decisions = pd.DataFrame(json.loads(run.report_file("json").read_bytes())["decisions"]).query("metric == 'ppv'")
    assert decisions.groupby("kind")["value"].count().gt(0).to_dict() == {"disease": True, "question": False}
