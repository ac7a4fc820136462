"""What IFL does to accuracy on rare attributes, on synthetic images with a planted bias.

The class is a shape. The attribute is the background's colour: in training each class has its own in 90% of its
images, and in the test split all colours are equally common. Test images with another class's colour are the rare ones.

python benchmarks/planted_attribute.py [--seeds N]
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import stats

import medlt

SIDE = 32
COLOURS = np.array([[150, 100, 100], [100, 150, 100], [100, 100, 150]])
IMAGES = {"train": (400, 200, 100), "val": (60, 30, 15), "test": (150, 150, 150)}
SETTINGS = {
    "backbone": "test_resnet",
    "pretrained": False,
    "image.size": SIDE,
    "epochs": 20,
    "batch_size": 64,
    "learning_rate": 0.005,
    "mistakes_per_class": 0,
}


def draw(shape: int, colour: int, random: np.random.Generator) -> Image.Image:
    y, x = np.abs(np.mgrid[:SIDE, :SIDE] - random.uniform(11, 21, (2, 1, 1))) / random.uniform(5, 9)
    mask = [
        np.hypot(x, y) < 1,
        (np.hypot(x, y) < 1) & (np.hypot(x, y) > 0.55),
        (np.minimum(x, y) < 0.3) & (x + y < 1.3),
    ]
    pixels = COLOURS[colour] + random.uniform(20, 60) * mask[shape][..., None] + random.normal(0, 25, (SIDE, SIDE, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_data(folder: Path, seed: int) -> pd.DataFrame:
    random, rows = np.random.default_rng(seed), []
    folder.mkdir()
    for split, counts in IMAGES.items():
        for shape, count in enumerate(counts):
            for offset in random.choice(3, count, p=None if split == "test" else [0.9, 0.05, 0.05]):
                name = f"synthetic-{len(rows)}"
                draw(shape, (shape + offset) % 3, random).save(folder / f"{name}.png")
                rows.append({"image": name, "label": f"shape{shape}", "split": split, "rare": offset > 0})
    table = pd.DataFrame(rows)
    table.drop(columns="rare").to_csv(folder / "labels.csv", index=False)
    return table.set_index("image")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MEDLT_CACHE"] = f"{scratch}/cache"
        for seed in range(parser.parse_args().seeds):
            folder = Path(scratch, f"data{seed}")
            truth = write_data(folder, seed)
            for ifl in (False, True):
                flags = {"recipe": "quick", "method": "ce", "ifl": ifl, "seed": seed, "settings": SETTINGS}
                run = medlt.train(folder / "labels.csv", out=Path(scratch, f"run{seed}{ifl}"), **flags)
                test = pd.read_csv(run / "predictions.csv").query("split == 'test'")
                right, rare = test["predicted"] == test["label"], test["id"].map(truth["rare"])
                rows.append({"seed": seed, "ifl": ifl, "common": right[~rare].mean(), "rare": right[rare].mean()})
    results = pd.DataFrame(rows).pivot(index="seed", columns="ifl")
    print(results.round(3))
    for attributes in ("common", "rare"):
        plain, wrapped = results[attributes, False], results[attributes, True]
        low, high = stats.ttest_rel(wrapped, plain).confidence_interval()
        print(
            f"Synthetic data, {attributes} attributes: ce {plain.mean():.3f}, with IFL {wrapped.mean():.3f}; "
            f"difference {(wrapped - plain).mean():+.3f} (95% interval {low:+.3f} to {high:+.3f})"
        )


if __name__ == "__main__":
    main()
