"""Runs lined up case by case, so that their differences can be paired."""

from dataclasses import replace

import numpy as np
import pandas as pd

from medlt import console
from medlt.errors import MedltError, listing
from medlt.metrics.linking import linked_sets
from medlt.reporting.results import Results
from medlt.reporting.wording import counted


def pair(runs: list[Results]) -> list[Results]:
    """The runs with their cases in one order. Images that any run puts in one group are one group in all."""
    runs = [replace(results, cases=results.cases[np.argsort(results.cases.ids)]) for results in runs]
    for other in runs[1:]:
        _require_same_cases(runs[0], other)
    if any(finding.kind == "no_ids" for results in runs for finding in results.info.findings):
        console.warn("A table has no image ids, so rows are paired by position. The order must be the same.")
    groups = linked_sets([pd.Series(results.cases.groups) for results in runs])
    return [replace(results, cases=replace(results.cases, groups=groups)) for results in runs]


def _require_same_cases(first: Results, other: Results) -> None:
    def refuse(problem: str) -> MedltError:
        return MedltError(f"Cannot pair {first.run.path} with {other.run.path}: {problem}")

    if first.part != other.part:
        raise refuse(f"the first is scored on {first.part} cases and the second on {other.part} cases.")
    if set(first.codes) != set(other.codes):
        raise refuse(f"expected the same classes, found {listing(first.codes)} against {listing(other.codes)}.")
    ours, theirs = set(first.cases.ids), set(other.cases.ids)
    if ours != theirs:
        raise refuse(
            f"their {first.part} cases differ, with {len(ours - theirs):,} only in the first and "
            f"{len(theirs - ours):,} only in the second (such as {listing(sorted(ours ^ theirs), 3)}). "
            "Train both on the same data, with the same --split-seed, --folds and --protocol."
        )
    truths = other.cases.truths[:, pd.Index(other.codes).get_indexer(first.codes)]
    differ = ~np.isclose(first.cases.truths, truths, equal_nan=True).all(axis=1)
    if differ.any():
        found = listing(first.cases.ids[differ], 3)
        raise refuse(f"they give different labels to {counted(int(differ.sum()), 'image')} ({found}).")
