from pathlib import Path

import pytest
import torch
from timm.layers import Attention, LayerScale

import medlt
from medlt.jobs import doctor
from medlt.training import loop, trial
from medlt.training.speed import measure_speed

CPU = torch.device("cpu")
TINY = doctor.shipped_recipe("quick", doctor._SMALL)


@pytest.fixture
def tiny(monkeypatch):
    """Each block's output is scaled by 1e-5, as in DINOv2 with random weights."""
    build = trial.backbone_for

    def with_layer_scale(*arguments, **named):
        backbone = build(*arguments, **named)
        for block in backbone.network.blocks:
            block.ls1, block.ls2 = LayerScale(backbone.network.embed_dim), LayerScale(backbone.network.embed_dim)
        return backbone

    monkeypatch.setattr(trial, "backbone_for", with_layer_scale)
    monkeypatch.setattr(doctor, "measure_speed", lambda *given, seconds: measure_speed(*given, seconds=0))
    monkeypatch.setattr(doctor, "shipped_recipe", lambda *_: TINY)
    monkeypatch.setattr(doctor, "autocast_dtype", lambda *_: torch.bfloat16)


def test_it_names_versions_checks_a_step_and_times_each_recipe(tiny, monkeypatch, capsys):
    cached = TINY.model_copy(update={"trainable_blocks": 2, "cached_views": 2})
    monkeypatch.setattr(doctor, "shipped_recipe", lambda name: cached if name == "frozen" else TINY)
    checks, printed = medlt.doctor(device="cpu"), capsys.readouterr().out
    assert [check.passed for check in checks] == [True] * 4 and "in bfloat16" in printed, printed
    assert f"torch {torch.__version__.partition('+')[0]}" in printed and printed.count(" hours\n") == 6


@pytest.mark.parametrize("spoil", [torch.zeros_like, torch.neg, lambda gradient: 1.5 * gradient])
@pytest.mark.parametrize("only_in_half", [False, True])
def test_broken_gradients_through_the_blocks_fail(tiny, monkeypatch, spoil, only_in_half):
    forward = Attention.forward

    def faulty(attention, tokens, *others, **named):
        tokens = tokens.clone()
        if tokens.requires_grad and (torch.is_autocast_enabled("cpu") or not only_in_half):
            tokens.register_hook(spoil)
        return forward(attention, tokens, *others, **named)

    monkeypatch.setattr(Attention, "forward", faulty)
    failed = [check.name for check in doctor._default_recipe_checks(CPU) if not check.passed]
    assert len(failed) == 1 + only_in_half and all(("bfloat16" if only_in_half else "finite") in n for n in failed)


def test_an_error_fails_its_own_check_and_shows_no_path(tmp_path, capsys):
    check = doctor._checked("reading", lambda: (tmp_path / "jane doe" / "missing").read_text())
    printed = capsys.readouterr().out
    assert not check.passed and "FileNotFoundError" in printed and "jane" not in printed and "doe" not in printed


@pytest.mark.slow
def test_the_full_report_covers_every_method_a_resume_and_an_export(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "_default_recipe_checks", lambda _: [])
    monkeypatch.setattr(doctor, "_timing", lambda *_: "")
    checks, printed = medlt.doctor(device="cpu", full=True), capsys.readouterr().out
    assert all(check.passed for check in checks), printed
    assert len(checks) == sum(len(doctor.methods_for(task)) for task in doctor.TASKS) + 2
    assert str(Path.home()) not in printed and "/tmp" not in printed


@pytest.mark.slow
def test_a_resume_that_loses_the_optimiser_fails(monkeypatch, tmp_path):
    monkeypatch.setattr(loop, "restore_optimizer", lambda *_: None)
    check = next(doctor._run_checks(tmp_path, CPU))
    assert not check.passed and "never stopped" in check.detail
