"""The figures of `medlt bench`: each method over its seeds, against the baseline."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from medlt.metrics.grades import CUT, MEAN_ERROR
from medlt.metrics.intervals import Estimate
from medlt.metrics.long_tail import classes_by_band
from medlt.metrics.overall import mean_figure
from medlt.metrics.paired import LOG_LOSS, Distance, difference, spread
from medlt.reporting.cautions import about_the_model, warnings
from medlt.reporting.pairing import log_loss, pair
from medlt.reporting.results import Results, read_results
from medlt.reporting.wording import counted, plural
from medlt.run.folder import Run

BASELINE = "ce"
_OF_A_MODEL = {
    "one_class": "calls every image one class",
    "guessing": "is not shown to be better than guessing",
    "kept_probe": "gave way to the linear probe, whose figures stand in its row",
}
Key = tuple[str, str, str]  # decision, class and metric; a figure that needs no decision or no class has "" there


class BenchColumns(NamedTuple):
    """The table's columns, by their titles."""

    compared: dict[str, Key]  # each with its difference from the baseline
    beside: dict[str, Key]
    per_class: list[tuple[str, str]]  # decision and metric, for the CSV file
    legend: str
    grades: Mapping[str, Key] = {}


_LOG_LOSS = {"Log loss": ("", "", LOG_LOSS)}
_COLUMNS = {  # by the figure that leads a report
    "balanced_accuracy": BenchColumns(
        {
            "BA, own decision": ("method_predicted", "", "balanced_accuracy"),
            "BA, balanced rule": ("balanced", "", "balanced_accuracy"),
            **_LOG_LOSS,
        },
        {
            "Rare, own": ("method_predicted", "", "rare_sensitivity"),
            "Rare, balanced": ("balanced", "", "rare_sensitivity"),
            "Macro-AUROC": ("", "", "macro_auroc"),
        },
        [("method_predicted", "sensitivity"), ("balanced", "sensitivity"), ("", "auroc")],
        "BA: balanced accuracy, in percent. Own: the method's decision as published. Balanced: the largest calibrated "
        "probability over prevalence. Rare: mean sensitivity",
    ),
    "macro_auroc": BenchColumns(
        {"Macro-AUROC": ("", "", "macro_auroc"), "mAP": ("", "", "mean_average_precision"), **_LOG_LOSS},
        {
            "Macro-F1": ("balanced", "", "macro_f1"),
            "Rare, AUROC": ("", "", "rare_auroc"),
            "Rare, AP": ("", "", "rare_average_precision"),
        },
        [("balanced", "sensitivity"), ("balanced", "specificity"), ("", "auroc"), ("", "average_precision")],
        "AP and mAP: average precision, and its mean over the findings. Macro-F1 is at the thresholds that were set on "
        "validation cases. Rare: the mean",
    ),
}


@dataclass(frozen=True)
class OverSeeds:
    values: list[float]
    difference: Estimate  # from the baseline; unknown for the baseline itself and for time

    @property
    def mean(self) -> float:
        return float(np.mean(self.values))

    @property
    def spread(self) -> float:
        return spread(self.values)


@dataclass(frozen=True)
class GridSummary:
    baseline: Results  # of the first seed
    seeds: int
    rare: list[int]
    columns: BenchColumns
    methods: dict[str, dict[Key, OverSeeds]]
    warnings: list[str]

    @property
    def part(self) -> str:
        """Folds that leave the test split out are for tuning, whatever their runs call the cases that they score."""
        recipe = self.baseline.recipe
        return "tuning" if recipe and recipe.split.keep_test and self.baseline.folds > 1 else self.baseline.part

    @property
    def caption(self) -> str:
        results, recipe = self.baseline, self.baseline.recipe
        assert recipe is not None
        protocol = f", {results.protocol} protocol" if results.protocol else ""
        setup = f"{recipe.backbone}, {counted(recipe.epochs, 'epoch')}, {counted(self.seeds, 'seed')}"
        size = results.size.replace(f" {results.part} ", f" {self.part} ")
        size += f", pooled over {results.folds} folds" if results.folds > 1 else ""
        size += " that leave the test split out" if self.part == "tuning" else ""
        return f"{results.title}{protocol}: {size}. Recipe {recipe.name} ({setup})."

    @property
    def interval_note(self) -> str:
        cases = f"The paired 95% intervals cover the choice of {self.part} {plural(self.baseline.group_noun)}"
        if self.seeds == 1:
            return f"{cases}, but neither the training seed nor the choice of training images."
        return f"{cases} and of training seeds, but not of training images."


