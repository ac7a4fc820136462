"""Whether the test cases are a site or a period that training never saw."""

import pandas as pd

from medlt.errors import listing
from medlt.metrics.identifying import LEAST_GROUPS
from medlt.reporting.results import Results

_MOST_SITES = 5


def held_out(results: Results, shown_columns: list[str]) -> str:
    """Such as `where clinic is “B”`, or empty. In a split that came with the data, the metadata may show a site."""
    info, card = results.info, results.info.card
    if info.kind != "training" or not results.tested:
        return ""
    stated = info.provenance.held_out
    if stated and results.split.query("split != 'test'").get(stated.column, pd.Series()).isin(stated.values).any():
        return ""  # an earlier release could train on the site that it held out
    if stated and stated.since:
        return f"where {card.plain_name(stated.column)} is {stated.since} or later"
    if stated and stated.column not in shown_columns:
        return f"chosen by their {card.plain_name(stated.column)}"
    sites = [(stated.column, stated.values)] if stated else ((c, _only_tested(results.split, c)) for c in shown_columns)
    for column, values in sites:
        if values:
            return f"where {card.plain_name(column)} is {listing(f'“{card.plain_value(column, v)}”' for v in values)}"
    return ""


def _only_tested(split: pd.DataFrame, column: str) -> tuple[str, ...]:
    """The test cases' values, if they are a few categories that no other case has, and not the split's own name."""
    tested = split["split"] == "test"
    sizes, others = split["group"][tested].groupby(split[column][tested]).nunique(), set(split[column][~tested]) - {""}
    are_sites = all(value and value not in others and "test" not in value.lower() for value in sizes.index)
    return (
        tuple(sizes.index) if others and are_sites and len(sizes) <= _MOST_SITES and sizes.min() >= LEAST_GROUPS else ()
    )
