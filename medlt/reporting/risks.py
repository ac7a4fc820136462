"""The risk of a clinical question, scaled as `predict` scales it."""

from functools import cache

import numpy as np

from medlt.metrics.cases import Cases
from medlt.run.schema import RunInfo
from medlt.tasks.base import RiskScaling


class Risks:
    """A `Cases.risk`. Each fold has its own scaling, and a case of no fold gets the mean of all."""

    def __init__(self, info: RunInfo, validation: Cases) -> None:
        self._info, self._task, self._validation = info, info.task, validation
        self._scaling = cache(self._fitted if info.kind == "table" else self._stored)

    def __call__(self, cases: Cases, positive: tuple[int, ...]) -> np.ndarray:
        risks, own = np.empty(len(cases)), cases.probabilities[:, positive]
        for fold in np.unique(cases.folds):
            rows = cases.folds == fold
            risks[rows] = self._task.risk(own[rows], range(len(positive)), self._scaling(positive, fold))
        return risks

    def _stored(self, positive: tuple[int, ...], fold: int) -> RiskScaling | None:
        classes = {self._task.codes[index] for index in positive}
        code = next((question.code for question in self._info.questions if set(question.positive) == classes), "")
        by_fold = {fit.fold: fit.risks[code] for fit in self._info.cross_fits or self._info.models if code in fit.risks}
        return by_fold.get(fold, tuple(np.mean(list(by_fold.values()), axis=0))) if by_fold else None

    def _fitted(self, positive: tuple[int, ...], fold: int) -> RiskScaling | None:
        """Another tool's table stores none, so it is fitted on the fold's validation rows."""
        own = self._validation[self._validation.folds == fold]
        return self._task.fit_risk(own.probabilities, own.truths, positive, own.truths)
