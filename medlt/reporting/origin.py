"""Where the scored cases come from, as seen from the model: its own source, another site, or unknown."""

from dataclasses import dataclass

import pandas as pd

from medlt.errors import listing
from medlt.reporting.results import Results

# Earlier releases scored cases that the model had seen, under these warnings.
_SEEN = {"seen_images", "seen_names", "seen_groups", "init_saw_test"}
_SENTENCES = {
    "seen": "The model may have learned from some of these cases, so this is no external validation.",
    "overlap": "The cases that the model had seen were left out, but the rest may have the same source as those.",
    "given": "The test cases came with the data, and medlt cannot tell whether they are from another site.",
    "training": "The model has not been tested at another clinic.",
    "evaluation": "These cases are from another dataset than the model learned from.",
    "calibration": "The model was recalibrated for the clinic that these cases come from.",
    "table": "",
}


@dataclass(frozen=True)
class Origin:
    kind: str  # `held_out`, or a key of `_SENTENCES`
    sentence: str
    held_out: str  # such as `where clinic is “B”`, if the test cases are a site or a period


def origin_of(results: Results, shown_columns: list[str]) -> Origin:
    info, held_out = results.info, _held_out(results, shown_columns)
    notices, corrected = {notice.kind for notice in info.notices}, info.provenance.corrected
    kind: str = info.kind
    if notices & _SEEN:
        kind = "seen"
    elif held_out:
        unless = ", unless they are among its newly labelled images" if corrected and corrected.added else ""
        sentence = f"These figures are from held-out cases, {held_out}; the model learned from none of those{unless}."
        return Origin("held_out", sentence, held_out)
    elif kind == "evaluation" and "seen" in notices:
        kind = "overlap"
    elif kind == "training" and info.provenance.given_test and results.tested:
        kind = "given"
    return Origin(kind, _SENTENCES[kind], held_out)


def _held_out(results: Results, shown_columns: list[str]) -> str:
    card, stated = results.info.card, results.info.provenance.held_out
    if not (stated and results.info.kind == "training" and results.tested):
        return ""
    if results.split.query("split != 'test'").get(stated.column, pd.Series()).isin(stated.values).any():
        return ""  # an earlier release could train on the site that it held out
    column = card.plain_name(stated.column)
    if stated.since:
        return f"where {column} is {stated.since} or later"
    if stated.column not in shown_columns:
        return f"chosen by their {column}"
    return f"where {column} is {listing(f'“{card.plain_value(stated.column, own)}”' for own in stated.values)}"
