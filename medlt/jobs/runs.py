"""`medlt runs`: what is in a folder of runs."""

from pathlib import Path
from typing import Any

import pandas as pd

from medlt.errors import MedltError
from medlt.reporting.results import read_results, recipe_of
from medlt.run.folder import RUNS_FOLDER, Run

_TEXTS = ["run", "created", "kind", "dataset", "method", "recipe", "state", "split", "problem"]
_FIGURES = ["balanced_accuracy", "macro_auroc", "low", "high"]


def runs(folder: str | Path | None = None) -> pd.DataFrame:
    """A row for each run in `folder` (by default `runs/`) and in its grids, oldest first.

    `balanced_accuracy`, with its 95% interval from `low` to `high`, is the report's figure on the images of `split`.
    A run with several findings has `macro_auroc` in its place.
    A run that cannot be read has the state `unreadable`, and `problem` says why.
    """
    if folder is not None and not Path(folder).is_dir():
        raise MedltError(f"{folder} is not a folder. Expected a folder that holds runs, such as {RUNS_FOLDER}.")
    root = Path(folder or RUNS_FOLDER)
    found = [Run(path) for path in sorted([root, *root.glob("*/"), *root.glob("*/*/")])]
    table = pd.DataFrame([row for run in found if (row := _describe(run))], columns=_TEXTS + _FIGURES)
    return table.astype(dict.fromkeys(_FIGURES, float)).sort_values("created", kind="stable", ignore_index=True)


def _describe(run: Run) -> dict[str, Any] | None:
    row: dict[str, Any] = dict.fromkeys(_TEXTS, "") | {"run": str(run.path), "created": pd.NaT}
    try:
        if not run.exists():
            return None
        info = run.read_info()
        row |= {"created": info.created.astimezone().replace(tzinfo=None), "kind": info.kind, "state": info.state}
        row["dataset"] = info.card.name + (" (synthetic)" if info.card.synthetic else "")
        if recipe := recipe_of(run):
            row |= {"method": recipe.method + ("+ifl" if recipe.ifl else ""), "recipe": recipe.name}
            if any(model.kept_probe for model in info.models) and recipe.method != "probe":
                row["method"] += " (probe kept)"
        if info.state == "finished":
            row |= _headline(run)
    except (MedltError, OSError) as error:
        row |= {"state": "unreadable", "problem": str(error)}
    return row


def _headline(run: Run) -> dict[str, Any]:
    results = read_results(run)
    name = results.headline[0]
    figure = results.scores.overall[name]
    return {"split": results.part, name: figure.value, "low": figure.low, "high": figure.high}
