"""The model against a human reader, on the cases that both answered."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from medlt.metrics.cases import any_of
from medlt.metrics.detection import detection
from medlt.metrics.intervals import Estimate, paired_difference
from medlt.metrics.overall import Figures, mean_figure
from medlt.reporting.analysis import Analysis, Condition
from medlt.reporting.blocks import Block, Paragraph, Table, note, stacked, strong
from medlt.reporting.charts import Forest, ForestRow
from medlt.reporting.results import FEW_GROUPS
from medlt.reporting.sections import Row, Section, figure_row
from medlt.reporting.wording import LABELS, counted, level, percent, signed

_FIGURES = ("sensitivity", "specificity")


@dataclass(frozen=True)
class Match:
    title: str
    key: Row
    reader: Figures
    model: Figures

    def difference(self, name: str) -> Estimate:
        return paired_difference(self.reader[name], self.model[name])


def matches(analysis: Analysis) -> list[Match]:
    """Each question, the mean over the classes, and then each class."""
    cases, answers = analysis.results.cases, analysis.results.cases.reader
    if answers is None or np.isnan(answers).all():
        return []

    def match(condition: Condition, decision: str = "predicted") -> Match:
        read = any_of(answers, condition.positive)
        truth = np.where(np.isnan(read), np.nan, condition.truth)
        sides = (
            vars(detection(truth, calls, cases.groups)) for calls in (read == 1, condition.settings[decision].calls)
        )
        return Match(condition.title, condition.key | {"decision": decision}, *sides)

    found = []
    for question in analysis.questions:
        found.append(match(question))
        if question.at_target:
            title = f"{question.title} Model set for {level(analysis.sensitivity)}"
            found.append(replace(match(question, "target_sensitivity"), title=title))
    classes = [match(disease) for disease in analysis.diseases]
    sides = [own.reader for own in classes], [own.model for own in classes]
    means = ({name: mean_figure(side, name, cases.groups) for name in _FIGURES} for side in sides)
    key = {"kind": "overall", "code": "overall", "decision": "predicted"}
    return [*found, Match(f"Mean over the {analysis.results.noun}s", key, *means), *classes]


class Reader(Section):
    name, title, position = "reader", "Model against reader", 16

    @cached_property
    def _matches(self) -> list[Match]:
        return matches(self.analysis)

    @property
    def _shown(self) -> list[Match]:
        return [own for own in self._matches if own.key["kind"] != "disease" or not self.results.too_many_to_list]

    def brief(self) -> Iterator[Block]:
        if self._matches:
            yield self._table(own for own in self._matches if own.key["kind"] != "disease")

    def blocks(self) -> Iterator[Block]:
        if self.results.cases.reader is not None:
            yield Paragraph(self._introduction())
        if not self._matches:
            return
        yield self._table(self._shown)
        yield note(
            "Differences are the model's figure less the reader's, in points, with paired 95% intervals; those in bold "
            "exclude zero. One that includes zero does not show that the two are equal. The intervals reflect the "
            "cases, not how much readers differ, and a reader who helped to make the labels is favoured. * Fewer than "
            f"{FEW_GROUPS} {self.groups}: too few to judge."
        )

    def figures(self) -> Iterator[Forest]:
        rows = [
            ForestRow(own.title, label, [figures[name] for name in _FIGURES])
            for own in self._shown
            for label, figures in (("Reader", own.reader), ("Model", own.model))
        ]
        if rows:
            caption = f"{self._introduction()} Lines are 95% intervals."
            yield Forest(
                self.title, [LABELS[name] for name in _FIGURES], rows, FEW_GROUPS, name="reader", caption=caption
            )

    def data(self) -> Mapping[str, Iterable[Row]]:
        rows = []
        for own, name in product(self._matches, _FIGURES):
            sides = {"reader": own.reader[name], "model": own.model[name], "difference": own.difference(name)}
            rows += [own.key | {"of": side} | figure_row(name, estimate) for side, estimate in sides.items()]
        return {"reader": rows}

    def _table(self, shown: Iterable[Match]) -> Table:
        rows = []
        for own in shown:
            found = own.reader["sensitivity"]
            title = f"{own.title} *" if found.groups < FEW_GROUPS else own.title
            rows.append([stacked(title, "" if own.key["kind"] == "overall" else f"{found.n:,} with it")])
            for name in _FIGURES:
                change = own.difference(name)
                value, interval = signed(name, change)
                gap = stacked(strong(value) if change.low > 0 or change.high < 0 else value, interval)
                rows.append(
                    [LABELS[name], stacked(*percent(own.reader[name])), stacked(*percent(own.model[name])), gap]
                )
        return Table(["Against the reader", "Reader", "Model", "Difference"], rows, look="narrow light")

    def _introduction(self) -> str:
        cases = self.results.cases
        read = 0 if cases.reader is None else int((~np.isnan(cases.reader).all(axis=1)).sum())
        text = f"A human reader answered for {read:,} of the {counted(len(cases), self.results.unit_noun)} scored."
        return f"{text} Reader and model are both measured on those alone." if read else text
