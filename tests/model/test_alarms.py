"""The rule that the report shows is the rule that ships."""

import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from monai import bundle as monai_bundle
from onnxruntime import InferenceSession
from PIL import Image
from scipy.special import expit, logit

import medlt
from medlt.metrics.operating import KnownCases
from medlt.recipe.card import Card
from medlt.run.alarms import Alarms
from medlt.run.folder import Run
from medlt.run.schema import RunInfo
from tests.model.support import assert_alarms_match_the_report, demo_files, probabilities, rows_tested


@pytest.mark.parametrize("has_model_file", [True, False], ids=["today", "as-released"])
def test_predict_raises_the_alarms_that_the_report_counts(has_model_file, demo_run, tmp_path):
    run = Run(shutil.copytree(demo_run, tmp_path / "run"))
    if not has_model_file:
        run.model_file.unlink()
    table = medlt.load(run.path).predict(demo_files(rows_tested(demo_run, 10_000)["id"]), sensitivity=0.9)
    np.testing.assert_allclose(table["risk_refer"], table[["p_RING", "p_DOTTED", "p_CORE"]].sum(axis="columns"))
    assert_alarms_match_the_report(run, table, 0.9)
    assert table["alarm_CORE"].isna().all() and any("no alarm for" in text for text in table.attrs["warnings"])


def test_a_class_that_shares_a_questions_code_keeps_an_alarm_of_its_own():
    card = Card(name="x", classes=("a", "b", "c"), questions=[{"code": "a", "name": "A", "positive": ["b", "a"]}])
    known = [KnownCases([0.6], 1, 1), KnownCases([0.4], 1, 1), KnownCases([0.4], 1, 1), KnownCases([], 0, 0)]
    alarms = Alarms(RunInfo(classes=card.codes, card=card, has_groups=False), known, {}, 0.5)
    found = {name: values.tolist() for name, values in alarms.table(np.array([[0.25, 0.5, 0.25]])).items()}
    assert found == {"risk_a": [0.75], "alarm_a": [True], "alarm_a_alone": [False], "alarm_b": [True]}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["demo_run", "findings_run"])
def test_both_exports_of_a_shared_model_raise_the_same_alarms(name, request, tmp_path, monkeypatch):
    run = Run(shutil.copytree(request.getfixturevalue(name), tmp_path / "run"))
    ids, folder = rows_tested(run.path, 10_000)["id"], run.read_info().data_folder
    files = [f"{folder}/{name}.png" for name in ids] if folder else list(map(str, demo_files(ids)))
    expected = medlt.predict(run.path, files, sensitivity=0.85)
    assert_alarms_match_the_report(run, expected, 0.85)
    shared = shutil.copytree(run.path, tmp_path / "shared", ignore=shutil.ignore_patterns("run.json", "*.csv"))
    bundle = medlt.export(shared, format="bundle", out=tmp_path / "bundle", sensitivity=0.85)

    session = InferenceSession(medlt.export(shared, out=tmp_path / "model.onnx", sensitivity=0.85))
    facts = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    risks, alarms = session.run(["risks", "alarms"], {"image": np.stack([Image.open(file) for file in files])})
    np.testing.assert_allclose(risks, expected[facts["risk_columns"]], atol=1e-4)
    assert (alarms == expected[facts["alarm_columns"]].to_numpy(bool)).all() and 0 < alarms.mean() < 1
    reported = json.loads(run.report_file("json").read_bytes())["thresholds"]
    assert {own["column"]: own["threshold"] for own in facts["alarms"]} == pytest.approx(
        {f"alarm_{own['code']}": own["threshold"] for own in reported}
    )
    assert facts["thresholds"] == run.read_info().models[0].thresholds

    monkeypatch.setattr(sys, "path", list(sys.path))
    out = tmp_path / "Ki67≥20"
    with (tmp_path / "log").open("w", encoding="cp1252") as redirected, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", redirected)
        monai_bundle.run(config_file=str(bundle / "configs/inference.json"), datalist=files, output_dir=str(out))
    found = pd.read_csv(out / "predictions.csv")
    np.testing.assert_allclose(probabilities(found), probabilities(expected), atol=1e-4)
    assert found["predicted"].fillna("").tolist() == expected["predicted"].tolist()
    pd.testing.assert_frame_equal(found.filter(regex="^alarm_").astype("boolean"), expected.filter(regex="^alarm_"))


def test_the_risk_of_any_finding_is_calibrated_and_not_that_of_independent_findings(findings_run):
    run = Run(findings_run)
    info, rows = run.read_info(), rows_tested(findings_run, 20)
    table = medlt.predict(findings_run, [f"{info.data_folder}/{name}.png" for name in rows["id"]])
    temperature, offset = info.models[0].risks["any_finding"]
    independent = 1 - (1 - probabilities(table)).prod(1)
    np.testing.assert_allclose(table["risk_any_finding"], expit(logit(independent) / temperature + offset))
    assert np.abs(table["risk_any_finding"] - independent).max() > 1e-3
