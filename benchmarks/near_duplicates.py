"""Precision and recall of the near-duplicate search, with ISIC2018's lesion ids as the truth.

python benchmarks/near_duplicates.py --data data/isic2018
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance

from medlt.data.checks.duplicates import THRESHOLD, describe, similar_sets
from medlt.data.images.cache import CachedImages
from medlt.data.preparation import prepare
from medlt.data.sources.loading import load_manifest
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.image_settings import ImageSettings

COPIES = 100  # of each kind


def pairs(*keys: np.ndarray) -> int:
    """The pairs of images that agree in every key."""
    sizes = pd.DataFrame(dict(enumerate(keys))).value_counts()
    return int((sizes * (sizes - 1) // 2).sum())


def saved_as_jpeg(picture: Image.Image) -> Image.Image:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=50)
    return Image.open(file)


def trimmed(picture: Image.Image, share: float) -> Image.Image:
    margin = picture.width * share / 2
    return picture.resize(picture.size, box=(margin, margin, picture.width - margin, picture.height - margin))


EDITS = {
    "saved at JPEG quality 50": saved_as_jpeg,
    "halved in size": lambda picture: picture.reduce(2).resize(picture.size),
    "20% darker": lambda picture: ImageEnhance.Brightness(picture).enhance(0.8),
    "cropped by 4%": lambda picture: trimmed(picture, 0.04),
    "cropped by 10%": lambda picture: trimmed(picture, 0.1),
    "mirrored": lambda picture: picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data/isic2018"))
    manifest = load_manifest("isic2018", parser.parse_args().data, DataSettings())
    images = prepare(manifest, ImageSettings(size=112), DataSettings()).images
    lesions = manifest.rows["group"].to_numpy()

    started = time.process_time()
    vectors = describe(images)
    similar_sets(vectors)
    print(f"{len(images):,} images, {pairs(lesions):,} pairs of one lesion, {time.process_time() - started:.1f} CPU s")
    for threshold in sorted({0.85, THRESHOLD, 0.95}):
        sets = similar_sets(vectors, threshold)
        found, true = pairs(sets), pairs(sets, lesions)
        print(f"threshold {threshold}: {found} pairs, precision {true / found:.1%}, recall {true / pairs(lesions):.1%}")

    # Most pairs of one lesion are different photographs, so recall is also measured on edited copies.
    pixels = images[:].numpy()
    originals = np.random.default_rng(0).choice(len(pixels), (len(EDITS), COPIES), replace=False)
    copies = [
        np.asarray(edit(Image.fromarray(pixels[index].transpose(1, 2, 0)))).transpose(2, 0, 1)
        for edit, chosen in zip(EDITS.values(), originals, strict=True)
        for index in chosen
    ]
    joined = np.concatenate([pixels, copies])
    sets = similar_sets(describe(CachedImages(joined, np.arange(len(joined)))))
    for name, hits in zip(EDITS, sets[originals] == sets[len(pixels) :].reshape(originals.shape), strict=True):
        print(f"{name}: {hits.sum()} of {COPIES} found")


if __name__ == "__main__":
    main()
