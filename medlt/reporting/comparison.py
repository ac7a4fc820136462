"""Paired runs against the first of them, as rows of figures and as blocks for the terminal."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from medlt.metrics.cases import Cases
from medlt.metrics.intervals import Estimate, paired_difference
from medlt.metrics.one_label import score
from medlt.metrics.overall import Scores
from medlt.reporting.blocks import Block, Heading, Paragraph, Table
from medlt.reporting.cautions import warnings
from medlt.reporting.results import Results
from medlt.reporting.tail import stretches
from medlt.reporting.wording import HEADLINE_FIGURES, LABELS, MAIN_FIGURES, figure, inline, signed, verdict

_DECISIONS = {
    "predicted": ("By the decision rule (predicted)", ("sensitivity", "ppv", "auroc")),
    "method_predicted": ("By each method's own decision (method_predicted)", ("sensitivity",)),
}
_UNAFFECTED_BY_DECISION = ("auroc", "macro_auroc")


def score_decisions(runs: list[Results]) -> dict[str, list[Scores]]:
    codes, grades = runs[0].codes, runs[0].info.card.grades
    return {name: [score(_decided_by(name, run, codes), grades=grades) for run in runs] for name in _DECISIONS}


def _decided_by(decision: str, results: Results, codes: list[str]) -> Cases:
    """The cases in the order of their ids, and with their classes in the order of `codes`."""
    cases, order = results.cases, pd.Index(results.codes).get_indexer(codes)
    calls = cases.calls if decision == "predicted" else cases.own_calls
    cases = replace(
        cases, truths=cases.truths[:, order], calls=calls[:, order], probabilities=cases.probabilities[:, order]
    )
    return cases[np.argsort(cases.ids)]


def _overall(scores: Scores) -> list[str]:
    return [name for name in HEADLINE_FIGURES if name in scores.overall]


def comparison_rows(runs: list[Results], scores: dict[str, list[Scores]]) -> Iterator[dict[str, object]]:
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
                        "model": results.method,
                    }


def comparison_blocks(runs: list[Results], scores: dict[str, list[Scores]]) -> Iterator[Block]:
    first = runs[0]
    yield Heading(f"{first.title}: {first.size}. Figures per {first.unit_noun}.")
    for number, results in enumerate(runs, 1):
        rule = f", {results.recipe.decision_rule} rule" if results.recipe else ""
        yield Paragraph(f"#{number}  {results.run.path} ({results.method}{rule})")
    said = [[warning.message for warning in warnings(results)] for results in runs]
    for message in dict.fromkeys(message for own in said for message in own):
        which = [f"#{number}" for number, own in enumerate(said, 1) if message in own]
        about = f" on {', '.join(which)}" if len(which) < len(runs) else ""
        yield Paragraph(f"Warning{about}: {message}", look="warning")

    for decision, (heading, metrics) in _DECISIONS.items():
        yield Heading(heading)
        by_run = scores[decision]
        overall = [
            name for name in _overall(by_run[0]) if decision == "predicted" or name not in _UNAFFECTED_BY_DECISION
        ]
        if first.too_many_to_list:
            yield from _by_stretch(first, by_run)
        for metric in () if first.too_many_to_list else metrics:
            lines = [(name, metric, [s.classes[i][metric] for s in by_run]) for i, name in enumerate(first.names)]
            yield _differences(LABELS[metric], lines)
        yield _differences("Overall", [(LABELS[name], name, [s.overall[name] for s in by_run]) for name in overall])
    yield Paragraph(
        "\nDifferences are from #1, in points for percentages, with paired 95% intervals. 'No clear difference' does "
        "not show that two runs are equal. The intervals reflect the cases, not the training seed, and among many "
        "rows some can differ by chance."
    )


def _by_stretch(first: Results, by_run: list[Scores]) -> Iterator[Block]:
    groups = first.cases[np.argsort(first.cases.ids)].groups
    lines = [(own.title, "sensitivity", [own.sensitivity(s, groups) for s in by_run]) for own in stretches(first)]
    yield _differences("Mean sensitivity", lines)
    missed = (sum(figures["sensitivity"].value == 0 for figures in scores.classes) for scores in by_run)
    counts = ", ".join(f"{count:,} by #{number}" for number, count in enumerate(missed, 1))
    yield Paragraph(f"Diseases never found: {counts}. --out writes the figures of every disease.")


def _differences(title: str, lines: list[tuple[str, str, list[Estimate]]]) -> Table:
    """Two runs stand side by side; of more, each later one gets a row beside the first."""
    several = len(lines[0][2]) > 2
    rows = []
    for name, metric, (first, *others) in lines:
        for number, other in enumerate(others, 2):
            change = paired_difference(first, other)
            lead = [name, figure(metric, first)[0]] if number == 2 else ["", ""]
            value = (f"#{number}: " if several else "") + figure(metric, other)[0]
            rows.append([*lead, value, inline(signed(metric, change)), verdict(change)])
    return Table([title, "#1", "Other" if several else "#2", "Difference", ""], rows)
