"""Each image has any number of findings. A cell joins them by `|`, and `?` marks one as unknown: `Effusion|Mass?`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit

from medlt.metrics.calibration import fit_each_calibration, log_odds
from medlt.metrics.operating import matching_threshold
from medlt.recipe.card import Question
from medlt.tasks.base import LEAST_PROBABILITY, TRUTH_PREFIX, RiskScaling, Task, Temperature

SEPARATOR, UNKNOWN = "|", "?"


class MultiLabel(Task):
    exclusive, activation = False, "sigmoid"

    @property
    def questions(self) -> tuple[Question, ...]:
        anything = Question(code="any_finding", name="Any finding", positive=tuple(self.codes))
        return (anything,) if len(self.codes) > 1 else ()

    @property
    def neutral_prior(self) -> np.ndarray:
        return np.full(len(self.codes), 0.5)

    def truths(self, cells: Iterable[str]) -> np.ndarray:
        meanings = {code + UNKNOWN: (index, np.nan) for index, code in enumerate(self.codes)}
        meanings |= {code: (index, 1) for index, code in enumerate(self.codes)}
        positions, distinct = pd.factorize(np.array(list(cells), object), use_na_sentinel=False)
        table = np.zeros((len(distinct), len(self.codes)), np.float32)
        for row, cell in zip(table, distinct, strict=True):
            parts = _parts(str(cell))
            for index, value in [meanings[part] for part in parts if part in meanings]:
                row[index] = value
            if not meanings.keys() >= set(parts):
                row[:] = np.nan
        return table[positions]

    def cells(self, calls: np.ndarray) -> np.ndarray:
        codes = np.array(self.codes, object)
        texts = np.where(np.isnan(calls), codes + UNKNOWN, codes)
        return np.array([SEPARATOR.join(own[row != 0]) for own, row in zip(texts, calls, strict=True)], object)

    def label_columns(self, cells: Iterable[str]) -> pd.DataFrame:
        truths = self.truths(cells)
        stated = pd.DataFrame(truths, columns=self._truth_columns).astype("Int8")
        return super().label_columns(self.cells(truths == 1)).join(stated)

    def stated_truths(self, predictions: pd.DataFrame) -> np.ndarray:
        stated = predictions[self._truth_columns].apply(pd.to_numeric, errors="coerce")
        return np.asarray(stated.to_numpy(np.float32, na_value=np.nan))

    def class_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """An image with no finding has no row. The index repeats."""
        present = [[part for part in _parts(cell) if not part.endswith(UNKNOWN)] for cell in rows["label"]]
        repeated = rows.iloc[np.repeat(np.arange(len(rows)), np.array([len(own) for own in present], int))]
        return repeated.assign(label=np.array([code for own in present for code in own], object))

    def majority(self, cells: Iterable[str]) -> str | None:
        """A vote on each finding, among the cells in which it is known."""
        truths = self.truths(cells)
        lead, known = (truths == 1).sum(0) - (truths == 0).sum(0), ~np.isnan(truths).all(0)
        return None if (known & (lead == 0)).any() else str(self.cells(np.where(known, lead > 0, np.nan)[None])[0])

    def calibrate(
        self,
        logits: np.ndarray,
        truths: np.ndarray,
        prevalence: np.ndarray,
        declared_prior: np.ndarray,
        consecutive: bool = False,
    ) -> tuple[list[float], np.ndarray]:
        temperatures, offsets = fit_each_calibration(logits, truths, prevalence, declared_prior, consecutive)
        return temperatures.tolist(), offsets

    def probabilities(self, logits: np.ndarray, temperature: Temperature, offsets: ArrayLike) -> np.ndarray:
        return np.asarray(expit(logits.astype(np.float64) / temperature + np.asarray(offsets)))

    def activate(self, logits: Any) -> Any:
        return logits.sigmoid()

    def logits_of(self, probabilities: Any) -> Any:
        return (probabilities.clamp(min=LEAST_PROBABILITY) / (1 - probabilities).clamp(min=LEAST_PROBABILITY)).log()

    def normalised(self, shares: np.ndarray) -> np.ndarray:
        return shares

    def risk(self, probabilities: Any, positive: Sequence[int], scaling: RiskScaling | None = None) -> Any:
        """The risk if the findings were independent, corrected by `scaling` for how they occur together."""
        own = probabilities[:, list(positive)]
        if len(positive) == 1:
            return own[:, 0]
        (temperature, offset), none = scaling or (1, 0), (1 - own).prod(1)
        some = math.exp(offset) * (1 - none) ** (1 / temperature)
        return some / (some + none ** (1 / temperature))

    def fit_risk(
        self, probabilities: np.ndarray, truths: np.ndarray, positive: Sequence[int], population: np.ndarray
    ) -> RiskScaling | None:
        """Only images that state all these findings count, since among the rest only the sick ones are known."""
        answers, everyone = (own[:, list(positive)].max(1, keepdims=True) for own in (truths, population))
        if len(positive) == 1 or np.isnan(answers).all():
            return None
        share = np.array([(np.nansum(everyone) + 0.5) / ((~np.isnan(everyone)).sum() + 1)])
        temperature, offset = self.calibrate(
            log_odds(self.risk(probabilities, positive))[:, None], answers, share, share
        )
        return temperature[0], float(offset[0])

    def choose_thresholds(self, probabilities: np.ndarray, truths: np.ndarray, rule: str = "") -> list[float]:
        return [matching_threshold(own, truth) for own, truth in zip(probabilities.T, truths.T, strict=True)]

    def thresholds(self, cutoffs: ArrayLike, rule: str) -> np.ndarray:
        """`balanced` calls a finding about as often as it occurs, and `accuracy` where it is likelier than not."""
        return np.asarray(cutoffs) if rule == "balanced" else self.neutral_prior

    def decide(self, probabilities: np.ndarray, cutoffs: ArrayLike, rule: str) -> np.ndarray:
        return probabilities >= self.thresholds(cutoffs, rule)

    def answers(self, probabilities: Any, cutoffs: Any, rule: str) -> Any:
        return probabilities >= (cutoffs if rule == "balanced" else 0.5)

    def own_calls(self, logits: np.ndarray) -> np.ndarray:
        return logits > 0

    def errors(self, truths: np.ndarray, calls: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
        """One row per wrong finding. Each finding's misses and false calls alternate, the most confident first."""
        rows, findings = np.nonzero(truths == ~calls)
        codes, called = np.array(self.codes, object)[findings], calls[rows, findings]
        table = pd.DataFrame(
            {"row": rows, "label": np.where(called, "", codes), "predicted": np.where(called, codes, "")}
        )
        doubt = pd.Series(np.abs(called - probabilities[rows, findings]))
        turn = 2 * doubt.groupby([findings, called]).rank(method="first") + called
        return table.assign(against=codes, at_fault=findings).iloc[np.argsort(turn.to_numpy(), kind="stable")]

    def evidence(self, logits: Any) -> Any:
        return logits

    def class_losses(self, probabilities: np.ndarray, truths: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
        evidence = log_odds(probabilities) - log_odds(prevalence)
        return np.where(_strata(truths), -log_expit(np.hstack([evidence, -evidence])), np.nan)

    def balanced_accuracy(self, probabilities: np.ndarray, truths: np.ndarray, prevalence: np.ndarray) -> float:
        strata, right = _strata(truths), np.tile((probabilities > prevalence) == truths, 2)
        shares = (right & strata).sum(0) / strata.sum(0).clip(1)
        return float(shares.sum() / max(strata.any(0).sum(), 1))

    @property
    def _truth_columns(self) -> list[str]:
        return [TRUTH_PREFIX + code for code in self.codes]


def _parts(cell: str) -> list[str]:
    return cell.split(SEPARATOR) if cell else []


def _strata(truths: np.ndarray) -> np.ndarray:
    """Each finding's cases, then its other images. One that lacks either is left out, or never calling it would pay."""
    sick, well = truths == 1, truths == 0
    measurable = sick.any(0) & well.any(0)
    return np.hstack([sick, well]) & np.tile(measurable | ~measurable.any(), 2)
