"""Whether a dataset's labels belong to images or to their groups."""

import numpy as np
import pandas as pd

_UNIFORM_GROUPS = 0.95


def is_labelled_by_group(cells: pd.Series, groups: np.ndarray) -> bool:
    """Whether nearly every group with several images has one label, as lesions do."""
    labels = cells.groupby(groups).agg(["size", "nunique"]).query("size > 1")["nunique"]
    return bool((labels == 1).mean() >= _UNIFORM_GROUPS)
