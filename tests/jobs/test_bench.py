import shutil

import pandas as pd
import pytest
from typer.testing import CliRunner

import medlt
from medlt import MedltError
from medlt.cli import app
from medlt.jobs import bench as grid
from medlt.methods.registry import METHODS, methods_for
from medlt.run.folder import Run
from tests.multi_label_data import make_multi_label_data
from tests.support import TINY, tiny_flags

SETTINGS = TINY | {"method_options.gamma": 1.0}


def bench(dataset, out, settings=None, **flags):
    flags = {"methods": "focal+ifl", "seeds": 2, "recipe": "quick", "device": "cpu"} | flags
    return medlt.bench(dataset, settings=SETTINGS | (settings or {}), out=out, **flags)


@pytest.fixture(scope="module")
def finished(class_folder, tmp_path_factory):
    return bench(class_folder, tmp_path_factory.mktemp("grid")).files[0].parent


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(grid, "train", lambda *args, **flags: pytest.fail("a run was trained"))


def test_each_run_has_its_method_seed_and_options_on_one_split(finished):
    runs = [Run.open(path.parent) for path in sorted(finished.glob("*/run.json"))]
    assert [(r.method, r.ifl, r.seed, r.method_options.get("gamma")) for r in map(Run.read_recipe, runs)] == [
        *(("ce", False, seed, None) for seed in (0, 1)),
        *(("focal", True, seed, 1.0) for seed in (0, 1)),
        ("probe", False, 0, None),
    ]
    assert all(run.read_split().equals(runs[0].read_split()) for run in runs)


def test_an_interrupted_grid_leaves_whole_seeds_and_resumes_to_the_same_table(
    finished, class_folder, tmp_path, monkeypatch
):
    shutil.copytree(finished / "ce-seed0", tmp_path / "ce-seed0")
    trained = []

    def train_until_stopped(*args, out, **flags):
        trained.append(out.name)
        if len(trained) == 4:
            raise KeyboardInterrupt
        medlt.train(*args, out=out, **flags)

    monkeypatch.setattr(grid, "train", train_until_stopped)
    with pytest.raises(KeyboardInterrupt):
        bench(class_folder, tmp_path)
    assert set(pd.read_csv(tmp_path / "bench.csv")["seeds"]) == {1}
    bench(class_folder, tmp_path)
    assert trained == ["focal+ifl-seed0", "probe", "ce-seed1", "focal+ifl-seed1", "focal+ifl-seed1"]
    resumed, whole = (pd.read_csv(f / "bench.csv").query("metric != 'training_seconds'") for f in (tmp_path, finished))
    pd.testing.assert_frame_equal(resumed, whole)


def test_a_warning_that_all_runs_share_is_given_once(class_folder, tmp_path, capsys):
    bench(class_folder, tmp_path, methods="focal", seeds=1)
    warnings = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Warning")]
    assert warnings
    assert len(warnings) == len(set(warnings))


def test_the_command_trains_nothing_in_a_finished_grid(finished, class_folder, no_training):
    flags = ["--methods=focal+ifl", "--seeds=2", f"--out={finished}", *tiny_flags(**SETTINGS)]
    result = CliRunner().invoke(app, ["bench", str(class_folder), *flags], catch_exceptions=False)
    assert "0 still to train" in result.output and "focal+ifl" in result.output


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"epochs": 3}, "ce-seed0.*epochs was 2 and is now 3"),
        ({"no_test": True}, "score_test"),
        ({"settings": {"method_options.gamma": 2.0}}, r"focal\+ifl-seed0.*gamma was 1.0"),
    ],
)
def test_other_settings_are_refused(finished, class_folder, no_training, flags, message):
    with pytest.raises(MedltError, match=message):
        bench(class_folder, finished, seeds=3, **flags)


def test_other_data_is_refused(finished, class_folder, tmp_path, no_training):
    shutil.copytree(class_folder, tmp_path / "data")
    (tmp_path / "data" / "rare" / "rare-0.png").unlink()
    with pytest.raises(MedltError, match=r"images removed.*rare-0"):
        bench(tmp_path / "data", finished)


