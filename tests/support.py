"""Tiny synthetic data and runs."""

import signal
import sys

import numpy as np
import pytest
from PIL import Image

import medlt
from medlt.data.sources.loading import load_card
from medlt.planning.plan import make_plan
from medlt.planning.resolve import Request, resolve_recipe
from medlt.planning.rules import DataFacts
from medlt.training.session import open_session

TINY = {
    "backbone": "test_resnet",
    "pretrained": False,
    "image.size": 32,
    "epochs": 2,
    "batch_size": 32,
    "learning_rate": 0.005,
    "max_images_per_class": 64,
    "mistakes_per_class": 1,
}
MEDLT = [sys.executable, "-m", "medlt"]


def default_interrupt():
    """For a child's `preexec_fn`: a background shell hands Ctrl-C down as ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def slow(*cases):
    """Cases for `parametrize`, each a tuple, that only `pytest -m slow` runs."""
    return [pytest.param(*case, marks=pytest.mark.slow) for case in cases]


def train_tiny(dataset, out, settings=None, **flags):
    flags = {"recipe": "quick", "device": "cpu"} | flags
    return medlt.train(dataset, settings=TINY | (settings or {}), out=out, **flags)


def resolved(recipe, overrides=None, card=None, **facts):
    return resolve_recipe(Request(recipe, overrides or {}, card), DataFacts(**facts))


def session_for(dataset, settings):
    plan = make_plan(Request("quick", settings, load_card(dataset)), dataset, None)
    return open_session(plan.recipe, plan.manifest, dataset, plan.request.device)


def tiny_flags(**settings):
    """The same settings for the command line."""
    pairs = [f"--set={key}={value}" for key, value in (TINY | settings).items()]
    return ["--recipe=quick", "--device=cpu", *pairs]


def make_class_folder(folder, counts=(("common", 60), ("middling", 30), ("rare", 14)), seed=0):
    """Noise with one colour channel raised for each class."""
    random = np.random.default_rng(seed)
    for channel, (name, count) in enumerate(counts):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            pixels = random.integers(0, 170, (32, 32, 3), dtype=np.uint8)
            pixels[..., channel] += 80
            Image.fromarray(pixels).save(folder / name / f"{name}-{index}.png")
    return folder
