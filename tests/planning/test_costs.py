import numpy as np
import pytest
import torch

import medlt
from medlt.methods.registry import TASKS, methods_for
from medlt.planning.costs import Workload, images_seen, length_for, seconds
from medlt.planning.durations import parse_duration
from medlt.training import steps
from medlt.training.speed import Speed, measure_speed
from tests.support import TINY, resolved, session_for, train_tiny


def test_the_estimate_counts_the_pixels_that_a_run_trains_on(class_folder, tmp_path, monkeypatch):
    settings = {"image.size": 96, "start_size": 32, "epochs": 3, "max_images_per_class": 20, "batch_size": 16}
    settings |= {"method": "ce", "refit": True, "validate_every": 3, "mistakes_per_class": 0}
    sides, step = [], steps.Stepper._eager_pass
    monkeypatch.setattr(steps.Stepper, "_eager_pass", lambda own, x, y: sides.append(x.shape[-1]) or step(own, x, y))
    train_tiny(class_folder, tmp_path, settings)
    assert sides[:12] == [32] * 4 + [64] * 4 + [96] * 4
    session = session_for(class_folder, TINY | settings)
    expected = 16 * np.square(sides).sum() / 96**2
    assert seconds(session.recipe, Workload.of(session), Speed(step=1, prediction=0)) == pytest.approx(expected)


def test_a_length_uses_most_of_its_images_and_never_more():
    random, recipe = np.random.default_rng(0), session_for("demo", TINY).recipe.model_copy(update={"batch_size": 1})
    for _ in range(200):
        work = Workload(np.ceil(10 ** random.uniform(1, 4, random.integers(2, 15))).astype(int), 0, 0)
        images = int(random.integers(2_000, 200_000))
        assert 0.93 * images <= images_seen(recipe.model_copy(update=length_for(images, work, {})), work) <= images


def test_stated_epochs_or_a_stated_cap_leave_the_other_to_fill_the_time():
    work = Workload(np.array([1000, 100]), 0, 0)
    assert length_for(3000, work, {"epochs": 5})["max_images_per_class"] == 500
    assert length_for(3000, work, {"max_images_per_class": 50})["epochs"] == 30


@pytest.mark.parametrize(("task", "method"), [(task, name) for task in TASKS for name in [*methods_for(task), "probe"]])
def test_every_method_can_be_timed(task, method):
    recipe = resolved("quick", TINY | {"method": method, "epochs": 0 if method == "probe" else 2}, task=task)
    speed = measure_speed(recipe, task, torch.device("cpu"), 4, 0)
    assert speed.prediction > 0 and (speed.step > 0) == (method != "probe")


@pytest.mark.parametrize(
    ("text", "expected"), [("90s", 90), ("30m", 1800), ("2H", 7200), ("1h 30 min", 5400), (".5h", 1800)]
)
def test_a_time_is_read_with_its_unit(text, expected):
    assert parse_duration(text) == expected


@pytest.mark.parametrize("text", ["30", 30, "", "-5m", "1,5h", "0m", "1e9s", "9999h", "5 ms", "1:30"])
def test_an_unclear_time_is_refused_before_the_data_is_looked_for(text, tmp_path):
    with pytest.raises(medlt.MedltError, match="--time: expected"):
        medlt.train("isic2018", data=tmp_path / "absent", time=text)
