"""The attributes that go with a disease and show in the model's features, and how it does where they mislead."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from medlt.errors import listing
from medlt.metrics.attributes import Link
from medlt.metrics.banding import REST, UNKNOWN, as_numbers
from medlt.metrics.intervals import Estimate, proportion
from medlt.reporting.blocks import Block, Paragraph, Table, marked, note, stacked, strong
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections._first_page import spoken
from medlt.reporting.wording import decimal, of_100, percent
from medlt.run.attributes import REVEALED, Attribute, measure_attributes


class _Measured(NamedTuple):
    name: str
    values: str  # that go with the disease
    link: Link
    is_risk: bool
    revealed: Estimate
    sensitivity_with: Estimate
    sensitivity_without: Estimate
    false_alarms_with: Estimate
    false_alarms_without: Estimate


class Shortcuts(Section):
    name, title, position = "shortcuts", "Possible shortcuts", 52

    def brief(self) -> Iterator[Block]:
        """The first page says this too."""
        if not (risks := [own for own in self._measured if own.is_risk]):
            return
        first = risks[0]
        text = f"{strong(marked('#shortcuts', 'A possible shortcut') + '.')} “{first.name}” ({first.values}) goes with "
        text += f"{self.results.names[first.link.target]}{', and the model can see it' * first.revealed.known}. "
        if first.sensitivity_with.known and first.sensitivity_without.known:
            wrong, right = (spoken(own, is_count=False) for own in (first.sensitivity_without, first.sensitivity_with))
            text += f"The model finds {wrong} where it points the wrong way, against {right} where it points right."
        elif first.sensitivity_with.known:
            text += f"Every such {self.results.part} case has it, so nothing shows whether others would be found."
        more = f" Also a risk: {listing(f'“{own.name}”' for own in risks[1:])}." if risks[1:] else ""
        yield Paragraph(text + more, look="gap")

    def blocks(self) -> Iterator[Block]:
        if not self._measured:
            return
        yield Paragraph(
            f"A model can learn a clinic, a device or a ruler in place of the {self.noun}. An attribute is a risk if "
            f"it goes with a {self.noun} and the model's features reveal it. It may also be a true sign, as age can be."
        )
        if linked := [own for own in self._measured if own.link.is_clear]:
            header = ["Attribute", "Goes with", "Share there, elsewhere", "Revealed (AUROC)", "Sensitivity with"]
            yield Table([*header, "without", "False alarms with", "without"], list(map(self._row, linked)), 2)
            yield note(
                f"The shares are among those with that {self.noun} and among the others, in the training data if the "
                "run has any. “Revealed” is how well the features tell the attribute among cases with the same label: "
                f"0.5 is not at all. A risk has shares 30 points apart, and an AUROC of {REVEALED} or more, or one "
                "that could not be measured. Figures are not pooled by patient."
            )
        if others := [own.name for own in self._measured if not own.link.is_clear]:
            yield Paragraph(f"These go with no {self.noun} more than chance could explain: {listing(others, 40)}.")
        yield note(f"To look for a shortcut that no column names, run {marked('code', 'medlt shortcuts')}.")

    def data(self) -> Mapping[str, Iterable[Row]]:
        """Without counts, which beside the subgroups' could give a hidden one away."""
        rows = (
            {"attribute": own.name, "values": own.values, "code": self.results.codes[own.link.target]}
            | {"share": own.link.share, "other_share": own.link.other_share, "clear": own.link.is_clear}
            | {"risk": own.is_risk}
            | {"metric": metric, "value": estimate.value, "low": estimate.low, "high": estimate.high}
            for own in self._measured
            for metric, estimate in own._asdict().items()
            if isinstance(estimate, Estimate)
        )
        return {"shortcuts": rows}

    @cached_property
    def _measured(self) -> list[_Measured]:
        """The widest gap first. A run that stored no measures has its links measured here, without features."""
        results = self.results
        stored = results.run.read_attributes()
        attributes = measure_attributes(results.split, results.info.task) if stored is None else stored
        shown = [
            own for own in attributes if own.name in self.analysis.metadata_columns or own.name not in results.split
        ]
        return [self._measure(own) for own in sorted(shown, key=lambda own: -own.link.gap)]

    def _measure(self, attribute: Attribute) -> _Measured:
        cases, link = (self.results.unpooled or self.results).cases, attribute.link
        pointing, truth = pd.Index(cases.ids).isin(attribute.pointing), cases.truths[:, link.target]
        called = (
            proportion(cases.calls[:, link.target], cases.groups, (truth == value) & side)
            for value in (1, 0)
            for side in (pointing, ~pointing)
        )
        name, revealed = self.results.info.card.plain_name(attribute.name), Estimate(*attribute.revealed or ())
        return _Measured(name, self._values(attribute), link, attribute.is_risk, revealed, *called)

    def _values(self, attribute: Attribute) -> str:
        """Words that the table of participants withholds stay unnamed."""
        levels, card = attribute.link.levels, self.results.info.card
        for own in self.analysis.characteristics:
            if own.column == attribute.name and as_numbers(own.rows["value"]) is None:
                levels = [level if level in {*own.rows["level"], UNKNOWN} else REST for level in levels]
        return listing((card.plain_value(attribute.name, level) for level in dict.fromkeys(levels)), 4)

    def _row(self, own: _Measured) -> list[str]:
        name = stacked(own.name, own.values) + (f" {marked('tag', 'Risk')}" if own.is_risk else "")
        shares = f"{of_100(own.link.share)}%, {of_100(own.link.other_share)}%"
        figures = [decimal(own.revealed), *map(percent, own[5:])]
        return [name, self.results.names[own.link.target], shares, *(stacked(*each) for each in figures)]
