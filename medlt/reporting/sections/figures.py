"""The main table and the overall figures."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Block, Heading, Paragraph, Table, note, stacked, strong
from medlt.reporting.cautions import caveats
from medlt.reporting.charts import Forest
from medlt.reporting.results import FEW_GROUPS, Results
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections._forest import forest
from medlt.reporting.tail import never_found, stretch_table
from medlt.reporting.wording import LABELS, NOT_COMPUTABLE, counted, figure, plural, span

_GLOSSARY = {
    "sensitivity": "of those with it, the share found.",
    "specificity": "of those without it, the share not given its name.",
    "ppv": "how often a yes is right, in this mix of cases.",
    "npv": "the same for a no.",
    "f1": "sensitivity and PPV in one figure.",
    "auroc": "the chance that a case scores higher than a non-case; 0.5 is guessing.",
    "average_precision": "the mean PPV over all thresholds. By chance, it is the share of cases that have the finding.",
}
_MEANINGS = {
    "balanced_accuracy": "The mean sensitivity: a rare disease counts as much as a common one.",
    "accuracy": "The share of right answers. Common diseases dominate it.",
    "macro_f1": "The mean F1 of the {noun}s.",
    "macro_auroc": "The mean AUROC of the {noun}s.",
    "mean_average_precision": "Guessing would give {chance}.",
    "mean_sensitivity": "At each finding's own threshold.",
    "mean_specificity": "At the same thresholds.",
    "mcc": "Agreement with the labels: 0 is chance, 1 is perfect.",
    "quadratic_kappa": "Agreement on the grade, in which far misses cost most.",
    "mean_absolute_error": "How many grades an answer is off, on average.",
    "within_one_grade": "The share of answers that are right or one grade off.",
    "brier": "Squared error of the probabilities: 0 is perfect, {worst} the worst.",
    "calibration_error": "Of the likeliest disease, which need not be the answer.",
}


class FiguresPerDisease(Section):
    name, title, position = "figures", "Figures per {noun}", 10
    paper_title = "Diagnostic accuracy"

    def brief(self) -> Iterator[Block]:
        results = self.results
        if not results.too_many_to_list:
            yield from (main_table(results), *map(Paragraph, footnotes(results)))
        if results.too_many_to_list or results.view.always_shows_stretches:
            yield stretch_table(results)
        if results.too_many_to_list:
            yield Paragraph(f"{never_found(results)} The report's files have a row for every {self.noun}.")
        yield headline_table(results)

    def blocks(self) -> Iterator[Block]:
        results = self.results
        yield Paragraph(f"Each {self.noun} against all other {self.units}, with 95% intervals.")
        yield from map(Paragraph, caveats(results))
        yield main_table(results)
        glossary = (f"{strong(f'{LABELS[name]}:')} {_GLOSSARY[name]}" for name in results.view.class_figures)
        yield note(" ".join([*footnotes(results), *glossary]))
        yield Heading("Overall")
        words = {"worst": 2 if results.codes[2:] else 1, "noun": self.noun, "chance": results.chance_level()}
        rows = [
            [LABELS[name], stacked(*figure(name, own)), _MEANINGS[name].format(**words)]
            for name, own in results.scores.overall.items()
        ]
        yield Table(["Figure", "Value", "Meaning"], rows, text_columns=3, caption="Overall performance", look="tiles")
        if results.view.always_shows_stretches and not results.too_many_to_list:  # with more, it is on the first page
            yield from (Heading("Head, medium and tail"), stretch_table(results))

    def figures(self) -> Iterator[Forest]:
        analysis = self.analysis
        shown = analysis.featured[:30] if self.results.too_many_to_list else analysis.conditions
        rows = (
            ("Questions" if own.is_question else plural(self.noun).capitalize(), own.name, own.figures) for own in shown
        )
        yield forest(
            rows, self.title, "sensitivity", f"The predicted labels of {self.results.size}.{self.not_drawn(shown)}"
        )

    def data(self) -> Mapping[str, Iterable[Row]]:
        results, thresholds = self.results, self.results.thresholds
        conditions = (
            each.key
            | {"name": each.name, "images": results.cases.images[each.truth == 1].sum(), "share": each.share}
            | {"groups": each.as_is.detection.sensitivity.groups, "too_few": each.too_few}
            for each in self.analysis.conditions
        )
        called_from = (
            {"code": code, "fold": fold or None, "threshold": threshold}
            for fold, own in zip(np.unique(results.cases.folds), () if thresholds is None else thresholds, strict=False)
            for code, threshold in zip(results.codes, own, strict=True)
        )
        return {"metrics": metric_rows(self.analysis), "conditions": conditions, "called_from": called_from}


def main_table(results: Results) -> Table:
    """A row per disease. An asterisk marks too few cases."""
    classes, everyone = results.scores.classes, range(len(results.codes))
    groups = [figures["sensitivity"].groups for figures in classes]
    names = [f"{name} *" if n < FEW_GROUPS else name for name, n in zip(titles(results), groups, strict=True)]
    sizes = [f"{images:,}" for images in results.class_images]
    columns = [(results.noun.capitalize(), names), (f"{results.row_noun.title()}s", sizes)]
    if results.info.has_groups:
        columns.append((plural(results.group_noun).capitalize(), [f"{count:,}" for count in groups]))
    if results.thresholds is not None:
        columns.append(("Threshold", [span(own) for own in results.thresholds.T]))
    columns += [
        (LABELS[name], [stacked(*figure(name, own[name])) for own in classes]) for name in results.view.class_figures
    ]
    if "average_precision" in results.view.class_figures:
        columns.append(("By chance", [results.chance_level([index]) for index in everyone]))
    header, cells = zip(*columns, strict=True)
    caption = f"Performance for each {results.noun}, with 95% intervals"
    return Table(header, list(zip(*cells, strict=True)), caption=caption, look="main", drawn=results.codes)


def headline_table(results: Results) -> Table:
    overall = results.scores.overall
    rows = {name: [LABELS[name], stacked(*figure(name, overall[name]))] for name in results.headline}
    if mean := rows.get("mean_average_precision"):
        mean[0] += f" (by chance {results.chance_level()})"
    return Table(["Overall", ""], list(rows.values()))


def footnotes(results: Results) -> Iterator[str]:
    """The main table's footnotes."""
    if any(figures["sensitivity"].groups < FEW_GROUPS for figures in results.scores.classes):
        yield f"* Fewer than {FEW_GROUPS} {plural(results.group_noun)}: too few to judge."
    if not all(figures[name].known for figures in results.scores.classes for name in results.view.class_figures):
        yield f"{NOT_COMPUTABLE}: cannot be computed from these cases, and left out of the overall means."
    if results.thresholds is not None:
        yield f"The model calls {results.rule_in_words}."
    if unknown := int(np.isnan(results.cases.truths).any(axis=1).sum()):
        yield f"For {counted(unknown, results.unit_noun)} some finding is unknown; its figures leave them out."


def metric_rows(analysis: Analysis) -> Iterator[Row]:
    """The rows of metrics.csv. No metric of a class shares its name with an overall one."""
    results, overall = analysis.results, dict(analysis.results.scores.overall)
    for band in analysis.bands:
        overall |= {f"{name}_{band.name.lower()}_{band.of}": getattr(band, name) for name in ("accuracy", "precision")}
    if source := results.with_source_labels:
        overall |= {f"{name}_source_labels": source.scores.overall[name] for name in results.headline}
    about = {"split": results.part, "unit": results.unit, "synthetic": results.info.card.synthetic}
    classes = zip(analysis.diseases, results.scores.classes, strict=True)
    for code, figures in [*((d.code, own | d.at_prevalence(d.as_is)) for d, own in classes), ("overall", overall)]:
        for metric, own in figures.items():
            numbers = {"value": own.value, "low": own.low, "high": own.high, "n": own.n}
            yield {"class": code, "metric": metric} | numbers | about


def titles(results: Results) -> list[str]:
    return [
        stacked(name, "" if name == code else code) for code, name in zip(results.codes, results.names, strict=True)
    ]
