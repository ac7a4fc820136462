"""`medlt.compare`: runs side by side on the same cases, with paired intervals on their differences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from medlt import console
from medlt.errors import MedltError
from medlt.files import write_csv
from medlt.metrics.cases import Cases
from medlt.metrics.intervals import Estimate, paired_difference
from medlt.metrics.overall import Scores, score
from medlt.reporting.formats.terminal import paragraph, show_table
from medlt.reporting.pairing import pair
from medlt.reporting.results import Results, read_results
from medlt.reporting.wording import (
    HEADLINE_FIGURES,
    LABELS,
    MAIN_FIGURES,
    figure,
    inline,
    signed,
    verdict,
)
from medlt.run.folder import Run

_DECISIONS = {
    "predicted": ("By the decision rule (predicted)", ("sensitivity", "ppv", "auroc")),
    "method_predicted": ("By each method's own decision (method_predicted)", ("sensitivity",)),
}
_UNAFFECTED_BY_DECISION = ("auroc", "macro_auroc")


@dataclass(frozen=True)
class Comparison:
    """`table` has a row per run, decision, class and metric. Differences are from the first run."""

    table: pd.DataFrame


def compare(*runs: str | Path, unit: str = "image", out: str | Path | None = None) -> Comparison:
    """Print each run against the first, per disease. The runs must have scored the same cases.

    `unit="group"` pools each lesion's or patient's images. `out` names a new CSV file for all the figures.
    """
    if len(runs) < 2:
        raise MedltError(f"Expected two runs or more to compare, found {len(runs)}.")
    if out is not None and (Path(out).exists() or Path(out).suffix.lower() != ".csv"):
        raise MedltError(f"--out {out}: expected a new file ending in .csv.")
    paired = [results.per(unit) for results in pair([read_results(Run.open(run)) for run in runs])]
    codes = paired[0].codes
    grades = paired[0].info.card.grades
    scores = {name: [score(_decided_by(name, run, codes), grades=grades) for run in paired] for name in _DECISIONS}
    _show(paired, scores)
    table = pd.DataFrame(_rows(paired, scores))
    if out is not None:
        write_csv(Path(out), table)
        console.say(f"Wrote {out}")
    return Comparison(table)


def _decided_by(decision: str, results: Results, codes: list[str]) -> Cases:
    """The cases in the order of their ids, and with their classes in the order of `codes`."""
    cases, position = results.cases, pd.Index(codes).get_indexer(results.codes)
    cases = replace(
        cases,
        labels=position[cases.labels],
        predicted=position[getattr(cases, decision)],
        probabilities=cases.probabilities[:, np.argsort(position)],
    )
    return cases[np.argsort(cases.ids)]


def _overall(scores: Scores) -> list[str]:
    return [name for name in HEADLINE_FIGURES if name in scores.overall]


def _rows(runs: list[Results], scores: dict[str, list[Scores]]) -> Iterator[dict[str, object]]:
    codes = runs[0].codes
    for decision, by_run in scores.items():
        figures = [[*own.classes, own.overall] for own in by_run]
        for number, results in enumerate(runs):
            for index, code in enumerate([*codes, "overall"]):
                for metric in MAIN_FIGURES if index < len(codes) else _overall(by_run[0]):
                    own = figures[number][index][metric]
                    change = paired_difference(figures[0][index][metric], own) if number else Estimate()
                    yield {
                        **{"run": str(results.run.path), "decision": decision, "class": code, "metric": metric},
                        **{"value": own.value, "low": own.low, "high": own.high, "n": own.n},
                        **{"difference": change.value, "difference_low": change.low, "difference_high": change.high},
                        **{"verdict": verdict(change) if number else "", "split": results.part},
                        "synthetic": results.info.card.synthetic,
                    }


def _show(runs: list[Results], scores: dict[str, list[Scores]]) -> None:
    first = runs[0]
    paragraph(f"{first.title}: {first.size}. Figures per {first.unit_noun}.", style="bold")
    for number, results in enumerate(runs, 1):
        rule = f", {results.recipe.decision_rule} rule" if results.recipe else ""
        paragraph(f"#{number}  {results.run.path} ({results.method}{rule})")
    for message in dict.fromkeys(warning.message for results in runs for warning in results.warnings):
        paragraph(f"Warning: {message}", style="yellow")

    for decision, (heading, metrics) in _DECISIONS.items():
        console.say()
        paragraph(heading, style="bold")
        by_run = scores[decision]
        overall = [
            name for name in _overall(by_run[0]) if decision == "predicted" or name not in _UNAFFECTED_BY_DECISION
        ]
        for metric in metrics:
            lines = [(name, metric, [s.classes[i][metric] for s in by_run]) for i, name in enumerate(first.names)]
            _show_block(LABELS[metric], lines)
        _show_block("Overall", [(LABELS[name], name, [s.overall[name] for s in by_run]) for name in overall])
    console.say()
    paragraph(
        "Differences are from #1, in points for percentages, with paired 95% intervals. 'No clear difference' does "
        "not show that two runs are equal. The intervals reflect the cases, not the training seed, and among many "
        "rows some can differ by chance."
    )


def _show_block(title: str, lines: list[tuple[str, str, list[Estimate]]]) -> None:
    """Two runs stand side by side; of more, each later one gets a row beside the first."""
    several = len(lines[0][2]) > 2
    rows = []
    for name, metric, (first, *others) in lines:
        for number, other in enumerate(others, 2):
            change = paired_difference(first, other)
            lead = [name, figure(metric, first)[0]] if number == 2 else ["", ""]
            value = f"#{number}: " * several + figure(metric, other)[0]
            rows.append([*lead, value, inline(signed(metric, change)), verdict(change)])
    show_table([title, "#1", "Other" if several else "#2", "Difference", ""], rows)
