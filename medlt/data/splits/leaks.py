"""Keeping a group on one side of a split whose test images are already decided."""

import pandas as pd


def without_leaks(split: pd.DataFrame, exempt: pd.Series | None = None) -> pd.DataFrame:
    """No test image moves. The others of its group are left out, and a group that validates does so whole."""
    keys = [split["group"], *([split["fold"]] if "fold" in split else [])]
    tested, validated = ((split["split"] == part).groupby(keys).transform("any") for part in ("test", "val"))
    free = split["split"] != "test" if exempt is None else (split["split"] != "test") & ~exempt
    return split.assign(split=split["split"].mask(free & validated, "val"))[~(free & tested)]
