"""Synthetic images and timing that the speed benchmarks share."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from PIL import Image

from medlt.devices import choose_device
from medlt.planning.plan import make_plan
from medlt.planning.resolve import Request
from medlt.training.session import Session, open_session

CLASS_SHARES = (0.5, 0.3, 0.2)


def write_jpegs(
    folder: Path, count: int, size: tuple[int, int] = (600, 450), shares: Sequence[float] = CLASS_SHARES
) -> Path:
    """A folder per class, each with its own tint. At 600x450 a file takes about as many bytes as dermoscopy does."""
    random = np.random.default_rng(0)
    grain, pictures = random.integers(0, 16, (size[1], size[0], 3), dtype=np.uint8), {}
    for label, share in enumerate(shares):
        (folder / f"synthetic{label}").mkdir(parents=True)
        tint = np.array([40 * (label >> bit & 1) for bit in range(3)], np.uint8)
        for index in range(round(count * share)):
            shapes = random.integers(0, 200, (6, 8, 3), dtype=np.uint8) + tint
            pictures[folder / f"synthetic{label}/{label}-{index}.jpg"] = shapes

    def write(path: Path) -> None:
        smooth = Image.fromarray(pictures[path]).resize(size, Image.BILINEAR)
        Image.fromarray(np.asarray(smooth) + grain).save(path, quality=98)

    with ThreadPoolExecutor() as threads:
        list(threads.map(write, pictures))
    return folder


def session_for(folder: Path, settings: Mapping[str, Any]) -> Session:
    """The device's default recipe, without its download or its cap on an epoch."""
    device = choose_device()
    overrides = {"pretrained": False, "max_images_per_class": None, **settings}
    plan = make_plan(Request(None, overrides, None, device), folder, None)
    return open_session(plan.recipe, plan.manifest, folder, device)


def seconds(work: Callable[[], object]) -> float:
    """Wall time, including whatever the work left queued on an accelerator."""
    started = time.perf_counter()
    work()
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter() - started


def in_turns(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, np.ndarray]:
    """The seconds of each in every round. They take turns, so that a change in the machine's speed hits all alike."""
    times = np.array([[seconds(work) for work in contenders.values()] for _ in range(rounds)])
    return dict(zip(contenders, times.T, strict=True))


def alternate(contenders: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median seconds of each."""
    return {name: median(times) for name, times in in_turns(contenders, rounds).items()}
