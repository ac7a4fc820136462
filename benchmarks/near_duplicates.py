"""Precision and recall of the near-duplicate search, with ISIC2018's lesion ids as the truth.

python benchmarks/near_duplicates.py --data data/isic2018
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from medlt.data.checks.duplicates import THRESHOLD, near_duplicates_of, similar_pairs
from medlt.data.images.perceptual import perceptual_hash, thumbnail
from medlt.data.preparation import prepare
from medlt.data.sources.loading import load_manifest
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.image_settings import ImageSettings

COPIES = 100  # of each kind


def saved_as_jpeg(picture: Image.Image) -> Image.Image:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=50)
    return Image.open(file)


def trimmed(picture: Image.Image, share: float) -> Image.Image:
    margin = picture.width * share / 2
    return picture.resize(picture.size, box=(margin, margin, picture.width - margin, picture.height - margin))


EDITS = {
    "saved at JPEG quality 50": saved_as_jpeg,
    "halved in size": lambda picture: picture.reduce(2),
    "20% darker": lambda picture: ImageEnhance.Brightness(picture).enhance(0.8),
    "cropped by 4%": lambda picture: trimmed(picture, 0.04),
    "cropped by 10%": lambda picture: trimmed(picture, 0.1),
    "mirrored": lambda picture: picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data/isic2018"))
    manifest = load_manifest("isic2018", parser.parse_args().data, DataSettings())
    prepared = prepare(manifest, ImageSettings(size=16), DataSettings())
    hashes, lesions = np.array(prepared.perceptual_hashes, object), np.array(prepared.own_groups)

    started = time.process_time()
    pairs, similarity = similar_pairs(hashes)
    sizes = np.unique(lesions, return_counts=True)[1]
    print(f"{len(hashes):,} images, {(sizes * (sizes - 1) // 2).sum():,} pairs of one lesion")
    print(f"The search took {time.process_time() - started:.1f} CPU s")
    for threshold in (THRESHOLD, 0.95):
        first, second = lesions[pairs[similarity >= threshold]].T
        print(f"threshold {threshold}: {len(first)} pairs, {(first == second).sum()} of one lesion")

    # Most pairs of one lesion are different photographs, so recall is also measured on edited copies.
    sources = prepared.manifest.rows["source"].sample(COPIES, random_state=0)
    for name, edit in EDITS.items():
        copies = [perceptual_hash([thumbnail(np.asarray(edit(Image.open(source.paths[0]))))]) for source in sources]
        print(f"{name}: {near_duplicates_of(copies, prepared.perceptual_hashes).sum()} of {COPIES} found")


if __name__ == "__main__":
    main()
