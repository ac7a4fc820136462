import pytest
import torch

import medlt
from medlt.jobs import doctor
from medlt.recipe.schema import Recipe
from medlt.training.trial import Speed, fresh_method, hours_on_isic2018, one_step

TINY = Recipe(backbone="test_vit", pretrained=False, image={"size": 32}, trainable_blocks=2, cached_views=2)


def test_it_names_versions_checks_a_step_and_times_each_recipe(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "_shipped", lambda _: TINY)
    monkeypatch.setattr("medlt.training.trial._SECONDS_PER_TIMING", 0)
    monkeypatch.setattr(doctor, "autocast_dtype", lambda *_: torch.bfloat16)
    monkeypatch.setattr(
        "medlt.training.trial.autocast_dtype", lambda _, asked: torch.bfloat16 if asked == "auto" else None
    )
    checks, printed = medlt.doctor(device="cpu"), capsys.readouterr().out
    assert [check.passed for check in checks] == [True, True] and "in bfloat16" in printed
    assert f"torch {torch.__version__.partition('+')[0]}" in printed and printed.count(" hours\n") == 7


@pytest.mark.parametrize("fault", [lambda update: -update, lambda update: update * torch.nan, torch.zeros_like])
def test_a_device_that_computes_a_wrong_update_fails(fault):
    right = one_step(fresh_method(TINY), TINY, torch.device("cpu"), "float32")
    assert not doctor._agreement("step", right._replace(update=fault(right.update)), right, 0.05).passed


def test_the_hours_count_every_step_and_every_prediction():
    recipe = Recipe(epochs=10, validate_every=5, max_images_per_class=80)
    assert hours_on_isic2018(recipe, Speed(3600, 0, 0)) == 10 * 7 * 80
    assert hours_on_isic2018(recipe, Speed(0, 3600, 0)) == pytest.approx(10_015 * (0.3 + 2 * 0.1))
