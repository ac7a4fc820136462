"""The images that are most and least like the others, by their embeddings."""

import numpy as np

NEAREST = 6  # how many similar cases the review page shows
_VALUES_PER_BLOCK = 16_000_000
_SAMPLE, _NEAREST_SHARE = 2000, 0.3


def unit(vectors: np.ndarray) -> np.ndarray:
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def standardised(embeddings: np.ndarray) -> np.ndarray:
    """Unit vectors, after scaling each feature to mean 0 and variance 1."""
    return unit((embeddings - embeddings.mean(0)) / np.maximum(embeddings.std(0), 1e-6))


def whitened(embeddings: np.ndarray) -> np.ndarray:
    """Unit vectors after PCA whitening, which brings out the detail of single images.

    Variances from few images are unreliable, so the whitening is then weaker.
    """
    count, width = embeddings.shape
    along, lengths, _ = np.linalg.svd(standardised(embeddings), full_matrices=False)
    variances = lengths**2 * width / count
    return unit(along * np.sqrt(variances / (variances + 0.1 + width / count)))


def nearest_in_other_groups(vectors: np.ndarray, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `count` most similar rows, nearest first, and their similarities: -inf where there are too few."""
    count, step = min(count, len(vectors)), max(1, _VALUES_PER_BLOCK // len(vectors))
    rows, similarities = [], []
    for start in range(0, len(vectors), step):
        block = vectors[start : start + step] @ vectors.T
        block[groups[start : start + step, None] == groups] = -np.inf
        best = np.argpartition(block, -count, axis=1)[:, -count:]
        best = np.take_along_axis(best, np.argsort(-np.take_along_axis(block, best, 1), axis=1), 1)
        rows.append(best)
        similarities.append(np.take_along_axis(block, best, 1))
    return np.concatenate(rows), np.concatenate(similarities)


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
