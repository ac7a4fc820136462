"""An analysis as plain tables, for the spreadsheet, the JSON file and metrics.csv. They hold no ids."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from medlt.metrics.intervals import Estimate
from medlt.metrics.overall import Figures
from medlt.reporting.analysis import Analysis, Condition, Setting
from medlt.reporting.narrative import data_flow
from medlt.reporting.tables import metrics_table

Row = dict[str, Any]


def all_metrics(analysis: Analysis) -> pd.DataFrame:
    classes = {
        disease.code: figures | _at_prevalence(disease, disease.as_is)
        for disease, figures in zip(analysis.diseases, analysis.scores.classes, strict=True)
    }
    bands = {
        f"{metric}_{band.name.lower()}_{band.of}": getattr(band, metric)
        for band in analysis.bands
        for metric in ("accuracy", "precision")
    }
    return metrics_table(analysis.results, classes, analysis.scores.overall | bands)


def all_tables(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """Tables with nothing in them are left out."""
    codes, confusion = analysis.results.codes, analysis.scores.confusion
    rows: dict[str, Iterable[Row]] = {
        "conditions": _conditions(analysis),
        "decisions": _decisions(analysis),
        "thresholds": _thresholds(analysis),
        "confusion": (
            {"label": codes[true], "predicted": codes[called], "cases": confusion[true, called]}
            for true, called in np.argwhere(confusion)
        ),
        "subgroups": (
            {"column": column, "level": subgroup.level, **_named(condition), **_figure("sensitivity", estimate)}
            for column, levels in analysis.subgroups.items()
            for subgroup in levels
            for condition, estimate in zip(analysis.conditions, subgroup.sensitivities, strict=True)
        ),
        "conformal": _conformal(analysis),
        "referral": ({"referred": share, **_figure("error", error)} for share, error in analysis.referral.items()),
        "reliability": ({"stated": stated, **_figure("observed", seen)} for stated, seen in analysis.reliability),
        "decision_curves": _decision_curves(analysis),
        "data_flow": ({"step": step, "images": images} for step, images in data_flow(analysis.results)),
    }
    tables = {"metrics": all_metrics(analysis)} | {name: pd.DataFrame(list(own)) for name, own in rows.items()}
    return {name: table for name, table in tables.items() if len(table)}


def _figure(metric: str, estimate: Estimate) -> Row:
    return {"metric": metric} | {name: getattr(estimate, name) for name in ("value", "low", "high", "n", "groups")}


def _named(condition: Condition) -> Row:
    return {"kind": "question" if condition.is_question else "disease", "code": condition.code}


def _at_prevalence(condition: Condition, setting: Setting) -> Figures:
    if not (stated := condition.stated_prevalence):
        return {}
    return {
        "stated_prevalence": Estimate(stated, stated, stated),
        "ppv_at_prevalence": setting.detection.ppv_at(stated),
        "npv_at_prevalence": setting.detection.npv_at(stated),
    }


def _conditions(analysis: Analysis) -> Iterator[Row]:
    cases = analysis.results.cases
    for condition in analysis.conditions:
        yield _named(condition) | {
            "name": condition.name,
            "images": cases.images[cases.truth(condition.positive)].sum(),
            "groups": condition.as_is.detection.sensitivity.groups,
            "too_few": condition.too_few,
        }


def _decisions(analysis: Analysis) -> Iterator[Row]:
    codes = analysis.results.codes
    for condition in analysis.conditions:
        ranking = {"auroc": condition.auroc, "average_precision": condition.average_precision}
        for name, setting in (("predicted", condition.as_is), ("target_sensitivity", condition.at_target)):
            if setting is None:
                continue
            figures = vars(setting.detection) | (ranking if name == "predicted" else {})
            figures["positive_likelihood_ratio"] = setting.detection.positive_likelihood_ratio
            figures["negative_likelihood_ratio"] = setting.detection.negative_likelihood_ratio
            figures |= _at_prevalence(condition, setting)
            figures |= {f"sensitivity_in_{codes[index]}": found for index, found in setting.found_by_class.items()}
            for metric, estimate in figures.items():
                yield _named(condition) | {"decision": name} | _figure(metric, estimate)


def _thresholds(analysis: Analysis) -> Iterator[Row]:
    for condition in analysis.conditions:
        point = condition.operating_point
        for fold, threshold in point.thresholds.items() or [(0, np.nan)]:
            yield _named(condition) | {
                "fold": fold if analysis.results.folds > 1 and point.thresholds else None,
                "target": analysis.sensitivity,
                "threshold": threshold,
                "validation_groups": point.validation_groups,
                "highest_supported_target": point.supported_sensitivity,
            }


def _conformal(analysis: Analysis) -> Iterator[Row]:
    if not (conformal := analysis.conformal):
        return
    for name, sets in (("target", conformal.at_level), ("supported", conformal.at_supported_levels)):
        if sets is None:
            continue
        for index, code in enumerate(analysis.results.codes):
            support = {"level": sets.levels[index], "validation_groups": conformal.validation_groups[index]}
            yield {"levels": name, "class": code} | _figure("coverage", sets.coverage[index]) | support
        overall = {"levels": name, "class": "overall"}
        yield overall | _figure("single_class_share", sets.single)
        yield overall | _figure("single_class_error", sets.single_error)
        yield overall | {"metric": "mean_set_size", "value": sets.mean_size}


def _decision_curves(analysis: Analysis) -> Iterator[Row]:
    for condition, curves in zip(analysis.conditions, analysis.curves, strict=True):
        if curves:
            curve = curves.decision
            for threshold, model, act_on_all in zip(curve.thresholds, curve.model, curve.act_on_all, strict=True):
                benefits = {"threshold": threshold, "net_benefit": model, "net_benefit_of_acting_on_all": act_on_all}
                yield _named(condition) | {"prevalence": curve.prevalence} | benefits
