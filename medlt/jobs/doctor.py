"""`medlt doctor`: whether this machine trains rightly, and how fast."""

import io
import os
import platform
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from medlt import console
from medlt.data.cache_folder import cache_folder
from medlt.data.sources.demo import demo_folder
from medlt.devices import (
    autocast_dtype,
    choose_device,
    describe_device,
    is_out_of_memory,
    training_on,
    why_gpu_is_unusable,
)
from medlt.jobs.cache import cache
from medlt.jobs.export import export
from medlt.jobs.predict import predict
from medlt.jobs.train import train
from medlt.methods.base import Epoch, Method
from medlt.methods.contrastive import Bpaco
from medlt.methods.registry import TASKS, methods_for
from medlt.planning.costs import Workload, seconds
from medlt.planning.resolve import Request, default_recipe, resolve_recipe
from medlt.planning.rules import DataFacts
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.training import trial
from medlt.training.cuda_graph import first_difference
from medlt.training.memory import fitted_to_memory
from medlt.training.precision import first_fault
from medlt.training.speed import measure_speed

_PACKAGES = ("medlt", "torch", "torchvision", "monai", "timm", "numpy", "scikit-learn", "pydicom", "nibabel")
_RECIPES = ("probe", "frozen", "quick", "standard", "bpaco-released", "ifl-paper")
_ISIC2018 = Workload(np.array([4694, 779, 769, 360, 229, 99, 80]), validation=1002, test=2003)
_CPU = torch.device("cpu")
_SMALL = {"backbone": "test_vit", "pretrained": False, "image.size": 32, "batch_size": 8}
_SMALL |= {"adapter_rank": 4, "patch_dropout": 0.25, "min_patches": 1}

Verdict = tuple[bool, str]  # whether a check passed, and what it found


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str


def doctor(*, device: str = "auto", full: bool = False) -> list[Check]:
    """Print versions, devices, the cache, the checks and each recipe's speed, and return the checks.

    `full` adds every method's step, and a small run that is stopped, resumed and exported.
    The networks have random weights and the images are synthetic, so nothing is downloaded and no data is read.
    """
    hardware, checks = choose_device(device), []
    for line in _facts(hardware):
        console.say(line)
    if device == "auto" and (problem := why_gpu_is_unusable()):
        checks.append(_checked("torch can use the GPU", lambda: (False, problem)))
    with training_on(hardware):
        checks += _default_recipe_checks(hardware)
        for task in TASKS if full else ():
            for name in methods_for(task):
                checks.append(_checked(f"a step of {name}, {task}", partial(_method_agrees, name, task, hardware)))
    if full:
        with TemporaryDirectory() as scratch:
            checks += _run_checks(Path(scratch), hardware)
    with training_on(hardware):
        console.say("Images a second, and rough hours for ISIC2018's 10,015 images:", style="bold")
        for name in _RECIPES:
            console.say(f"  {name:15} {_timing(name, hardware)}")
    return checks


def _facts(device: torch.device) -> Iterator[str]:
    yield f"Python {platform.python_version()} on {platform.platform()}"
    yield ", ".join(f"{name} {version(name)}" for name in _PACKAGES)
    yield f"CPU: {os.cpu_count()} cores, {torch.backends.cpu.get_cpu_capability()}"
    for number in range(torch.cuda.device_count()):
        card = torch.cuda.get_device_properties(number)
        yield f"cuda:{number}: {card.name}, {card.total_memory / 2**30:.0f} GB, CUDA {torch.version.cuda}"
    yield f"Training uses {describe_device(device, 'auto')}."
    folder = cache_folder()
    free = shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists())).free
    yield f"The cache holds {cache()['bytes'].sum() / 1e9:.1f} GB, with {free / 1e9:.0f} GB free."


def shipped_recipe(name: str, settings: Mapping[str, Any] | None = None) -> Recipe:
    """As it would be for ISIC2018."""
    return resolve_recipe(Request(name, settings or {}), DataFacts(images=10_015))


def _checked(name: str, check: Callable[[], Verdict]) -> Check:
    """An error fails this check alone. The report is for pasting, so any word that could be a path is left out."""
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            passed, detail = check()
    except Exception as error:
        words = str(error).partition("\n")[0].split()
        passed, detail = False, " ".join([f"{type(error).__name__}:", *("…" if os.sep in w else w for w in words)])
    console.say(f"{'Passed' if passed else 'FAILED'}: {name} ({detail})")
    return Check(name, passed, detail)