def summarise(runs: Mapping[str, Sequence[Run]]) -> GridSummary:
    """`runs` holds each method's runs in the order of their seeds."""
    paired = iter(pair([read_results(run) for own in runs.values() for run in own]))
    results = {name: list(islice(paired, len(own))) for name, own in runs.items()}
    baseline = results[BASELINE][0]
    tested = np.flatnonzero(baseline.class_images)  # the rarest classes may have been only trained on
    *_, rarest = classes_by_band(baseline.training_counts[tested]).values()
    rare = tested[rarest].tolist()
    columns = _columns(baseline)
    figures = {name: [_figures(each, columns, rare) for each in own] for name, own in results.items()}
    cases = {name: [each.by_rule("balanced").cases for each in own] for name, own in results.items()}
    classes = {code: [index] for index, code in enumerate(baseline.codes)}

    methods: dict[str, dict[Key, OverSeeds]] = {name: {} for name in runs}
    for name, by_seed in figures.items():
        distances = [Distance.between(*two) for two in zip(cases[BASELINE], cases[name], strict=True)]
        for key in by_seed[0]:
            _, code, metric = key
            theirs, ours = ([seed[key] for seed in side] for side in (figures[BASELINE], by_seed))
            about = rare if metric.startswith("rare_") else classes.get(code)
            about = list(range(about[0], len(classes))) if about and metric.startswith(CUT) else about
            change = Estimate() if name == BASELINE else difference(metric, theirs, ours, distances, about)
            methods[name][key] = OverSeeds([estimate.value for estimate in ours], change)
        seconds = [each.info.timings.get("training", 0) for each in results[name]]
        methods[name]["", "", "training_seconds"] = OverSeeds(seconds, Estimate())
    return GridSummary(baseline, len(runs[BASELINE]), rare, columns, methods, list(_warnings(results)))


def _warnings(results: dict[str, list[Results]]) -> Iterator[str]:
    """Those about the data once, and those about a model under its method's name."""
    yield from (f"Warning: {each.message}" for each in warnings(results[BASELINE][0]) if each.kind not in _OF_A_MODEL)
    for name, own in results.items():
        for kind, seeds in Counter(kind for each in own for kind, _ in about_the_model(each)).items():
            yield f"Warning: {name} {_OF_A_MODEL[kind]}, with {seeds} of {counted(len(own), 'seed')}."


def _columns(results: Results) -> BenchColumns:
    columns = _COLUMNS[results.headline[0]]
    if not results.info.card.ordinal:
        return columns
    grades = {"MAE": ("predicted", "", MEAN_ERROR), "Within one": ("predicted", "", "within_one_grade")}
    cuts = {f"≥ {code}": ("", code, CUT + "auroc") for code in results.codes[1:] if not results.many_classes}
    return columns._replace(
        compared=columns.compared | {"Kappa": ("predicted", "", "quadratic_kappa")},
        per_class=[*columns.per_class, *(("predicted", CUT + name) for name in ("sensitivity", "specificity"))],
        legend=f"Quadratic kappa, the mean absolute error (MAE) and the percentage within one grade are by the "
        f"{results.rule} rule. ≥: the AUROC for that grade or worse. {columns.legend}",
        grades=grades | cuts,
    )


def _figures(results: Results, columns: BenchColumns, rare: list[int]) -> dict[Key, Estimate]:
    cases = results.cases
    scores = dict.fromkeys(["", "balanced"], results.by_rule("balanced").scores)
    scores["predicted"] = results.scores
    scores["method_predicted"] = results.view.score(replace(cases, calls=cases.own_calls))
    figures: dict[Key, Estimate] = {}
    for key in [*columns.compared.values(), *columns.beside.values(), *columns.grades.values()]:
        own, code, metric = scores[key[0]], *key[1:]
        if code:
            figures[key] = own.classes[results.codes.index(code)][metric]
        elif metric.startswith("rare_"):
            figures[key] = mean_figure([own.classes[i] for i in rare], metric.removeprefix("rare_"), cases.groups)
        else:
            figures[key] = log_loss(results) if metric == LOG_LOSS else own.overall[metric]
    for decision, metric in columns.per_class:
        by_code = zip(results.codes, scores[decision].classes, strict=True)
        figures |= {(decision, code, metric): own[metric] for code, own in by_code if metric in own}
    return figures
