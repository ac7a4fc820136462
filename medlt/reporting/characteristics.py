"""Each metadata column as levels, counted in each part of the split.

Table 1 and the subgroups both start from here, so that neither gives away a count that the other hides.
"""

from dataclasses import dataclass, replace
from itertools import chain, permutations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from medlt.metrics.banding import REST, UNKNOWN, banded
from medlt.metrics.identifying import LEAST_GROUPS
from medlt.metrics.linking import linked_sets
from medlt.metrics.subgroups import Subgroup, hidden_levels, subgroups
from medlt.reporting.results import Results
from medlt.reporting.wording import PARTS


@dataclass(frozen=True)
class Characteristic:
    column: str
    by_group: bool  # whether each group's images agree, so that groups are counted and not images
    rows: pd.DataFrame  # the `part`, `group`, `value` and `level` of each
    hidden: dict[str, list[str]]  # levels, by part

    def levels_of(self, values: pd.Series) -> pd.Categorical:
        return self.rows.drop_duplicates("value").set_index("value")["level"].reindex(values).fillna(UNKNOWN).array

    def subgroups(self, results: Results) -> list[Subgroup]:
        part = PARTS["test" if results.tested else "val"] if results.folds == 1 else next(iter(self.hidden))
        levels = self.levels_of(results.cases.metadata[self.column])
        return subgroups(self.column, levels, results.cases.groups, self.hidden[part])

    def without_hidden(self) -> "Characteristic":
        """With every level that some part hides merged into the rest, so that no count needs hiding."""
        levels = self.rows["level"].mask(self.rows["level"].isin([*chain(*self.hidden.values())]), REST)
        return replace(self, rows=self.rows.assign(level=levels), hidden={part: [] for part in self.hidden})


def study_parts(results: Results) -> dict[str, pd.DataFrame]:
    """The rows of each part of the split, by its title, with each image once."""
    split = results.split
    if results.info.kind == "evaluation":  # its validation rows come from another dataset
        split = split[split["split"] == "test"]
    if results.folds > 1:
        return {f"All {results.folds} folds": split.sort_values("split").drop_duplicates("id")}
    return {title: own for part, title in PARTS.items() if len(own := split[split["split"] == part])}


def characteristics(results: Results, parts: dict[str, pd.DataFrame], columns: list[str]) -> list[Characteristic]:
    """Where columns nest, as clinics do in countries, one's counts are subtotals of the other's.

    The levels that share a subtotal with a hidden count are then hidden too. The counts of the labels cannot be
    hidden, so where they would give a hidden count away, its level is merged into the rest and never named.
    """
    found, rows = [_characteristic(parts, name, results.info.has_groups) for name in columns], pd.concat(parts.values())
    levels = {own.column: np.asarray(own.levels_of(rows[own.column])) for own in found}
    for first, second in 2 * list(permutations(found, 2)):  # twice, for chains of columns
        pairs = _subtotals(levels[first.column], levels[second.column])
        for part, hidden in first.hidden.items():
            involved = set(pairs["subtotal"][pairs["level"].isin(hidden)])
            if len(involved) > 1 and not involved <= set(pairs["subtotal"][pairs["other"].isin(second.hidden[part])]):
                second.hidden[part] = list({*second.hidden[part], *pairs["other"][pairs["subtotal"].isin(involved)]})
    return [
        own.without_hidden() if _told_by_labels(results, own, levels[own.column], rows["label"]) else own
        for own in found
    ]


def _subtotals(levels: ArrayLike, others: ArrayLike) -> pd.DataFrame:
    """The pairs that occur. Those of one `subtotal` add up to the same count in both columns."""
    pairs = pd.DataFrame({"level": levels, "other": others}).drop_duplicates()
    return pairs.assign(subtotal=linked_sets([pairs["level"], pairs["other"]]))


def _told_by_labels(results: Results, found: Characteristic, levels: np.ndarray, labels: pd.Series) -> bool:
    """Whether the count of a label, or of a single finding, tells a part's hidden levels apart."""
    if not any(found.hidden.values()):
        return False
    by_label = _subtotals(levels, labels.to_numpy())
    having = (results.info.task.truths(by_label["other"]) == 1).T
    nests = [by_label, *(_subtotals(by_label["level"].to_numpy(), own) for own in having)]
    return any(
        own["subtotal"][own["level"].isin(hidden)].nunique() > 1 for own in nests for hidden in found.hidden.values()
    )


def _characteristic(parts: dict[str, pd.DataFrame], column: str, has_groups: bool) -> Characteristic:
    tables = (
        pd.DataFrame({"part": title, "group": own["group"], "value": own[column]}) for title, own in parts.items()
    )
    rows = pd.concat(tables, ignore_index=True)
    by_group = has_groups and not rows.drop_duplicates().duplicated(["part", "group"]).any()
    rows = rows.drop_duplicates() if by_group else rows
    levels = banded(rows["value"].rename(column))
    holders = rows["group"].groupby(levels, observed=True).nunique()
    levels[levels.isin(holders.index[holders < LEAST_GROUPS].difference([UNKNOWN]))] = REST
    rows = rows.assign(level=levels, group=pd.factorize(rows["group"])[0])
    hidden = {title: hidden_levels(own["level"].array, own["group"].to_numpy()) for title, own in rows.groupby("part")}
    return Characteristic(column, by_group, rows, hidden)
