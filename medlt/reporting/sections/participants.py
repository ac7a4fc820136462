"""Who was studied: a paper's Table 1, and the flow of images from the label table to each part of the split."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from medlt.metrics.banding import REST, UNKNOWN, as_numbers, banded
from medlt.metrics.identifying import LEAST_GROUPS
from medlt.reporting.blocks import Block, Table, note
from medlt.reporting.diagrams import Flow, Stage
from medlt.reporting.sections import Section
from medlt.reporting.sections._counts import PARTS
from medlt.reporting.wording import counted, of_100

HIDDEN = "hidden"
_FEWEST_FOR_QUARTILES = 20  # groups. Of fewer, a quartile comes close to being one person's value
_MANY_NUMBERS = 8


class Participants(Section):
    name, title, position = "participants", "Patients and images", 85

    @cached_property
    def _parts(self) -> dict[str, pd.DataFrame]:
        """The rows of each part, with each image once."""
        results, split = self.results, self.results.split
        if results.info.kind == "evaluation":  # its validation rows come from another dataset
            split = split[split["split"] == "test"]
        if split["fold"].nunique() > 1:
            return {f"All {results.folds} folds": split.sort_values("split").drop_duplicates("id")}
        return {title: own for part, title in PARTS.items() if len(own := split[split["split"] == part])}

    @cached_property
    def _class_images(self) -> list[np.ndarray]:
        return [(self.results.info.task.truths(rows["label"]) == 1).sum(axis=0) for rows in self._parts.values()]

    def blocks(self) -> Iterator[Block]:
        results, parts = self.results, self._parts.values()
        rows = [["Images", *(f"{len(own):,}" for own in parts)]]
        if results.info.has_groups:
            rows.append([self.groups.capitalize(), *(f"{own['group'].nunique():,}" for own in parts)])
        if not results.too_many_to_list:
            rows.append(["Label (images)"])
            for name, *counts in zip(results.names, *self._class_images, strict=True):
                rows.append([name, *(_count(count, len(own)) for count, own in zip(counts, parts, strict=True))])
        rows += [row for column in self.analysis.metadata_columns for row in self._characteristic(column)]
        caption = "Characteristics of the cases in each part of the data, as number (%)"
        yield Table(["", *self._parts], rows, look="narrow light", caption=caption)
        if any(HIDDEN in row[1:] for row in rows):
            yield note(
                f"So that nobody can be recognised, a count of fewer than {LEAST_GROUPS} {self.groups} is hidden, with "
                f"enough others that it cannot be worked out. A value that fewer share in all joins {REST}."
            )

    def figures(self) -> Iterator[Flow]:
        results, stages = self.results, list[Stage]()
        for step in results.info.flow:
            lost = stages[-1].images - step.images if stages else 0
            if lost or not stages:
                stages.append(Stage(step.step, step.images, (), max(lost, 0), step.left_out if lost > 0 else ""))
        rows = pd.concat(self._parts.values())
        lost = max(stages[-1].images - len(rows), 0) if stages else 0
        included = Stage("Included", len(rows), self._groups_in(rows), lost)
        if stages[1:] and stages[-1].images == len(rows):
            included = stages.pop()._replace(title=included.title, details=included.details)
        stages.append(included)
        parts, listed = [], results.names if len(results.codes) <= 15 else []
        for (title, own), counts in zip(self._parts.items(), self._class_images, strict=True):
            classes = (f"{name}: {count:,}" for name, count in zip(listed, counts, strict=False))
            parts.append(Stage(self._title(title), len(own), [*self._groups_in(own), *classes]))
        caption = "Flow of images through the study, with the images of each label in each part."
        if not any(stage.left_out for stage in stages):
            caption += " None was left out."
        yield Flow(stages, parts, name="flow", caption=caption)

    def _title(self, part: str) -> str:
        if part != PARTS["test"]:
            return part
        if not self.results.tested:
            return f"{part} (not scored)"
        return f"{part} (held out)" if self.analysis.held_out else part

    def _groups_in(self, rows: pd.DataFrame) -> list[str]:
        has_groups, noun = self.results.info.has_groups, self.results.group_noun
        return [f"of {counted(rows['group'].nunique(), noun)}"] if has_groups else []

    def _characteristic(self, column: str) -> Iterator[list[str]]:
        """What a group's images agree on, such as sex, counts groups. Anything else counts images."""
        card, rows = self.results.info.card, pd.concat(self._parts, names=["part", None]).reset_index("part")
        rows = rows[["part", "group"]].assign(value=rows[column]).reset_index(drop=True)
        one_each = rows.drop_duplicates()
        by_group = self.results.info.has_groups and not one_each.duplicated(["part", "group"]).any()
        rows = one_each if by_group else rows
        levels = banded(rows["value"].rename(column))
        holders = rows["group"].groupby(levels, observed=True).nunique()
        levels[levels.isin(holders.index[holders < LEAST_GROUPS].difference([UNKNOWN]))] = REST
        shown = levels.remove_unused_categories()
        if list(shown.categories) == [UNKNOWN]:
            return
        yield [f"{card.plain_name(column)} ({self.groups if by_group else 'images'})"]
        parts = [(rows["part"] == part).to_numpy() for part in self._parts]
        numbers = as_numbers(rows["value"])
        if numbers is not None and numbers.nunique() > _MANY_NUMBERS:
            yield ["Median (quartiles)", *(_quartiles(numbers[own], rows["group"][own]) for own in parts)]
        cells = [_counts(shown[own], rows["group"][own]) for own in parts]
        yield from (
            [card.plain_value(column, level), *own] for level, *own in zip(shown.categories, *cells, strict=True)
        )


def _count(count: int, total: int) -> str:
    return f"{count:,} ({of_100(count / total)}%)" if count else "0"


def _counts(levels: pd.Categorical, groups: pd.Series) -> list[str]:
    """The total is known, so the smallest cells are hidden until they hold enough groups between them."""
    by_level = groups.groupby(levels, observed=False)
    sizes, holders = by_level.size(), by_level.nunique()
    # That a value is missing says nothing about a person.
    hidden = [level for level in holders.index[holders.between(1, LEAST_GROUPS - 1)] if level != UNKNOWN]
    for level in holders[holders > 0].drop(hidden).sort_values(kind="stable").index:
        if hidden and groups[levels.isin(hidden)].nunique() < LEAST_GROUPS:
            hidden.append(level)
    if groups.nunique() < LEAST_GROUPS:  # or the zeros would tell what these few are
        hidden = list(sizes.index)
    return [HIDDEN if level in hidden else _count(size, len(groups)) for level, size in sizes.items()]


def _quartiles(numbers: pd.Series, groups: pd.Series) -> str:
    if groups[numbers.notna()].nunique() < _FEWEST_FOR_QUARTILES:
        return HIDDEN
    low, median, high = (f"{float(f'{each:.3g}'):g}" for each in numbers.quantile([0.25, 0.5, 0.75]))
    return f"{median} ({low} to {high})"
