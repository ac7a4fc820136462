import numpy as np
import torch
from PIL import Image, ImageEnhance

from medlt.curation.alignment import agreement, thumbnails
from medlt.curation.likeness import nearest_in_other_groups, unit
from medlt.curation.twins import LIKELY
from tests.curation.support import textured

EDITS = [
    lambda picture: picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    lambda picture: picture.transpose(Image.Transpose.TRANSVERSE).rotate(37, Image.Resampling.BILINEAR),
    lambda picture: picture.resize(picture.size, box=(18, 4, 92, 78)),
    lambda picture: ImageEnhance.Brightness(picture.rotate(200, translate=(7, -5))).enhance(0.7),
]


def small(pictures):
    return thumbnails(torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2))


def test_edited_copies_agree_and_look_alikes_do_not():
    originals = [textured(seed) for seed in range(len(EDITS))]
    copies = small([edit(picture) for edit, picture in zip(EDITS, originals, strict=True)])
    assert (agreement(small(originals), copies) > LIKELY).all()
    assert (agreement(copies, small(originals)) > LIKELY).all()
    assert (agreement(small(originals), np.roll(copies, 1, axis=0)) < LIKELY / 2).all()


def test_blank_pictures_agree_with_nothing():
    blank = np.stack([np.full((64, 64), shade, np.uint8) for shade in (0, 200)])
    assert (agreement(blank, blank) < 0.1).all()


def test_nearest_matches_a_full_sort(monkeypatch):
    monkeypatch.setattr("medlt.curation.likeness._VALUES_PER_BLOCK", 200)
    random = np.random.default_rng(0)
    vectors, groups = unit(random.normal(size=(30, 5))), random.integers(0, 8, 30)
    for row, found in enumerate(nearest_in_other_groups(vectors, groups, 4)[0]):
        others = [other for other in range(30) if groups[other] != groups[row]]
        assert found.tolist() == sorted(others, key=lambda other: -vectors[row] @ vectors[other])[:4]
