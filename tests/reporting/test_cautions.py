import numpy as np
import pytest

import medlt
from medlt.reporting.cautions import warnings
from medlt.reporting.formats.terminal import show_summary
from medlt.reporting.results import read_results
from tests.reporting.synthetic_runs import first_page, make_run

CLASSES = {"NV": 150, "MEL": 100, "DF": 50}


def answering(path, answers, groups=CLASSES):
    run = make_run(path, groups)
    run.write_predictions(run.read_predictions().assign(predicted=answers))
    return run


def keeping_the_probe(path, folds, kept):
    run = make_run(path, {"NV": 30, "MEL": 30}, folds=folds)
    info = run.read_info()
    for model in info.models[:kept]:
        model.kept_probe, model.epoch = True, 0
        model.members = [member.model_copy(update={"epoch": 0}) for member in model.members]
    run.write_recipe(run.read_recipe().model_copy(update={"probe": "floor"}))
    run.write_info(info)
    return run


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ("NV", "calls every test image “Melanocytic nevus”"),
        (lambda rows: np.random.default_rng(0).choice(list(CLASSES), len(rows)), "and guessing would find 33 of 100."),
    ],
)
def test_a_useless_model_says_so_in_the_terminal_and_on_the_first_page(tmp_path, capsys, answers, words):
    show_summary(run := answering(tmp_path, answers))
    for said in (" ".join(capsys.readouterr().out.split()), first_page(run)):
        assert words in said and "no better than guessing" in said


def test_a_good_model_is_not_called_a_guesser(tmp_path):
    assert warnings(read_results(make_run(tmp_path / "good", CLASSES))) == []
    (few,) = warnings(read_results(answering(tmp_path / "few", lambda rows: rows["label"], {"NV": 4, "MEL": 4})))
    assert "too few to show" in few.message


@pytest.mark.parametrize(("folds", "kept", "where"), [(1, 1, ""), (3, 2, " in 2 of 3 folds")])
def test_a_kept_probe_is_never_presented_as_the_method(tmp_path, capsys, folds, kept, where):
    run, other = keeping_the_probe(tmp_path / "probe", folds, kept), keeping_the_probe(tmp_path / "other", folds, 0)
    assert f"was kept in place of bpaco{where}, because" in first_page(run)
    assert f"set: linear probe in place of bpaco{where}\n" in capsys.readouterr().out
    page = run.report_file("html").read_text("utf-8")
    told = f"the probe was kept{where}." if where else "and a linear probe was fitted to its features"
    assert told in page and "epoch 0" not in page

    table = medlt.compare(other.path, run.path).table
    assert table["model"].unique().tolist() == ["bpaco", f"linear probe in place of bpaco{where}"]
    assert "Warning on #2: A linear probe" in capsys.readouterr().out
