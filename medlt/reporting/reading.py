"""A run's split and predictions, checked against each other and turned into cases."""

from functools import cache

import numpy as np
import pandas as pd

from medlt.errors import MedltError, listing
from medlt.metrics.cases import Cases, Risk
from medlt.run.folder import Run
from medlt.run.provenance import READER, SOURCE_LABEL, SPLIT_COLUMNS
from medlt.run.schema import RunInfo
from medlt.tasks.base import RiskScaling


def read_internal(run: Run, info: RunInfo) -> Cases | None:
    rows = run.read_internal()
    return None if rows is None else cases_of_table(run, info, rows.assign(split="test"), "test")


def cases_of_table(run: Run, info: RunInfo, rows: pd.DataFrame, part: str) -> Cases:
    """From predictions that carry their own split's columns."""
    rows, stated = with_fold(rows), info.task.label_columns(rows["label"])["label"].to_numpy()
    return read_cases(run, info, rows[["id", "label", "group", "split", "fold"]], rows.assign(label=stated), part)


def with_fold(table: pd.DataFrame) -> pd.DataFrame:
    """With fold 0 where there are no folds."""
    return table if "fold" in table else table.copy().assign(fold=0)


def read_cases(run: Run, info: RunInfo, split: pd.DataFrame, predictions: pd.DataFrame, part: str) -> Cases:
    """In the order of fold and id."""
    task = info.task
    rows = predictions[predictions["split"] == part].set_index(["fold", "id"]).sort_index()
    known = split[split["split"] == part].set_index(["fold", "id"], drop=False)

    def refuse(wrong: np.ndarray, ids: pd.Index, problem: str) -> None:
        if wrong.any():
            found = listing(ids.get_level_values("id")[wrong], 3)
            raise MedltError(f"The run {run.path} is damaged: {problem}, for {found}.")

    def table(column: str) -> np.ndarray:
        found = task.truths(rows[column])
        refuse(
            np.isnan(found).any(axis=1), rows.index, f"'{column}' in predictions.csv is none of {listing(info.classes)}"
        )
        return found == 1

    refuse(rows.index.duplicated(), rows.index, f"predictions.csv repeats a '{part}' row")
    refuse(known.index.duplicated(), known.index, f"split.csv repeats a '{part}' row")
    known = known.reindex(rows.index)
    truths = task.truths(known["label"])
    disagree = known["label"].isna().to_numpy() | ((truths == 1) != table("label")).any(axis=1)
    refuse(disagree, rows.index, f"split.csv has no '{part}' row with the label that predictions.csv gives")
    probabilities = rows[task.probability_columns].to_numpy(float)
    refuse(~((probabilities >= 0) & (probabilities <= 1)).all(axis=1), rows.index, "a probability is not from 0 to 1")

    # A method may call no finding at all, but another tool's table has empty cells because it has no method.
    has_own_decision = "method_predicted" in rows and (info.kind != "table" or (rows["method_predicted"] != "").any())
    return Cases(
        ids=known["id"].to_numpy(object),
        truths=truths,
        calls=table("predicted"),
        own_calls=table("method_predicted" if has_own_decision else "predicted"),
        probabilities=probabilities,
        groups=pd.factorize(known["group"])[0],
        folds=known["fold"].to_numpy(int),
        images=np.ones(len(rows), int),
        metadata=known.drop(columns=list(SPLIT_COLUMNS), errors="ignore").reset_index(drop=True),
        reader=task.truths(known[READER]) if READER in known else None,
        source_truths=task.truths(known[SOURCE_LABEL]) if SOURCE_LABEL in known else None,
    )


def question_risk(info: RunInfo, validation: Cases) -> Risk:
    """The risk of a clinical question, scaled as `predict` scales it: by its fold's fit, or else by the mean of all."""
    task = info.task

    @cache
    def scaling(positive: tuple[int, ...], fold: int) -> RiskScaling | None:
        if info.kind == "table":  # it stores none, so it is fitted on the fold's validation rows
            own = validation[validation.folds == fold]
            return task.fit_risk(own.probabilities, own.truths, positive, own.truths)
        classes = {task.codes[index] for index in positive}
        code = next((question.code for question in info.questions if set(question.positive) == classes), "")
        by_fold = {fit.fold: fit.risks[code] for fit in info.cross_fits or info.models if code in fit.risks}
        return by_fold.get(fold, tuple(np.mean(list(by_fold.values()), axis=0))) if by_fold else None

    def risk(cases: Cases, positive: tuple[int, ...]) -> np.ndarray:
        risks = np.empty(len(cases))
        for fold in np.unique(cases.folds):
            rows = cases.folds == fold
            risks[rows] = task.risk(cases.probabilities[rows], positive, scaling(positive, fold))
        return risks

    return risk
