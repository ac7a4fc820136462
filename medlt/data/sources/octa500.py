"""OCTA-500: either subset or both, of either release, as projection maps or as volumes."""

import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from medlt.data.manifest import DatasetReading, Source
from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import match_labels
from medlt.data.sources.published import Download, require_ids, require_same_copies
from medlt.data.sources.tables import has_columns, name_key, whole_number
from medlt.data.sources.walking import PICTURE_SUFFIXES, inside, without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings
from medlt.run.notices import FlowStep, describe_projections

Inputs = dict[str, dict[str, str]]  # for each projection or kind of volume, each subject's path

_PROJECTIONS = [f"{scan}({layer})" for scan in ("OCT", "OCTA") for layer in ("FULL", "ILM_OPL", "OPL_BM")]
_PROJECTION_KEYS = {name_key(name): name for name in _PROJECTIONS}
_VOLUME_FOLDER = re.compile(r"(?:octa[36]mm?)?(octa?)")
_SUBSETS = {"6mm": range(10001, 10301), "3mm": range(10301, 10501)}
_EXPECTED = "'Text labels.xlsx' (ID, Sex, OS/OD, Age, Disease) with 'Projection Maps/OCTA(FULL)/<id>.bmp' or the like"


def read(root: Path, card: Card, settings: DataSettings) -> Draft:
    download = Download(root, card, settings, _EXPECTED)
    tables = download.tables(has_columns("ID", "Disease"), usual_name="text.?labels")
    # The download repeats a subset's table in several of its parts.
    rows = pd.concat(_tidy(table, path, card) for path, table in tables.items()).drop_duplicates()
    reading = DatasetReading("the column 'ID'", "the column 'Disease'", "the column 'ID'")
    draft = Draft(rows, root, reading)
    draft.flow.append(FlowStep(step="Subjects in the label tables", images=rows["id"].nunique()))

    inputs = _volumes(download) if settings.volumes else _projections(download)
    on_disk = {subject for paths in inputs.values() for subject in paths}
    kind = "volumes" if settings.volumes else "projection maps"
    if not rows["id"].isin(on_disk).any():
        hint = " (for the volumes, add --set data.volumes=OCTA)" if not settings.volumes and _volumes(download) else ""
        raise download.lacks(f"labels but no {kind}{hint}")
    if unlabelled := sorted(on_disk - set(rows["id"])):
        message = f"{len(unlabelled):,} subjects have {kind} but no row in a label table, and are not used."
        draft.note("unlabelled", message, examples=tuple(unlabelled))

    rows = rows[rows["field_of_view"].isin(_subsets(draft, on_disk, download))].copy()
    names = _chosen(inputs, set(rows["id"]) & on_disk, settings, root)
    draft.projections = tuple(names)
    draft.note("projections", describe_projections(names, bool(settings.volumes)))
    if not (settings.projections or settings.volumes) and (partial := [name for name in inputs if name not in names]):
        draft.note("projections_left_out", f"Left out, because some subjects lack them: {', '.join(partial)}.")

    paths = zip(*(_paths(inputs[name], rows["id"]) for name in names), strict=True)
    views = draft.projections if len(names) > 1 else ()
    rows["source"] = [Source(own, views, views) for own in paths]
    draft.rows = rows
    return draft


def _tidy(table: pd.DataFrame, path: Path, card: Card) -> pd.DataFrame:
    ids = require_ids(table["id"], path).map(whole_number)
    subsets = ids.map({str(number): name for name, numbers in _SUBSETS.items() for number in numbers})
    if subsets.isna().any():
        line = subsets.isna().idxmax()
        raise MedltError(f"{path}, line {line}: expected an ID from 10001 to 10500, found '{ids[line]}'.")
    labels = match_labels(table["disease"], card, path)
    rows = pd.DataFrame({"id": ids, "label": labels, "group": ids, "field_of_view": subsets})  # one eye per subject
    return rows.join(table.rename(columns={"osod": "eye"}).filter(["sex", "age", "eye"]))


def _projections(download: Download) -> Inputs:
    """Only folders named for a projection count, so masks with the same file names are never taken."""
    copies: dict[str, dict[str, list[str]]] = {name: defaultdict(list) for name in _PROJECTIONS}
    for folder, names in download.folders:
        if projection := _PROJECTION_KEYS.get(name_key(Path(folder).name)):
            for name in names:
                if name.lower().endswith(PICTURE_SUFFIXES):
                    copies[projection][without_suffix(name)].append(inside(folder, name))
    require_same_copies(paths for subjects in copies.values() for paths in subjects.values())
    return {name: {subject: paths[0] for subject, paths in found.items()} for name, found in copies.items() if found}


def _volumes(download: Download) -> Inputs:
    volumes: Inputs = defaultdict(dict)
    for folder, names in download.folders:
        path = Path(folder)
        if names and path.name.isdecimal() and (scan := _VOLUME_FOLDER.fullmatch(name_key(path.parent.name))):
            first = volumes[scan[1].upper()].setdefault(path.name, folder)
            if first != folder:
                raise MedltError(
                    f"Expected one volume for each subject, found {first} and {folder}. "
                    "Point --data at a folder that holds one version of the dataset."
                )
    return dict(volumes)


def _subsets(draft: Draft, on_disk: set[str], download: Download) -> list[str]:
    present = draft.rows["field_of_view"][draft.rows["id"].isin(on_disk)].unique().tolist()
    chosen: list[str] = list(download.settings.subsets) or present
    if absent := [name for name in chosen if name not in present]:
        raise download.lacks(f"no labelled images of the {absent[0]} subset, which data.subsets asks for")
    if len(set(chosen)) == 1:
        draft.note("subsets", f"Only the {chosen[0]} subset is used.")
    return chosen


def _chosen(inputs: Inputs, subjects: set[str], settings: DataSettings, root: Path) -> list[str]:
    """The inputs that were asked for or, by default, the projections that every subject has."""
    coverage = listing(f"{name} ({len(subjects & set(paths))} of {len(subjects)})" for name, paths in inputs.items())
    asked: list[str] = [*settings.volumes] or [_PROJECTION_KEYS.get(name_key(n), n) for n in settings.projections]
    if absent := [name for name in asked if name not in inputs]:
        setting = "data.volumes" if settings.volumes else "data.projections"
        raise MedltError(f"{setting} asks for '{absent[0]}', but {root} holds {coverage}.")
    chosen = list(dict.fromkeys(asked)) or [name for name, paths in inputs.items() if subjects <= set(paths)]
    if not chosen:
        raise MedltError(
            f"{root}: expected a projection that every subject has, found {coverage}. Add the missing files, "
            "or choose with --set data.subsets=6mm or --set data.projections=NAME."
        )
    return chosen


def _paths(found: dict[str, str], subjects: pd.Series) -> list[str]:
    """Each subject's path. A missing one gets the path where it should be, so that it is reported."""
    beside = Path(next(iter(found.values())))
    paths = []
    for subject in subjects:
        beside = Path(found[subject]) if subject in found else beside.with_stem(subject)
        paths.append(str(beside))
    return paths
