"""Damage to a run's files is refused by name."""

import json
import os
import shutil
import stat
from pathlib import Path

import pandas as pd
import pytest
import torch

import medlt
from medlt.model.storage import load_tensors, save_tensors
from medlt.run.folder import Run
from medlt.training.checkpoint import Checkpoint
from tests.model.support import demo_files, rows_tested

RELEASED = Path(__file__).parents[1] / "stored_runs/version1"
JOBS = {
    "load": lambda run: medlt.load(run, device="cpu"),
    "export": lambda run: medlt.export(run, out=run.with_suffix(".onnx")),
    "evaluate": lambda run: medlt.evaluate(run, "demo", out=run.with_name("other"), device="cpu"),
    "report": medlt.report,
    "compare": lambda run: medlt.compare(run, run),
    "resume": lambda run: medlt.train("demo", out=run, resume=True, device="cpu"),
}


def zeroed(content):
    start, size = len(content) * 3 // 4, min(len(content) // 8, 2**16)
    return content[:start] + bytes(size) + content[start + size :]


def fewer_lines(content):
    return b"".join(content.splitlines(keepends=True)[:-1])


def cut(content):
    return content[:-5]


def spoil(file, damage):
    file.write_bytes(damage(file.read_bytes()))


@pytest.mark.parametrize(
    ("name", "damage", "jobs"),
    [
        ("model.safetensors", zeroed, "load export evaluate resume"),
        ("novelty.safetensors", zeroed, "load evaluate resume"),
        ("model.json", lambda content: content.replace(b"0.", b"1."), "load resume"),
        ("recipe.yaml", fewer_lines, "evaluate report resume"),
        ("split.csv", fewer_lines, "evaluate report compare resume"),
        ("predictions.csv", fewer_lines, "evaluate report compare resume"),
        ("image_digests.csv", fewer_lines, "evaluate resume"),
        ("history.csv", fewer_lines, "report resume"),
        ("mistakes.json", cut, "report resume"),
        ("run.json", cut, "load export evaluate report compare resume"),
    ],
)
def test_every_job_that_needs_a_file_refuses_its_damage(name, damage, jobs, demo_run, tmp_path):
    run = shutil.copytree(demo_run, tmp_path / "run")
    spoil(run / name, damage)
    for job in jobs.split():
        with pytest.raises(medlt.MedltError, match=f"{name} is damaged"):
            JOBS[job](run)


@pytest.mark.parametrize("name", ["model.safetensors", "novelty.safetensors", "model.json"])
def test_a_shared_model_is_checked_too(name, demo_run, tmp_path):
    run = shutil.copytree(demo_run, tmp_path / "run", ignore=shutil.ignore_patterns("run.json", "*.csv"))
    spoil(run / name, zeroed)
    with pytest.raises(medlt.MedltError, match=f"{name} is damaged"):
        medlt.load(run)


@pytest.mark.parametrize(
    ("name", "damages", "job"),
    [
        ("history.csv", [lambda _: b"", lambda _: b"a,b\n1,2\n", lambda _: b"\xff\xfe\n"], "report"),
        ("mistakes.json", [cut, zeroed, lambda _: b"[]"], "report"),
        ("model.safetensors", [cut, lambda content: content[:-90000] + b"\xff" * 90000], "load"),
        ("novelty.safetensors", [cut, lambda content: content[:-2000] + bytes(2000)], "load"),
    ],
)
def test_a_run_with_no_digests_is_checked_by_its_structure(name, damages, job, tmp_path):
    for number, damage in enumerate(damages):
        run = shutil.copytree(RELEASED / "finished", tmp_path / str(number))
        spoil(run / name, damage)
        with pytest.raises(medlt.MedltError, match=f"{name} is damaged"):
            JOBS[job](run)


def test_deleting_what_the_message_says_may_go_mends_the_run(demo_run, tmp_path):
    run = shutil.copytree(demo_run, tmp_path / "run")
    for name in ("history.csv", "mistakes.json"):
        (run / name).unlink()
    medlt.report(run)
    assert Run(run).report_file("html").exists()


def test_writing_the_description_again_does_not_bless_damage(demo_run, tmp_path):
    run = Run(shutil.copytree(demo_run, tmp_path / "run"))
    spoil(run.weights_file, zeroed)
    run.write_info(run.read_info())
    with pytest.raises(medlt.MedltError, match="damaged"):
        run.verify()


