"""From a row for each image to a row for each case."""

from pathlib import Path

import pandas as pd

from medlt.data.manifest import Source
from medlt.data.sources.columns import named_column
from medlt.data.sources.draft import CORE_COLUMNS, Draft
from medlt.data.sources.labels import UNKNOWN_WORDS, one_spelling
from medlt.data.sources.locating import refuse_rounded_ids
from medlt.data.sources.metadata import metadata_name
from medlt.errors import MedltError, listing
from medlt.recipe.data_settings import DataSettings

_MOST_VIEWS = 32


def case_cells(table: pd.DataFrame, case: str, view: str | None, origin: Path) -> tuple[list[str], list[str]]:
    """Each row's case and view, in one spelling. A view that is not known is empty."""
    cases = table[named_column(case, list(table), "--case", origin)]
    refuse_rounded_ids(cases, origin)
    if len(lines := cases.index[cases.str.lower().isin(UNKNOWN_WORDS)]):
        raise MedltError(f"{origin}: expected a case under '{cases.name}', found none on line {listing(lines)}.")
    views = table[named_column(view, list(table), "data.view_column", origin)] if view else cases.str[:0]
    return one_spelling(cases).tolist(), one_spelling(views.mask(views.str.lower().isin(UNKNOWN_WORDS), "")).tolist()


def mark_cases(draft: Draft, table: pd.DataFrame, settings: DataSettings) -> None:
    """Note each row's `_case` and `_view`, from `table`, which is aligned with the rows.

    A label that is written on only some of a case's rows holds for all.
    """
    if not settings.case_column:
        return
    rows, draft.unit, draft.flow = draft.rows, "case", []  # from here on, the flow counts cases
    rows["_case"], rows["_view"] = case_cells(table, settings.case_column, settings.view_column, draft.origin)
    if len(views := rows["_view"].unique()) > _MOST_VIEWS:
        raise MedltError(f"data.view_column: expected at most {_MOST_VIEWS} views, such as CC, found {len(views):,}.")
    rows["label"] = _filled(rows["label"], rows["_case"], None if draft.task == "multi-label" else "")


def gather_cases(draft: Draft, settings: DataSettings) -> None:
    """Give each row its case's id and images, so that the rows of a case repeat each other."""
    rows = draft.rows
    if "_case" not in rows:  # a layout with no table of the user's can name its groups, as in `lesion_id`
        groups = rows["group"].mask(rows["group"] == "", rows["id"])
        named = {f"{draft.group_noun}_id": groups} if rows["group"].any() else {}
        mark_cases(draft, rows.drop(columns=CORE_COLUMNS).assign(**named), settings)
    images = rows.sort_values(["_view", "id"]).drop_duplicates(["_case", "id"])
    own: dict[str, list[tuple[str, str, str]]] = {}
    for case, source, name, view in images[["_case", "source", "id", "_view"]].to_numpy():
        own.setdefault(case, []).append((source.paths[0], name, view))
    sources = {case: Source(*zip(*each, strict=True)) for case, each in own.items()}

    cases, view = rows["_case"], metadata_name(settings.view_column or "")
    draft.other_columns = shared_by_case(draft.other_columns.reindex(rows["id"]), cases)
    metadata = shared_by_case(rows.drop(columns=[*CORE_COLUMNS, "_case", "_view"]), cases).loc[cases]
    draft.rows = rows[CORE_COLUMNS].assign(
        id=cases,
        source=[sources[case] for case in cases],
        **{column: _filled(rows[column], cases, "") for column in ("group", "given_split")},
        **{column: metadata[column].to_numpy() for column in metadata if column != view},
    )
    draft.repeats_images = True
    most, column = max(map(len, own.values())), settings.case_column
    draft.note(
        "cases", f"The column '{column}' joins {len(images):,} images into {len(own):,} cases of up to {most:,}."
    )


def shared_by_case(table: pd.DataFrame, cases: pd.Series) -> pd.DataFrame:
    """A row for each case, in order. A cell is empty where the case's rows state different values."""
    stated = table.astype(object).mask(table == "").groupby(cases.to_numpy(), sort=False)
    return stated.first().where(stated.nunique() == 1, "")


def _filled(cells: pd.Series, cases: pd.Series, blank: str | None) -> pd.Series:
    stated = cells.mask(cells == blank)
    known = stated.groupby(cases.to_numpy()).transform("first")
    return cells.mask(stated.isna() & known.notna(), known)
