"""Pictures that do not belong with the rest."""

import numpy as np

from medlt.curation.likeness import unit

_SAMPLE, _NEAREST_SHARE = 2000, 0.3


def strangeness(embeddings: np.ndarray) -> np.ndarray:
    """The mean cosine distance to the nearest part of a sample of the images.

    Labels play no part, so a rare disease is as ordinary as its images look. That part is large, or a batch of strays
    would vouch for each other.
    """
    vectors = unit(embeddings)
    sample = vectors[np.random.default_rng(0).permutation(len(vectors))[:_SAMPLE]]
    count = max(2, int(_NEAREST_SHARE * len(sample)))
    blocks = (vectors[start : start + _SAMPLE] @ sample.T for start in range(0, len(vectors), _SAMPLE))
    return (1 - np.concatenate([np.sort(block)[:, -count:].mean(1) for block in blocks], dtype=float)).clip(0, 1)
