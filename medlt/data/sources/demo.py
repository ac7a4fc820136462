"""The `demo` dataset: synthetic spots on a synthetic skin, with no medical meaning.

A class is a pattern inside the spot, which survives flips and crops. Colour, size, contrast and the scanner of the
site vary within a class, and a faint pattern of another class is often mixed in, so some images stay hard.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from medlt.data.sources.made_folders import TABLE, made_folder
from medlt.files import write_csv

_VERSION = 1  # names the folder: raise it with any change to the pictures
_SIZE = 48
_IMAGES = {"PLAIN": 500, "STRIPED": 250, "RING": 130, "DOTTED": 75, "CORE": 45}
_SITES = {"north": (0.6, (1.0, 1.0, 1.0)), "south": (0.3, (1.05, 0.97, 0.88)), "island": (0.1, (0.85, 0.95, 1.1))}


def demo_folder() -> Path:
    """The folder with the images and their table, made on first use."""
    return made_folder(f"synthetic-demo-{_VERSION}", "demo", _generate)


def _generate(folder: Path) -> None:
    (folder / "images").mkdir(parents=True)
    random = np.random.RandomState(0)  # unlike Generator's, its stream is the same in every NumPy
    groups = []
    for label, left in _IMAGES.items():
        while left:
            groups.append((label, min(left, random.choice([1, 2, 3], p=[0.6, 0.3, 0.1]))))
            left -= groups[-1][1]
    rows: list[dict[str, object]] = []
    for number, position in enumerate(random.permutation(len(groups)), 1):
        label, images = groups[position]
        site = random.choice(list(_SITES), p=[share for share, _ in _SITES.values()])
        patient = {"patient": f"synthetic-patient-{number:03}", "sex": random.choice(["female", "male"])}
        patient |= {"age": random.randint(20, 90), "site": site}
        for pixels in _views(label, images, np.array(_SITES[site][1]), random):
            name = f"synthetic-{len(rows) + 1:04}"
            Image.fromarray(pixels).save(folder / "images" / f"{name}.png", compress_level=1)
            rows.append({"image": name, "label": label} | patient)
    write_csv(folder / TABLE, pd.DataFrame(rows))


def _views(label: str, count: int, tint: np.ndarray, random: np.random.RandomState) -> list[np.ndarray]:
    """Pictures of one spot, each from its own angle and position."""
    skin = np.array([0.8, 0.68, 0.6]) + random.normal(0, 0.04, 3)
    spot = np.array([0.5, 0.38, 0.34]) + random.normal(0, 0.05, 3)
    radius, stretch, period = random.uniform(0.55, 0.8), random.uniform(0.85, 1.15), random.uniform(0.36, 0.5)
    strength, other = random.uniform(0.08, 0.3), random.choice(list(_IMAGES))
    other_strength = random.uniform(0, 0.09)
    rows, columns = np.mgrid[-1 : 1 : _SIZE * 1j, -1 : 1 : _SIZE * 1j]
    views = []
    for _ in range(count):
        angle, (down, right) = random.uniform(0, 2 * np.pi), random.uniform(-0.15, 0.15, 2)
        x = ((columns - right) * np.cos(angle) + (rows - down) * np.sin(angle)) * stretch
        y = ((rows - down) * np.cos(angle) - (columns - right) * np.sin(angle)) / stretch
        distance = np.hypot(x, y) / radius
        across, along = np.cos(2 * np.pi * x / period), np.cos(2 * np.pi * y / period)
        patterns = {
            "PLAIN": np.zeros_like(x),
            "STRIPED": 0.7 * across,
            "RING": -1.2 * np.exp(-(((distance - 0.75) / 0.18) ** 2)),
            "DOTTED": 1.6 * np.clip((across + along) / 2, 0, 1),
            "CORE": 1.4 * np.exp(-((distance / 0.4) ** 2)),
        }
        inner = spot + (strength * patterns[label] + other_strength * patterns[other])[..., None]
        cover = np.clip((1.05 - distance) / 0.15, 0, 1)[..., None]
        picture = (cover * inner + (1 - cover) * skin) * tint + random.normal(0, 0.04, (_SIZE, _SIZE, 3))
        views.append((255 * picture.clip(0, 1)).astype(np.uint8))
    return views
