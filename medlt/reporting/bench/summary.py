"""The figures of `medlt bench`: each method over its seeds, against the baseline."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from medlt.metrics.intervals import Estimate, proportion
from medlt.metrics.long_tail import classes_by_band
from medlt.metrics.overall import balanced_accuracy
from medlt.metrics.seeds import difference_over_seeds, spread
from medlt.reporting.cautions import about_the_model, warnings
from medlt.reporting.pairing import pair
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
    methods: dict[str, dict[Key, OverSeeds]]
    warnings: list[str]

    @property
    def caption(self) -> str:
        results, recipe = self.baseline, self.baseline.recipe
        assert recipe is not None
        protocol = f", {results.protocol} protocol" if results.protocol else ""
        setup = f"{recipe.backbone}, {counted(recipe.epochs, 'epoch')}, {counted(self.seeds, 'seed')}"
        return f"{results.title}{protocol}: {results.size}. Recipe {recipe.name} ({setup})."

    @property
    def interval_note(self) -> str:
        cases = f"The paired 95% intervals cover the choice of {self.baseline.part} {plural(self.baseline.group_noun)}"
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
    figures = {name: [_figures(each, rare) for each in own] for name, own in results.items()}

    methods: dict[str, dict[Key, OverSeeds]] = {name: {} for name in runs}
    for name, by_seed in figures.items():
        for key in by_seed[0]:
            theirs, ours = ([seed[key] for seed in side] for side in (figures[BASELINE], by_seed))
            difference = Estimate() if name == BASELINE else difference_over_seeds(theirs, ours)
            methods[name][key] = OverSeeds([estimate.value for estimate in ours], difference)
        seconds = [each.info.timings.get("training", 0) for each in results[name]]
        methods[name]["", "", "training_seconds"] = OverSeeds(seconds, Estimate())
    return GridSummary(baseline, len(runs[BASELINE]), rare, methods, list(_warnings(results)))


def _warnings(results: dict[str, list[Results]]) -> Iterator[str]:
    """Those about the data once, and those about a model under its method's name."""
    yield from (f"Warning: {each.message}" for each in warnings(results[BASELINE][0]) if each.kind not in _OF_A_MODEL)
    for name, own in results.items():
        for kind, seeds in Counter(kind for each in own for kind, _ in about_the_model(each)).items():
            yield f"Warning: {name} {_OF_A_MODEL[kind]}, with {seeds} of {counted(len(own), 'seed')}."


def _figures(results: Results, rare: list[int]) -> dict[Key, Estimate]:
    cases, codes = results.cases, results.codes
    decisions = {"method_predicted": cases.own_calls, "balanced": results.decide(cases, "balanced")}
    figures: dict[Key, Estimate] = {}
    for decision, calls in decisions.items():
        found = [proportion(own, cases.groups, truth == 1) for own, truth in zip(calls.T, cases.truths.T, strict=True)]
        figures[decision, "", "balanced_accuracy"] = balanced_accuracy(found, cases.groups)
        figures[decision, "", "rare_sensitivity"] = balanced_accuracy([found[index] for index in rare], cases.groups)
        figures |= {(decision, code, "sensitivity"): own for code, own in zip(codes, found, strict=True)}
    figures["", "", "macro_auroc"] = results.scores.overall["macro_auroc"]
    return figures | {
        ("", code, "auroc"): own["auroc"] for code, own in zip(codes, results.scores.classes, strict=True)
    }
