"""`medlt doctor`: whether this machine trains rightly, and how fast."""

import os
import platform
import shutil
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn.functional import cosine_similarity

from medlt import console
from medlt.data.cache_folder import cache_folder
from medlt.devices import autocast_dtype, choose_device, describe_device, is_out_of_memory, training_on
from medlt.jobs.cache import cache
from medlt.recipe.schema import Recipe
from medlt.training.configuration import default_recipe, recipe_values, resolve_recipe
from medlt.training.memory import fitted_to_memory
from medlt.training.trial import ISIC2018_COUNTS, Outcome, fresh_method, hours_on_isic2018, one_step, speed

_PACKAGES = ("medlt", "torch", "torchvision", "monai", "timm", "numpy", "scikit-learn", "pydicom", "nibabel")
_RECIPES = ("probe", "frozen", "quick", "accurate", "standard", "bpaco-released", "ifl-paper")
_CPU = torch.device("cpu")


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str


def doctor(*, device: str = "auto") -> list[Check]:
    """Print versions, devices, the cache, the checks and each recipe's speed, and return the checks.

    The networks have random weights and the images are synthetic, so nothing is downloaded and no data is read.
    """
    hardware = choose_device(device)
    for line in _facts(hardware):
        console.say(line)
    with training_on(hardware), torch.random.fork_rng(devices=[]):
        checks = list(_checks(_shipped(default_recipe(hardware)), hardware))
        for check in checks:
            console.say(f"{'Passed' if check.passed else 'FAILED'}: {check.name} ({check.detail})")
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
    yield f"Training uses {describe_device(device, 'auto')}, and by default the recipe {default_recipe(device)}."
    folder = cache_folder()
    free = shutil.disk_usage(next(place for place in (folder, *folder.parents) if place.exists())).free
    shown = str(folder).replace(str(Path.home()), "~", 1)  # this is pasted into bug reports
    yield f"Cache: {shown} holds {cache()['bytes'].sum() / 1e9:.1f} GB, with {free / 1e9:.0f} GB free."


def _shipped(name: str) -> Recipe:
    recipe = resolve_recipe(recipe_values(name, None), {})
    return recipe.model_copy(update={"image": recipe.image.sized_for(int(ISIC2018_COUNTS.sum()))})


def _checks(recipe: Recipe, device: torch.device) -> Iterator[Check]:
    recipe = recipe.model_copy(update={"patch_dropout": 0})  # it draws random numbers
    method = fresh_method(recipe)
    expected = one_step(method, recipe, _CPU, "float32")
    moved = bool(expected.update.isfinite().all() and expected.update.any())
    yield Check("a training step on the CPU", moved, f"loss {expected.loss:.4f}")
    if device != _CPU:
        found = one_step(method, recipe, device, "float32")
        yield _agreement(f"the same step on {device}", found, expected, tolerance=1e-3)
        gap = float((found.probabilities - expected.probabilities).abs().max())
        yield Check(f"a prediction on {device}", gap < 1e-4, f"within {gap:.0e} of the CPU's")
    if dtype := autocast_dtype(device, "auto"):
        name = f"the same step on {device} in {str(dtype).removeprefix('torch.')}"
        yield _agreement(name, one_step(method, recipe, device, "auto"), expected, tolerance=0.05)


def _agreement(name: str, found: Outcome, expected: Outcome, tolerance: float) -> Check:
    cosine = float(cosine_similarity(found.update.double(), expected.update.double(), dim=0))
    passed = abs(found.loss / expected.loss - 1) < tolerance and cosine > 1 - tolerance
    return Check(name, passed, f"loss {found.loss:.4f}, cosine {cosine:.4f} to the CPU's update")


def _timing(name: str, device: torch.device) -> str:
    recipe = fitted_to_memory(_shipped(name), "single-label", device)
    try:
        measured = speed(recipe, device)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return "runs out of memory"
    trains = f"trains on {1 / measured.step:,.1f}, " if measured.step else ""
    return f"{trains}predicts {1 / measured.prediction:,.1f}; {hours_on_isic2018(recipe, measured):,.2f} hours"
