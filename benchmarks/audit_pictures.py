"""How many planted twins, or off-topic pictures, `audit` finds.

python benchmarks/audit_pictures.py isic2018 --data data/isic2018 --size 112 [--strays data/idrid data/nih-cxr14]
"""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from embedded import Embedded, embedded, parser_for
from PIL import Image

from medlt.curation.alignment import thumbnails
from medlt.curation.likeness import strangeness
from medlt.curation.twins import LEAST_PAIRS, LIKELY, scored_pairs
from medlt.data.images.inputs import find_inputs
from medlt.data.images.reading import read_image

EACH = 25  # planted pictures of each kind


def cropped(picture: Image.Image, share: float) -> Image.Image:
    """Off centre, to `share` of each side."""
    side = picture.width
    left, top = 0.7 * side * (1 - share), 0.3 * side * (1 - share)
    return picture.resize(picture.size, box=(left, top, left + share * side, top + share * side))


EDITS = {
    "mirrored": lambda picture: picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "turned by 90 degrees": lambda picture: picture.rotate(90),
    "cropped to 80% of each side": lambda picture: cropped(picture, 0.8),
    "turned by 20 degrees and cropped to 80%": lambda picture: cropped(picture.rotate(20, Image.BILINEAR), 0.8),
}


def planted_twins(data: Embedded) -> None:
    images, rows, random = data.prepared.images, data.prepared.manifest.rows, np.random.default_rng(0)
    embeddings, groups = data.embeddings(), pd.factorize(rows["group"])[0]
    small = np.concatenate([thumbnails(images[start : start + 64]) for start in range(0, len(images), 64)])

    originals = random.choice(np.flatnonzero(np.bincount(groups)[groups] == 1), (len(EDITS), EACH), replace=False)
    edited = [
        np.array(edit(Image.fromarray(images[int(row)].numpy().transpose(1, 2, 0)))).transpose(2, 0, 1)
        for edit, chosen in zip(EDITS.values(), originals, strict=True)
        for row in chosen
    ]
    copies = torch.from_numpy(np.stack(edited))
    # Some groups of two are given two ids, as if the lesion had been photographed again.
    parted = pd.Series(np.arange(len(rows))).groupby(groups).agg(list).loc[lambda own: own.map(len) == 2]
    parted = parted.sample(min(4 * EACH, len(parted)), random_state=0).tolist()
    given = np.r_[groups, groups.max() + 1 + np.arange(len(copies))]
    given[[second for _, second in parted]] = given.max() + 1 + np.arange(len(parted))
    pairs = scored_pairs(
        np.r_[embeddings, data.embeddings(copies)], given, np.r_[small, thumbnails(copies)], LEAST_PAIRS
    )
    compared = {(first, second): score for first, second, score in pairs.itertuples(index=False)}
    planted = dict(
        zip(EDITS, np.stack([originals, len(rows) + np.arange(len(copies)).reshape(-1, EACH)], -1), strict=True)
    )
    for name, wanted in (planted | {"two images of one group": parted}).items():
        scores = np.array([compared.get(tuple(pair), -1) for pair in wanted])
        print(f"{name}: of {len(scores)}, {(scores >= 0).sum()} compared and {(scores >= LIKELY).sum()} found")


def planted_strays(data: Embedded, folders: list[Path]) -> None:
    embeddings, labels, random = data.embeddings(), data.prepared.manifest.rows["label"], np.random.default_rng(0)
    for folder in folders:
        files = find_inputs(folder, data.recipe.image).images
        chosen = [read_image(files[place], data.recipe.image) for place in random.choice(len(files), EACH, False)]
        order = np.argsort(-strangeness(np.r_[embeddings, data.embeddings(torch.from_numpy(np.stack(chosen)))]))
        found = [int((order[:top] >= len(labels)).sum()) for top in (EACH, 100)]
        print(f"{EACH} pictures from {folder.name}: {found[0]} among the first {EACH} flags, {found[1]} among 100")
    flagged = labels.iloc[np.argsort(-strangeness(embeddings))[:100]]
    print("The labels of the first 100 flags, with nothing planted:", flagged.value_counts().head(8).to_dict())


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--strays", type=Path, nargs="+", help="plant pictures from these folders, in place of twins")
    data = embedded(arguments := parser.parse_args())
    if arguments.strays:
        planted_strays(data, arguments.strays)
    else:
        planted_twins(data)


if __name__ == "__main__":
    main()
