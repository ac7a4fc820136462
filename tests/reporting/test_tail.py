import pytest
from sklearn.metrics import recall_score

import medlt
from medlt.reporting.bench.summary import summarise
from medlt.reporting.formats.terminal import show_summary
from medlt.reporting.results import read_results
from medlt.reporting.tail import stretches
from medlt.run.schema import SourceRun
from tests.reporting.synthetic_runs import first_page, make_run

SIZES = {f"D{rank:02}": size for rank, size in enumerate([160, 60, 50, *[8] * 12, *[2] * 20])}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("tail"), SIZES, most_images=1, skill=1.5, timings={"training": 1})


def test_head_medium_and_tail_match_scikit_learn(run):
    results, rows = read_results(run), run.read_predictions().query("split == 'test'")
    assert [len(own.classes) for own in stretches(results)] == [1, 2, 32]
    for own in stretches(results):
        tested = [results.codes[index] for index in own.classes if results.codes[index] in set(rows["label"])]
        expected = recall_score(rows["label"], rows["predicted"], labels=tested, average="macro")
        assert own.mean(results.scores, results.cases.groups, "sensitivity").value == pytest.approx(expected)


def test_an_evaluated_ensemble_s_classes_are_sized_by_one_fold_s_images(tmp_path):
    source = SourceRun(title="Source", group_noun="eye", has_groups=True, validation_images=9, folds=3)
    run = make_run(tmp_path, {"NV": 300, "MEL": 60}, most_images=1, kind="evaluation", source=source)
    assert run.read_info().models[0].class_counts == [210, 42]  # over three folds
    assert [own.name for own in stretches(read_results(run))] == ["Medium", "Tail"]


def test_the_top_counts_what_was_not_tested_or_never_found_in_a_few_lines(run, capsys):
    rows = run.read_predictions().query("split == 'test'")
    never = rows["label"].nunique() - rows.query("label == predicted")["label"].nunique()
    show_summary(run)
    terminal = capsys.readouterr().out
    assert len(terminal.splitlines()) < 30
    for said in (terminal, first_page(run)):
        assert "20 of the 35 diseases could not be tested" in said and "Tail" in said
        assert f"never found {never} of the 15 tested diseases" in said


def test_compare_prints_the_stretches_and_returns_every_disease(run, capsys):
    table = medlt.compare(run.path, run.path).table
    shown = capsys.readouterr().out
    assert set(SIZES) < set(table["class"]) and "Tail" in shown and len(shown.splitlines()) < 50


def test_the_rare_classes_of_a_grid_are_the_rarest_that_were_tested(run):
    summary = summarise({"ce": [run]})
    assert summary.rare == list(range(10, 15))
    assert 0 <= summary.methods["ce"]["balanced", "", "rare_sensitivity"].mean <= 1
