import errno
import json
import shlex
import shutil
import signal
import subprocess
import time

import pytest
import torch
from PIL import Image

import medlt
from medlt.model import storage
from medlt.run.folder import Run
from medlt.training import folds, members
from tests.support import MEDLT, default_interrupt, slow, tiny_flags, train_tiny


def predictions(run):
    return (run / "predictions.csv").read_text()


def stop_after(monkeypatch, epochs):
    shown = []

    def show_epoch(*_):
        shown.append(None)
        if len(shown) == epochs:
            raise KeyboardInterrupt

    monkeypatch.setattr(folds, "_TRAINING_PER_CHECKPOINT_TIME", 0)
    monkeypatch.setattr(members, "show_epoch", show_epoch)


@pytest.fixture
def stopped(class_folder, tmp_path, monkeypatch):
    data = shutil.copytree(class_folder, tmp_path / "data")
    stop_after(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(data, tmp_path / "run", epochs=3)
    return data, tmp_path / "run"


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ({"method": "bpaco", "ifl": True, "epochs": 6}, {"ifl_options.balance_classes": True}),
        ({"method": "ce", "backbone": "test_convnext"}, {"optimizer": "muon", "adapter_rank": 2}),
        *slow(({"method": "crt", "ifl": True, "epochs": 3}, {"method_options.extra_epochs": 0.5, "optimizer": "sgd"})),
        *slow(({"method": "ldam", "epochs": 2, "folds": 3}, {"validate_every": 2})),
    ],
)
def test_stopping_after_every_epoch_changes_nothing(class_folder, tmp_path, monkeypatch, flags, settings):
    whole = train_tiny(class_folder, tmp_path / "whole", settings, **flags)
    for _ in Run(whole).read_history().index:
        stop_after(monkeypatch, 1)
        with pytest.raises(KeyboardInterrupt):
            train_tiny(class_folder, tmp_path / "run", settings, resume=True, **flags)
    run = medlt.train(class_folder, out=tmp_path / "run", device="cpu", resume=True)
    assert predictions(run) == predictions(whole)
    assert Run(run).read_history()["loss"].tolist() == Run(whole).read_history()["loss"].tolist()
    assert not Run(run).checkpoint_file.exists()


@pytest.mark.parametrize(
    ("method", "ifl", "stop", "after"),
    [
        pytest.param("bpaco", True, signal.SIGKILL, 13, marks=pytest.mark.slow),
        pytest.param("crt", False, signal.SIGKILL, 21, marks=pytest.mark.slow),
        ("ce", False, signal.SIGTERM, 2),
        pytest.param("ce", False, signal.SIGINT, 2, marks=pytest.mark.slow),
    ],
)
def test_a_killed_process_resumes_to_the_same_predictions(class_folder, tmp_path, method, ifl, stop, after):
    settings = {"epochs": min(20, 5 * after), "method": method, "ifl": ifl, "batch_size": 16}
    settings |= {"method_options.extra_epochs": 1} if method == "crt" else {}
    run = Run(tmp_path / "a run")
    command = [*MEDLT, "train", str(class_folder), *tiny_flags(**settings), "--out", str(run.path)]

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=default_interrupt) as process:
        while len(run.read_history()) < after and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(stop)
        errors = process.stderr.read()
    assert process.returncode == (-stop if stop == signal.SIGKILL else 128 + stop)
    if stop != signal.SIGKILL:
        assert run.read_info().state == "interrupted" and "Traceback" not in errors
        assert shlex.split(errors.split("To go on:")[1])[2:] == [str(class_folder), "--out", str(run.path), "--resume"]
    medlt.train(class_folder, out=run.path, device="cpu", resume=True)
    assert predictions(run.path) == predictions(train_tiny(class_folder, tmp_path / "whole", settings))


def test_changed_settings_are_refused_by_name_but_the_micro_batch_may_change(stopped):
    data, run = stopped
    with pytest.raises(medlt.MedltError, match="epochs was 3 and is now 4"):
        medlt.train(data, out=run, resume=True, epochs=4)
    with pytest.raises(medlt.MedltError, match=r"is not finished.*--resume"):
        medlt.report(run)
    medlt.train(data, out=run, resume=True, settings={"accumulate": 2, "mistakes_per_class": 0})
    assert Run.open(run).read_history()["epoch"].tolist() == [1, 2, 3]
    assert Run(run).read_recipe().accumulate == 2 and not Run(run).read_mistakes()


def test_a_moved_class_folder_resumes(stopped):
    data, run = stopped
    moved = data.rename(data.with_name("moved"))
    assert Run.open(medlt.train(moved, out=run, resume=True)).read_info().data_folder == str(moved)


def test_changed_data_is_refused_by_name(stopped):
    data, run = stopped
    Image.new("RGB", (32, 32)).save(data / "rare" / "rare-3.png")
    (data / "common" / "common-5.png").unlink()
    with pytest.raises(medlt.MedltError, match=r"images removed: \S*common-5.*pixels changed: \S*rare-3"):
        medlt.train(data, out=run, resume=True)


def test_a_full_disk_leaves_the_last_good_checkpoint(stopped, monkeypatch):
    data, run = stopped
    good = Run(run).checkpoint_file.read_bytes()

    def fill_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(medlt.MedltError, match="No space left"):
        patch.setattr(storage, "save_file", fill_disk)
        medlt.train(data, out=run, resume=True)
    assert Run(run).checkpoint_file.read_bytes() == good
    assert len(Run.open(medlt.train(data, out=run, resume=True)).read_history()) == 3


def test_a_second_writer_is_refused(stopped):
    data, run = stopped
    with Run(run).locked(), pytest.raises(medlt.MedltError, match="Another process"):
        medlt.train(data, out=run, resume=True)


def test_a_pickle_in_place_of_the_checkpoint_is_not_loaded(stopped):
    data, run = stopped
    torch.save({"model": {}}, Run(run).checkpoint_file)
    with pytest.raises(medlt.MedltError, match="damaged"):
        medlt.train(data, out=run, resume=True)


def test_a_newer_format_is_refused_by_its_version(stopped):
    data, run = stopped
    (run / "run.json").write_text(json.dumps({"format_version": 99}))
    for job in (lambda: medlt.train(data, out=run, resume=True), lambda: medlt.report(run)):
        with pytest.raises(medlt.MedltError, match="format version 99"):
            job()
