"""Synthetic pictures with fine detail of their own, as real lesions have."""

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter


def textured(seed, tint=(0, 0, 0), side=96):
    """A dark spot in the middle, which all share, under a texture that is this picture's alone."""
    random = np.random.default_rng(seed)
    texture = sum(width * gaussian_filter(random.normal(size=(side, side)), width) for width in (1.5, 4))
    spot = np.hypot(*np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]) < 0.5
    grey = 140 + 35 * texture - 45 * gaussian_filter(spot * 1.0, 3)
    return Image.fromarray((grey[..., None] + tint).clip(0, 255).astype(np.uint8))


def saved(picture, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)
    return path
