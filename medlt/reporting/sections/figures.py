"""The main table, the overall figures and the confusion matrix."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from medlt.metrics.intervals import Estimate
from medlt.metrics.one_label import confusion_matrix
from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Block, Heading, Paragraph, Table, note, stacked, strong
from medlt.reporting.cautions import caveats
from medlt.reporting.results import FEW_GROUPS, Results
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections._diseases import ROWS_ON_FIRST_PAGE, disease_table
from medlt.reporting.tail import never_found, stretch_table
from medlt.reporting.wording import HEADLINE_FIGURES, LABELS, MAIN_FIGURES, NOT_COMPUTABLE, figure, of_100, plural

_GLOSSARY = (
    f"{strong('Sensitivity:')} of those with the disease, the share found. {strong('Specificity:')} of those without "
    f"it, the share not given its name. {strong('PPV')} and {strong('NPV:')} how often a yes, and a no, is right in "
    f"this mix of cases. {strong('F1')} joins sensitivity and PPV. {strong('AUROC:')} the chance that a case scores "
    "higher than a non-case; 0.5 is guessing."
)
_MEANINGS = {
    "balanced_accuracy": "The mean sensitivity: a rare disease counts as much as a common one.",
    "accuracy": "The share of right answers. Common diseases dominate it.",
    "macro_f1": "The mean F1 of the diseases.",
    "macro_auroc": "The mean AUROC of the diseases.",
    "mcc": "Agreement with the labels: 0 is chance, 1 is perfect.",
    "quadratic_kappa": "Agreement on the grade, in which far misses cost most.",
    "brier": "Squared error of the probabilities: 0 is perfect, {worst} the worst.",
    "calibration_error": "The mean gap between stated confidence and being right.",
}


class FiguresPerDisease(Section):
    name, title, position = "figures", "Figures per disease", 10

    def brief(self) -> Iterator[Block]:
        if self.results.too_many_to_list:
            yield stretch_table(self.results)
            yield Paragraph(f"{never_found(self.results)} The report's files have a row for every disease.")
        else:
            yield main_table(self.results)
            yield from map(Paragraph, footnotes(self.results))
        yield headline_table(self.results)

    def blocks(self) -> Iterator[Block]:
        results = self.results
        yield Paragraph(f"Each disease against all the others, per {results.unit_noun}, with the 95% interval beneath.")
        yield from map(Paragraph, caveats(results))
        if len(results.codes) > ROWS_ON_FIRST_PAGE:
            yield disease_table(self.analysis, range(len(results.codes)))
        yield main_table(results)
        yield note(" ".join([*footnotes(results), _GLOSSARY]))
        yield Heading("Overall")
        rows = [
            [LABELS[name], stacked(*figure(name, own)), _MEANINGS[name].format(worst=2 if results.codes[2:] else 1)]
            for name, own in results.scores.overall.items()
        ]
        yield Table(["Figure", "Value", "Meaning"], rows, text_columns=3, look="tiles")
        yield Heading("What each disease was called")
        yield from self._confusion(confusion_matrix(results.cases))

    def _confusion(self, confusion: np.ndarray) -> Iterator[Block]:
        results, units, rows = self.results, plural(self.results.unit_noun), []
        if results.many_classes:
            yield Paragraph(f"The confusion matrix, as a list: the number of {units} given each answer.")
            for true, counts in enumerate(confusion):
                others = (i for i in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)] if i != true)
                wrong = ", ".join(f"{results.names[i]} ({counts[i]:,})" for i in others)
                rows.append([results.names[true], f"{counts[true]:,}", wrong])
            yield Table(["True disease", "Right", "Wrong"], rows, text_columns=3)
            return
        yield Paragraph(
            f"The confusion matrix. Each row is a true disease and each column the model's answer, in {units} and as a "
            "share of the row. Right answers are framed."
        )
        for name, counts in zip(_titles(results), confusion, strict=True):
            rows.append([name, *(stacked(f"{n:,}", f"{of_100(n / counts.sum())}%") if n else "0" for n in counts)])
        shares = confusion / confusion.sum(axis=1, keepdims=True).clip(1)
        yield Table(["True disease", *(f"called {c}" for c in results.codes)], rows, look="confusion", drawn=shares)

    def data(self) -> Mapping[str, Iterable[Row]]:
        cases, codes, confusion = self.results.cases, self.results.codes, confusion_matrix(self.results.cases)
        conditions = (
            each.key
            | {"name": each.name, "images": cases.images[cases.truth(each.positive) == 1].sum()}
            | {"groups": each.as_is.detection.sensitivity.groups, "too_few": each.too_few}
            for each in self.analysis.conditions
        )
        cells = (
            {"label": codes[i], "predicted": codes[j], "cases": confusion[i, j]} for i, j in np.argwhere(confusion)
        )
        return {"metrics": metric_rows(self.analysis), "conditions": conditions, "confusion": cells}


def main_table(results: Results) -> Table:
    """A row per disease. An asterisk marks too few cases."""
    kept, rows = 2 if results.info.has_groups else 1, []
    for title, images, figures in zip(_titles(results), results.class_images, results.scores.classes, strict=True):
        groups, cells = figures["sensitivity"].groups, (stacked(*figure(name, figures[name])) for name in MAIN_FIGURES)
        rows.append([f"{title} *" if groups < FEW_GROUPS else title, *[f"{images:,}", f"{groups:,}"][:kept], *cells])
    counts = ["Images", plural(results.group_noun).capitalize()][:kept]
    return Table(["Disease", *counts, *(LABELS[name] for name in MAIN_FIGURES)], rows, look="main", drawn=results.codes)


def headline_table(results: Results) -> Table:
    found = {name: own for name, own in results.scores.overall.items() if name in HEADLINE_FIGURES}
    return Table(["Overall", ""], [[LABELS[name], stacked(*figure(name, own))] for name, own in found.items()])


def footnotes(results: Results) -> Iterator[str]:
    """Those that the main table needs."""
    if any(figures["sensitivity"].groups < FEW_GROUPS for figures in results.scores.classes):
        yield f"* Fewer than {FEW_GROUPS} {plural(results.group_noun)}: too few to judge."
    if not all(figures[name].known for figures in results.scores.classes for name in MAIN_FIGURES):
        yield f"{NOT_COMPUTABLE}: cannot be computed from these cases, and left out of the overall means."


def metric_rows(analysis: Analysis) -> Iterator[Row]:
    """Those of metrics.csv. No metric of a class shares its name with an overall one."""
    results, overall = analysis.results, dict(analysis.results.scores.overall)
    for band in analysis.bands:
        overall |= {f"{name}_{band.name.lower()}_{band.of}": getattr(band, name) for name in ("accuracy", "precision")}
    marks = {
        "synthetic_data": results.info.card.synthetic,
        "validation_figures": not results.tested,
        "per_group_figures": results.unit == "group",
    }
    overall |= {name: Estimate(1, 1, 1, len(results.cases)) for name, applies in marks.items() if applies}
    classes = zip(analysis.diseases, results.scores.classes, strict=True)
    for code, figures in [*((d.code, own | d.at_prevalence(d.as_is)) for d, own in classes), ("overall", overall)]:
        for metric, own in figures.items():
            yield {"class": code, "metric": metric, "value": own.value, "low": own.low, "high": own.high, "n": own.n}


def _titles(results: Results) -> list[str]:
    return [
        stacked(name, "" if name == code else code) for code, name in zip(results.codes, results.names, strict=True)
    ]
