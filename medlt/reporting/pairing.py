"""Runs lined up case by case, so that their differences can be paired."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from medlt import console
from medlt.errors import MedltError, listing
from medlt.metrics.cases import Cases
from medlt.metrics.intervals import Estimate
from medlt.metrics.linking import linked_sets
from medlt.metrics.paired import balanced_log_loss
from medlt.recipe.card import Question
from medlt.reporting.results import Results
from medlt.reporting.wording import counted
from medlt.run.notices import Notice


def pair(runs: list[Results]) -> list[Results]:
    """The runs with their cases in one order. Images that any run puts in one group are one group in all."""
    runs = [replace(results, cases=results.cases[np.argsort(results.cases.ids)]) for results in runs]
    for other in runs[1:]:
        _require_same_cases(runs[0], other)
    if _lack_ids(runs):
        console.warn("A table has no image ids, so rows are paired by position. The order must be the same.")
    groups = linked_sets([pd.Series(results.cases.groups) for results in runs])
    return [replace(results, cases=replace(results.cases, groups=groups)) for results in runs]


def pair_per(runs: list[Results], unit: str, order: str | Iterable[str] | None = None) -> list[Results]:
    """As `pair`, on the images that all share and for a report's `--unit`.

    Each run gets every run's questions, so a table needs no card.
    """
    asked = {own.code: own for results in runs[::-1] for own in results.info.card.questions}
    images = pair([_asking(results, tuple(asked.values())) for results in _on_shared_images(runs)])
    order = order if order is None or isinstance(order, str) else list(order)  # each run reads it
    pooled = [results.per(unit, order) for results in images]
    try:
        return images if unit == "image" else pair(pooled)
    except MedltError as error:
        advice = "They agree on each image, but not on which label stands for a group: use --unit image."
        raise MedltError(f"{error} {advice}") from None


def _on_shared_images(runs: list[Results]) -> list[Results]:
    """Rows that have no ids are paired by position, which needs them all."""
    shared = set.intersection(*(set(results.cases.ids) for results in runs))
    if not shared or _lack_ids(runs) or all(len(results.cases) == len(shared) for results in runs):
        return runs
    sizes = ", ".join(f"{len(results.cases):,} for #{number}" for number, results in enumerate(runs, 1))
    message = f"The runs scored different images ({sizes}). Every figure here is from the {len(shared):,} they share."
    notice = Notice(kind="shared_cases", level="warning", message=message)
    return [
        replace(
            own,
            info=own.info.model_copy(update={"notices": [notice, *own.info.notices]}),
            split=own.split[own.split["id"].isin(shared) | (own.split["split"] != "test")],
            cases=own.cases[pd.Index(own.cases.ids).isin(shared)],
        )
        for own in runs
    ]


def _lack_ids(runs: list[Results]) -> bool:
    return any(notice.kind == "no_ids" for results in runs for notice in results.info.notices)


def _asking(results: Results, questions: tuple[Question, ...]) -> Results:
    card = results.info.card.model_copy(update={"questions": questions})
    return replace(results, info=results.info.model_copy(update={"card": card}))


def in_order(results: Results, codes: list[str]) -> Cases:
    """The cases, with their classes in the order of `codes`."""
    return results.cases.with_classes_in(pd.Index(results.codes).get_indexer(codes))


def log_loss(results: Results) -> Estimate:
    """Unknown where the probabilities stand at no known prevalence: another tool's, or those pooled over images."""
    cases, prevalence = results.cases, results.info.prevalences(results.cases.folds)
    if prevalence is None or results.unit != "image":
        return Estimate()
    losses = results.info.task.class_losses(cases.probabilities, cases.truths, prevalence)
    return balanced_log_loss(losses, cases.groups)


def _require_same_cases(first: Results, other: Results) -> None:
    def refuse(problem: str) -> MedltError:
        return MedltError(f"Cannot pair {first.run.path} with {other.run.path}: {problem}")

    if first.part != other.part:
        raise refuse(f"the first is scored on {first.part} cases and the second on {other.part} cases.")
    if first.info.card.task != other.info.card.task:
        raise refuse(f"the first is {first.info.card.task} and the second {other.info.card.task}.")
    if set(first.codes) != set(other.codes):
        raise refuse(f"expected the same classes, found {listing(first.codes)} against {listing(other.codes)}.")
    ours, theirs = set(first.cases.ids), set(other.cases.ids)
    if ours != theirs:
        raise refuse(
            f"their {first.part} cases differ, with {len(ours - theirs):,} only in the first and "
            f"{len(theirs - ours):,} only in the second (such as {listing(sorted(ours ^ theirs), 3)}). "
            "Train both on the same data, with the same --split-seed, --folds, --hold-out and --protocol. Where labels "
            "were changed, give the second --split-from with the first's folder."
        )
    differ = ~np.isclose(first.cases.truths, in_order(other, first.codes).truths, equal_nan=True).all(axis=1)
    if differ.any():
        found = listing(first.cases.ids[differ], 3)
        raise refuse(f"they give different labels to {counted(int(differ.sum()), 'image')} ({found}).")
