"""Pictures that do not belong with the rest."""

import numpy as np

from medlt.curation.likeness import nearest_in_other_groups, unit

_LEAST_NEIGHBOURS, _MOST_NEIGHBOURS, _SHARE = 10, 100, 0.05


def strangeness(embeddings: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean cosine distance to the nearest images of other groups.

    Labels play no part, so a rare disease is as ordinary as its images look. Many neighbours count, or a batch of
    strays would vouch for each other.
    """
    count = int(np.clip(_SHARE * len(groups), _LEAST_NEIGHBOURS, _MOST_NEIGHBOURS))
    similarities = np.ma.masked_invalid(nearest_in_other_groups(unit(embeddings), groups, count)[1])
    return (1 - similarities.mean(1)).filled(0)
