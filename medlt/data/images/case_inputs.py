"""The cases among the images that a user names for prediction."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from medlt.data.images.inputs import Parts
from medlt.data.images.path_tables import ListedImages
from medlt.data.sources.cases import case_cells, shared_by_case
from medlt.data.sources.frames import with_named_index
from medlt.errors import MedltError
from medlt.run.models import PoolingSpec


def as_cases(listed: ListedImages, pooling: PoolingSpec | None, case: str | None, view: str | None) -> ListedImages:
    """With an entry for each case, if the model takes several files at once. `case` and `view` are table columns."""
    if not (pooling and pooling.joins_files):
        if case or view:
            raise MedltError("This model gives an answer for each image. Leave out --case, or train with it.")
        return listed
    if not listed.rows.empty:
        return _of_table(listed, case or pooling.case_column or "case", view or pooling.view_column)
    if case or view:
        raise MedltError("--case names a column of a table of paths. Leave it out where each case is a folder.")
    return _of_folders(listed, pooling)


def _of_table(listed: ListedImages, case: str, view: str | None) -> ListedImages:
    """The columns on which a case's rows agree go with its answer."""
    table = with_named_index(listed.rows)
    texts = table.astype(object).where(table.notna(), "").map(str).rename(columns=str)
    cases, views = case_cells(texts, case, view, Path("The table"))
    found: dict[str, set[tuple[str, str]]] = {}
    for name, own_view, (path,) in zip(cases, views, listed.images, strict=True):
        found.setdefault(name, set()).add((own_view, str(path)))
    own_views, paths = zip(*(zip(*sorted(own), strict=True) for own in found.values()), strict=True)
    shared = shared_by_case(table, pd.Series(cases)).reset_index(drop=True)
    rows = shared.loc[:, (shared != "").any()].infer_objects()
    return ListedImages([*paths], listed.folders, listed.skipped, rows, [*found], views=[*own_views])


def _of_folders(listed: ListedImages, pooling: PoolingSpec) -> ListedImages:
    """The images that were found in one folder are a case. So is each file or tuple that was named."""
    searched = set(listed.folders)
    found: dict[str | int, Parts] = {}
    for number, parts in enumerate(listed.images):
        path = Path(parts[0]) if len(parts) == 1 and isinstance(parts[0], str) else None
        key = str(path.parent) if path and searched.intersection(path.parents) else number
        found[key] = (*found.get(key, ()), *parts)
    ids, views = [], []
    for number, (key, parts) in enumerate(found.items()):
        names = [Path(part).name if isinstance(part, str) else "" for part in parts]
        ids.append(Path(os.path.abspath(key)).name if isinstance(key, str) else names[0] or str(number))  # noqa: PTH100
        is_in_order = not pooling.case_column and isinstance(key, int) and len(parts) == len(pooling.views)
        views.append(pooling.views if is_in_order else tuple(_view_in(name, pooling.views) for name in names))
    return replace(listed, images=[*found.values()], ids=ids, views=views)


def _view_in(file_name: str, known: tuple[str, ...]) -> str:
    """The one known view whose words are in the name, as `L` is in `1093L.png`. Otherwise empty."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"[^\W\d_]+", text.casefold()))

    matches = [view for view in known if words(view) and words(view) <= words(file_name)]
    return matches[0] if len(matches) == 1 else ""
