"""Who was studied: a paper's Table 1, and the flow of images from the label table to each part of the split."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from medlt.metrics.banding import REST, UNKNOWN, as_numbers
from medlt.metrics.identifying import LEAST_GROUPS
from medlt.reporting.blocks import Block, Heading, Paragraph, Table, note
from medlt.reporting.characteristics import Characteristic
from medlt.reporting.charts import Flow, Stage
from medlt.reporting.sections import Section
from medlt.reporting.wording import PARTS, counted, of_100

HIDDEN, FEW = "hidden", "few"
_FEWEST_FOR_QUARTILES = 20  # groups. Of fewer, a quartile comes close to being one person's value
_MANY_NUMBERS = 8


class Participants(Section):
    name, title, position = "participants", "Patients and images", 85

    @cached_property
    def _class_images(self) -> list[np.ndarray]:
        return [
            (self.results.info.task.truths(rows["label"]) == 1).sum(axis=0) for rows in self.analysis.parts.values()
        ]

    @property
    def titles(self) -> list[str]:
        """Of the parts. What stands as a calibration's validation part is the data that refitted it."""
        refits = self.results.info.kind == "calibration"
        return ["Recalibration" if refits and part == PARTS["val"] else part for part in self.analysis.parts]

    @cached_property
    def rows(self) -> list[list[str]]:
        parts = self.analysis.parts.values()
        rows = [[f"{self.results.row_noun.title()}s", *(f"{len(own):,}" for own in parts)]]
        if self.results.info.has_groups:
            rows.append([self.groups.capitalize(), *(f"{own['group'].nunique():,}" for own in parts)])
        return rows + [row for own in self.analysis.characteristics for row in self._rows(own)]

    @property
    def label_rows(self) -> list[list[str]]:
        return [
            [name, *(_count(count, len(own)) for count, own in zip(counts, self.analysis.parts.values(), strict=True))]
            for name, *counts in zip(self.results.names, *self._class_images, strict=True)
        ]

    def notes(self) -> Iterator[Paragraph]:
        cells = {cell for row in self.rows for cell in row[1:]}
        if HIDDEN in cells:
            yield note(
                f"So that nobody can be recognised, a value that fewer than {LEAST_GROUPS} {self.groups} of a part "
                "share has its count hidden, with enough others that it cannot be worked out. One that fewer share "
                f"in all joins {REST}."
            )
        if FEW in cells:
            yield note(f"“Few” means that the value is missing for fewer than {LEAST_GROUPS} {self.groups}.")

    def blocks(self) -> Iterator[Block]:
        header, what = ["", *self.titles], "in each part of the data, as number (%)"
        yield Table(header, self.rows, look="narrow light", caption=f"Characteristics of the cases {what}")
        yield from (*self.notes(), Heading("Labels"))
        caption = f"{self.results.row_noun.title()}s with each label {what}"
        yield Table(header, self.label_rows, look="narrow light", caption=caption)

    def figures(self) -> list[Flow]:
        return [self.flow]

    @property
    def flow(self) -> Flow:
        results, stages = self.results, list[Stage]()
        for step in results.info.flow:
            lost = stages[-1].images - step.images if stages else 0
            if lost or not stages:
                stages.append(Stage(step.step, step.images, (), max(lost, 0), step.left_out if lost > 0 else ""))
        rows = pd.concat(self.analysis.parts.values())
        lost = max(stages[-1].images - len(rows), 0) if stages else 0
        included = Stage("Included", len(rows), self._groups_in(rows), lost)
        if stages[1:] and stages[-1].images == len(rows):
            included = stages.pop()._replace(title=included.title, details=included.details)
        stages.append(included)
        parts, listed = [], results.names if len(results.codes) <= 15 else []
        for title, own, counts in zip(self.titles, self.analysis.parts.values(), self._class_images, strict=True):
            classes = (f"{name}: {count:,}" for name, count in zip(listed, counts, strict=False))
            parts.append(Stage(self._title(title), len(own), [*self._groups_in(own), *classes]))
        noun = results.row_noun
        stages, parts = ([stage._replace(noun=noun) for stage in own] for own in (stages, parts))
        caption = f"Flow of {noun}s through the study, with the {noun}s of each label in each part."
        if not any(stage.left_out for stage in stages):
            caption += " None was left out."
        return Flow(stages, parts, name="flow", caption=caption)

    def _title(self, part: str) -> str:
        if part != PARTS["test"]:
            return part
        if not self.results.tested:
            return f"{part} (not scored)"
        return f"{part} (held out)" if self.analysis.origin.held_out else part

    def _groups_in(self, rows: pd.DataFrame) -> list[str]:
        has_groups, noun = self.results.info.has_groups, self.results.group_noun
        return [f"of {counted(rows['group'].nunique(), noun)}"] if has_groups else []

    def _rows(self, found: Characteristic) -> Iterator[list[str]]:
        card, rows = self.results.info.card, found.rows
        levels = list(rows["level"].cat.remove_unused_categories().cat.categories)
        if set(levels) <= {REST, UNKNOWN}:
            return
        yield [f"{card.plain_name(found.column)} ({self.groups if found.by_group else self.results.row_noun + 's'})"]
        parts = {title: rows[rows["part"] == title] for title in self.analysis.parts}
        numbers = as_numbers(rows["value"])
        if numbers is not None and numbers.nunique() > _MANY_NUMBERS:
            yield ["Median (quartiles)", *(_quartiles(numbers[own.index], own["group"]) for own in parts.values())]
        for level in levels:
            cells = (HIDDEN if level in found.hidden[title] else _cell(own, level) for title, own in parts.items())
            yield [card.plain_value(found.column, level), *cells]


def _count(count: int, total: int) -> str:
    return f"{count:,} ({of_100(count / total)}%)" if count else "0"


def _cell(rows: pd.DataFrame, level: str) -> str:
    """Only missing values can still be few. They say nothing about a person, so no other count is hidden for them."""
    groups = rows["group"][rows["level"] == level]
    return FEW if 0 < groups.nunique() < LEAST_GROUPS else _count(len(groups), len(rows))


def _quartiles(numbers: pd.Series, groups: pd.Series) -> str:
    if groups[numbers.notna()].nunique() < _FEWEST_FOR_QUARTILES:
        return HIDDEN
    low, median, high = (f"{float(f'{each:.3g}'):g}" for each in numbers.quantile([0.25, 0.5, 0.75]))
    return f"{median} ({low} to {high})"