def _default_recipe_checks(device: torch.device) -> Iterator[Check]:
    recipe = shipped_recipe(default_recipe(device))
    method, dtype = trial.fresh_method(recipe), autocast_dtype(device, "auto")

    def gradients() -> Verdict:
        error = trial.gradient_error(method.backbone)
        return error < 0.005, f"off by {error:.0e} of their norm"

    def prediction() -> Verdict:
        gap = float((trial.probabilities(method, device) - trial.probabilities(method, _CPU)).abs().max())
        return gap < 1e-4, f"within {gap:.0e} of the CPU's"

    def layers(precision: torch.dtype) -> Verdict:
        backbone = trial.fresh_method(recipe).to(device).backbone
        backbone.lay_out()
        fault = first_fault(backbone, precision, recipe.batch_size * len(method.views), {1})
        return not fault, f"{fault}, so training would use float32" if fault else "as in float32"

    def graph() -> Verdict:
        reason = trial.why_no_graph(method, fitted_to_memory(recipe, TASKS[0], device), device)
        return not reason, f"training would be eager: {reason}" if reason else "as an eager step"

    yield _checked("the backbone's gradients on the CPU, against finite differences", gradients)
    yield _checked(f"a training step on {device}", partial(_step_agrees, method, recipe, device))
    if device != _CPU:
        yield _checked(f"a prediction on {device}", prediction)
    if dtype:
        half = str(dtype).removeprefix("torch.")
        yield _checked(f"each layer in {half}", partial(layers, dtype))
        yield _checked(f"a training step in {half}", partial(_step_agrees, method, recipe, device, dtype))
    if device.type == "cuda":
        yield _checked("a step replayed from a CUDA graph", graph)


def _step_agrees(method: Method, recipe: Recipe, device: torch.device, dtype: torch.dtype | None = None) -> Verdict:
    found, tolerance = trial.one_step(method, recipe, device, dtype), 0.25 if dtype else 0.01
    if broken := next((name for name, change in found.items() if not change.isfinite().all()), None):
        return False, f"{broken} is not finite"
    if not any(change.any() for name, change in found.items() if name != "the loss"):
        return False, "no weight changed"
    if device == _CPU and not dtype:  # this is the reference itself
        return True, f"loss {found['the loss']:.4f}; the weights change, and stay finite"
    if different := first_difference(found, trial.one_step(method, recipe, _CPU, None), tolerance):
        return False, f"{different} differs from float32 on the CPU"
    return True, f"loss {found['the loss']:.4f}; every update within {tolerance:.0%} of float32 on the CPU"


def _method_agrees(name: str, task: str, device: torch.device) -> Verdict:
    recipe = shipped_recipe("quick", _SMALL).model_copy(update={"method": name, "method_options": {}})
    method = trial.fresh_method(recipe, task)
    if device.type == "cuda" and (reason := trial.why_no_graph(method, recipe, device)):
        return False, f"no CUDA graph: {reason}"
    return _step_agrees(method, recipe, device)


class _Stopped(Exception):
    pass


class StoppableBpaco(Bpaco):
    stops = False

    def begin_epoch(self, epoch: Epoch) -> None:
        if self.stops and epoch.index:
            raise _Stopped


def _run_checks(scratch: Path, device: torch.device) -> Iterator[Check]:
    """A small run of BPaCo with IFL on the synthetic demo."""
    settings = _SMALL | {"epochs": 2, "max_images_per_class": 32, "learning_rate": 1e-4, "precision": "float32"}
    run = partial(train, "demo", method=f"{__name__}:StoppableBpaco", ifl=True, settings=settings, device=str(device))

    def resume() -> Verdict:
        StoppableBpaco.stops = True
        try:
            with suppress(_Stopped):
                run(out=scratch / "resumed")
        finally:
            StoppableBpaco.stops = False
        if not Run(scratch / "resumed").checkpoint_file.exists():
            return False, "no checkpoint was saved"
        runs = run(out=scratch / "resumed", resume=True), run(out=scratch / "whole")
        gap = _largest_gap(*(Run.open(path).read_predictions() for path in runs))
        return gap < 1e-3, f"probabilities within {gap:.0e} of a run that never stopped"

    def prediction() -> Verdict:
        images = sorted(demo_folder().rglob("*.png"))[:16]
        gap = _largest_gap(*(predict(scratch / "resumed", images, device=name) for name in (str(device), "cpu")))
        return gap < 1e-4, f"within {gap:.0e} of the CPU's"

    def exported() -> Verdict:
        export(scratch / "resumed", out=scratch / "model.onnx")
        return True, "ONNX Runtime agrees with the model"

    yield _checked("a run that is stopped and resumed", resume)
    if device != _CPU:
        yield _checked(f"its predictions on {device}", prediction)
    if all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        yield _checked("its export", exported)
    else:
        console.say("Not checked: its export (the 'onnx' extra is not installed)")


def _largest_gap(one: pd.DataFrame, other: pd.DataFrame) -> float:
    return float(abs(one.filter(regex="^p_").to_numpy(float) - other.filter(regex="^p_").to_numpy(float)).max())


def _timing(name: str, device: torch.device) -> str:
    recipe = fitted_to_memory(shipped_recipe(name), "single-label", device)
    try:
        images = 4 if device.type == "cpu" else recipe.batch_size // recipe.accumulate
        measured = measure_speed(recipe, TASKS[0], device, images, seconds=1)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return "runs out of memory"
    trains = f"trains on {1 / measured.step:,.1f}, " if measured.step else ""
    return f"{trains}predicts {1 / measured.prediction:,.1f}; {seconds(recipe, _ISIC2018, measured) / 3600:,.2f} hours"
