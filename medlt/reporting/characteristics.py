"""Each metadata column as levels, counted in each part of the split.

Table 1 and the subgroups both start from here, so that neither gives away a count that the other hides.
"""

from dataclasses import dataclass
from itertools import permutations

import pandas as pd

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


def study_parts(results: Results) -> dict[str, pd.DataFrame]:
    """The rows of each part of the split, by its title, with each image once."""
    split = results.split
    if results.info.kind == "evaluation":  # its validation rows come from another dataset
        split = split[split["split"] == "test"]
    if results.folds > 1:
        return {f"All {results.folds} folds": split.sort_values("split").drop_duplicates("id")}
    return {title: own for part, title in PARTS.items() if len(own := split[split["split"] == part])}


def characteristics(parts: dict[str, pd.DataFrame], columns: list[str], has_groups: bool) -> list[Characteristic]:
    """Where columns nest, as clinics do in countries, one's counts are subtotals of the other's.

    The levels that share a subtotal with a hidden count are then hidden too.
    """
    found, rows = [_characteristic(parts, name, has_groups) for name in columns], pd.concat(parts.values())
    levels = {own.column: pd.Series(own.levels_of(rows[own.column])) for own in found}
    for first, second in 2 * list(permutations(found, 2)):  # twice, for chains of columns
        pairs = pd.concat([levels[first.column], levels[second.column]], axis=1, keys=[0, 1]).drop_duplicates()
        subtotal = pd.Series(linked_sets([pairs[0], pairs[1]]), pairs.index)
        for part, hidden in first.hidden.items():
            involved = set(subtotal[pairs[0].isin(hidden)])
            if len(involved) > 1 and not involved <= set(subtotal[pairs[1].isin(second.hidden[part])]):
                second.hidden[part] = list({*second.hidden[part], *pairs[1][subtotal.isin(involved)]})
    return found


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