def test_a_grid_is_not_extended_with_runs_on_another_split(finished, class_folder, tmp_path, no_training):
    first = Run(shutil.copytree(finished / "ce-seed0", tmp_path / "ce-seed0"))
    first.write_split(first.read_split().replace({"split": {"val": "test", "test": "val"}}))  # as another release's
    with pytest.raises(MedltError, match=r"ce-seed0.*another split"):
        bench(class_folder, tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"methods": "focal,bpacco"}, "Did you mean 'bpaco'"),
        ({"methods": ["focal", next(name for name, m in METHODS.items() if m.why_no_ifl) + "+ifl"]}, "cannot be used"),
        ({"methods": " , "}, "found none"),
        ({"methods": "bpaco"}, "gamma"),
        ({"methods": "focal,tde", "settings": {"method_options.heads": 7}}, "Cannot train tde.*a divisor"),
        ({"methods": "focal,ride", "settings": {"trainable_blocks": 1}}, "Cannot train ride.*at least 2"),
        ({"methods": "focal,asl"}, "single-label"),
        ({"seeds": 0}, "1 or more"),
        ({"settings": {"seed": 4}}, "--seeds"),
    ],
)
def test_mistakes_are_refused_before_any_training(class_folder, tmp_path, no_training, flags, message):
    with pytest.raises(MedltError, match=message):
        bench(class_folder, tmp_path / "grid", **flags)
    assert not (tmp_path / "grid").exists()


def test_a_folder_of_other_files_is_refused(class_folder, tmp_path, no_training):
    (tmp_path / "bench.csv").write_text("mine")
    with pytest.raises(MedltError, match="in use"):
        bench(class_folder, tmp_path)


def test_all_with_ifl_adds_the_variants_that_exist():
    names = grid._expand("all", ifl=True, task="single-label")
    assert names[:2] == ["ce", "ce+ifl"]
    assert sorted(names) == sorted([*METHODS, "probe", *(f"{m.name}+ifl" for m in medlt.list_methods() if m.takes_ifl)])


def test_the_probe_has_a_row_of_its_own_and_never_stands_in_for_a_method(class_folder, tmp_path):
    settings = TINY | {"probe": "floor", "epochs": 1, "learning_rate": 1e-9}  # so that it cannot beat the probe
    medlt.bench(class_folder, methods="ce", seeds=1, recipe="quick", device="cpu", settings=settings, out=tmp_path)
    kept = {path.parent.name: Run(path.parent).read_info().models[0].kept_probe for path in tmp_path.glob("*/run.json")}
    assert kept == {"ce-seed0": False, "probe": True}
    assert set(pd.read_csv(tmp_path / "bench.csv")["method"]) == {"ce", "probe"}


@pytest.mark.slow
def test_folds_for_tuning_pool_every_image_outside_the_test_split(finished, class_folder, tmp_path):
    table = bench(class_folder, tmp_path, methods="focal", seeds=1, folds=2, no_test=True).table
    parts = Run(finished / "ce-seed0").read_split().set_index("id")["split"]
    for name in ("ce-seed0", "focal-seed0", "probe"):
        scored = Run(tmp_path / name).read_predictions()
        assert sorted(scored.query("split == 'test'")["id"]) == sorted(parts.index[parts != "test"])
        assert set(parts[Run(tmp_path / name).read_split()["id"]]) == {"train", "val"}
    assert set(table["split"]) == {"tuning"}
    assert "pooled over 2 folds that leave the test split out" in (tmp_path / "bench.md").read_text("utf-8")


@pytest.mark.slow
def test_a_bare_table_of_findings_gets_the_methods_of_its_task_and_resumes(tmp_path):
    table = make_multi_label_data(tmp_path / "data")
    assert set(grid._expand("all", ifl=True, task="multi-label")) == {*methods_for("multi-label"), "probe"}
    with pytest.raises(MedltError, match="multi-label, and the method 'ldam' is not"):
        bench(table, tmp_path / "grid", methods="ldam")
    first, again = (bench(table, tmp_path / "grid", methods="focal,asl", seeds=1).table for _ in range(2))
    assert set(first["method"]) == {"ce", "focal", "asl", "probe"} and "mean_average_precision" in set(first["metric"])
    pd.testing.assert_frame_equal(first, again)
