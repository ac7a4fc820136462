import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import metrics

import medlt
from medlt.reporting.bench.summary import summarise
from medlt.reporting.bench.table import show_grid, write_grid
from tests.reporting.synthetic_runs import HOSTILE, make_findings_run, make_run


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    folder, card = tmp_path_factory.mktemp("grid"), {"title": "$\\nonsense$ " + HOSTILE[0]}
    runs = {
        name: [
            make_run(folder / f"{name}{seed}", skill=skill, seed=seed, card=card, timings={"training": 60 + 2 * seed})
            for seed in range(3)
        ]
        for name, skill in {"ce": 1.0, "alike": 1.02, "better": 3.0}.items()
    }
    summary = summarise(runs)
    return runs, summary, write_grid(summary, folder).files


def test_scikit_learn_reproduces_the_table(grid):
    runs, _, files = grid
    table = pd.read_csv(files[0]).fillna({"decision": ""}).set_index(["method", "decision", "class", "metric"])

    def by_seed(name):
        for run in runs[name]:
            rows = run.read_predictions().query("split == 'test'")
            truth, codes = rows["label"], sorted(set(rows["label"]))
            areas = metrics.roc_auc_score(truth, rows[[f"p_{code}" for code in codes]], multi_class="ovr")
            yield {
                ("balanced", "overall", "balanced_accuracy"): metrics.balanced_accuracy_score(truth, rows["predicted"]),
                ("method_predicted", "overall", "balanced_accuracy"): metrics.balanced_accuracy_score(
                    truth, rows["method_predicted"]
                ),
                ("balanced", "overall", "rare_sensitivity"): (rows["predicted"][truth == "DF"] == "DF").mean(),
                ("", "overall", "macro_auroc"): areas,
                ("", "MEL", "auroc"): metrics.roc_auc_score(truth == "MEL", rows["p_MEL"]),
            }

    baseline, better = list(by_seed("ce")), list(by_seed("better"))
    for key in better[0]:
        ours, theirs = (np.array([seed[key] for seed in side]) for side in (better, baseline))
        expected = [ours.mean(), ours.std(ddof=1), (ours - theirs).mean()]
        assert table.loc[("better", *key), ["mean", "sd", "difference"]].tolist() == pytest.approx(expected)
    assert table.loc[("ce", "", "overall", "training_seconds"), "mean"] == 62


def test_the_table_gives_verdicts_names_the_rare_classes_and_keeps_text_as_text(grid, capsys):
    _, summary, files = grid
    show_grid(summary)
    markdown = files[1].read_text("utf-8")
    for text in (capsys.readouterr().out, markdown):
        alike, better = ("".join(line for line in text.splitlines() if name in line) for name in ("alike", "better"))
        assert alike.count("no clear difference") >= 2 and better.count("higher") == 2
        assert better.count(") lower") == 1  # its log loss
        assert "(Dermatofibroma)" in text
    assert "<script>" not in markdown
    assert Image.open(files[2]).format == "PNG"


def test_findings_are_judged_by_their_ranking_on_pooled_folds(tmp_path):
    skills = {"ce": 0.7, "asl": 2.0}
    runs = {
        name: [make_findings_run(tmp_path / name, patients=300, folds=2, skill=own)] for name, own in skills.items()
    }
    written = write_grid(summarise(runs), tmp_path)
    row = written.table.query("method == 'asl' and `class` == 'overall'").set_index("metric")
    reported = medlt.report(runs["asl"][0].path, formats=[]).metrics.query("`class` == 'overall'").set_index("metric")
    for metric in ("macro_auroc", "mean_average_precision", "macro_f1"):
        assert row["mean"][metric] == pytest.approx(reported["value"][metric])
    assert row["verdict"][["macro_auroc", "balanced_log_loss"]].tolist() == ["higher", "lower"]
    assert "pooled over 2 folds" in written.files[1].read_text("utf-8")