def test_a_stop_between_a_file_and_its_digest_leaves_a_run_that_opens(demo_run, tmp_path):
    run = Run(shutil.copytree(demo_run, tmp_path / "run"))
    with pytest.raises(KeyboardInterrupt), run.writing(run.path / "history.csv") as file:
        spoil(file, fewer_lines)
        raise KeyboardInterrupt
    assert len(run.read_history()) == len(Run(demo_run).read_history()) - 1
    assert "split.csv" in json.loads((run.path / "run.json").read_bytes())["digests"]


@pytest.mark.parametrize("damage", [zeroed, cut, lambda content: content.replace(b"0.25", b"0.75", 1)])
def test_a_checkpoint_notices_damage(damage, tmp_path):
    model = {"weight": torch.rand(8, 8, 3, 3).to(memory_format=torch.channels_last), "steps": torch.tensor(3)}
    others = {"half": torch.rand(500).bfloat16(), "seen": torch.tensor([True]), "none": torch.zeros(0)}
    Checkpoint(None, [{"loss": 0.25}], 1, model, {}, others).save(tmp_path / "checkpoint")
    assert Checkpoint.load(tmp_path / "checkpoint").model["weight"].equal(model["weight"])
    spoil(tmp_path / "checkpoint", damage)
    with pytest.raises(medlt.MedltError, match="damaged"):
        Checkpoint.load(tmp_path / "checkpoint")


def test_what_a_kill_leaves_of_a_checkpoint_is_removed(tmp_path):
    for name in (".tmpXq3b9Z", ".partial-7-checkpoint.safetensors", ".gitignore"):
        (tmp_path / name).touch()
    with Run(tmp_path).locked():
        assert {path.name for path in tmp_path.iterdir()} == {".gitignore", ".lock"}


@pytest.mark.skipif(os.name != "posix", reason="file modes")
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660), (0o077, 0o600)])
def test_tensors_get_the_mode_of_any_other_file(umask, mode, tmp_path):
    before = os.umask(umask)
    try:
        save_tensors(tmp_path / "model.safetensors", {"weight": torch.ones(1)})
    finally:
        os.umask(before)
    assert stat.S_IMODE((tmp_path / "model.safetensors").stat().st_mode) == mode


def test_a_file_that_may_not_be_read_is_not_called_missing(monkeypatch):
    opened = Path.open

    def refuse_tensors(path, *arguments, **named):
        if path.suffix == ".safetensors":
            raise PermissionError(13, "Permission denied")
        return opened(path, *arguments, **named)

    monkeypatch.setattr(Path, "open", refuse_tensors)
    for read, path in [
        (medlt.load, "finished"),
        (load_tensors, "finished/model.safetensors"),
        (Checkpoint.load, "interrupted/checkpoint.safetensors"),
    ]:
        with pytest.raises(medlt.MedltError, match=r"safetensors: Permission denied\. Ask its owner"):
            read(RELEASED / path)


@pytest.mark.parametrize("killed", [False, True])
def test_an_interrupted_evaluation_can_be_run_again(killed, demo_run, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    rows, out = rows_tested(demo_run, 6), tmp_path / "out"
    for file, label in zip(demo_files(rows["id"]), ["PLAIN", "CORE"] * 3, strict=True):
        (tmp_path / "data" / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tmp_path / "data" / label)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "write_info", interrupt)
        if killed:
            patch.setattr(Run, "discard_unfinished", lambda run: None)
        medlt.evaluate(demo_run, tmp_path / "data", out=out, device="cpu")
    assert bool(list(out.glob("[!.]*"))) == killed
    (out / ".lock").touch()  # as a kill leaves it
    assert len(rows_tested(medlt.evaluate(demo_run, tmp_path / "data", out=out, device="cpu"), 99)) == 6


def test_an_evaluation_replaces_no_file_of_the_users(tmp_path):
    pd.DataFrame({"label": ["a", "b"], "p_a": [0.9, 0.2]}).to_csv(tmp_path / "predictions.csv", index=False)
    with pytest.raises(medlt.MedltError, match="in use"):
        medlt.evaluate(tmp_path / "predictions.csv", out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["predictions.csv"]
    (tmp_path / "shared").mkdir()
    for name in ("model.json", "model.safetensors", ".lock"):
        (tmp_path / "shared" / name).touch()
    with pytest.raises(medlt.MedltError, match="in use"):
        medlt.evaluate(tmp_path / "predictions.csv", out=tmp_path / "shared")
