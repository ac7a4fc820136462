"""Which column of a label table plays which part."""

from pathlib import Path

import pandas as pd

from medlt.data.sources.assembly import SPLIT_NAMES
from medlt.data.sources.tables import name_key
from medlt.errors import MedltError, listing, nearest

# For each part, the usual names as `name_key` gives them. An earlier line wins; two names of one line are ambiguous.
_USUAL = {
    "image": (
        "path filepath imagepath imgpath imagefilepath relativepath dicompath niftipath seriespath volumepath",
        "image img file filename fname imagefile imagefilename imagename imgname scan volume dicom nifti",
        "imageid imgid idcode isicid imageindex scanid",
        "series folder",
        "id",
    ),
    "label": (
        "label labels",
        "class classname classlabel target diagnosis dx disease category",
        "grade level finding findings pathology condition outcome y",
    ),
    "group": (
        "patient patientid patientno patientnumber pid subject subjectid participant participantid personid mrn",
        "group groupid",
        "case caseid",
        "lesion lesionid",
        "studyid",
    ),
    "split": ("split datasplit", "set subset partition"),
}
_NOUNS = ("lesion", "case", "study")


def usual_names(role: str) -> set[str]:
    return {name for names in _USUAL[role] for name in names.split()}


def header_score(cells: list[str], named: dict[str, str | None]) -> int:
    """How many parts a row has a column for. A lone cell is a title."""
    keys = {name_key(cell) for cell in cells if cell}
    found = [role for role, name in named.items() if keys & ({name_key(name)} if name else usual_names(role))]
    return len(found) if len(keys) > 1 else 0


def named_column(name: str, columns: list[str], setting: str, table: Path) -> str:
    matches = [name] if name in columns else [column for column in columns if name_key(column) == name_key(name)]
    if len(matches) != 1:
        hint = nearest(name, columns)
        raise MedltError(
            f"{table}: {setting} names the column '{name}', but the columns are {listing(map(repr, columns), 30)}. "
            + (hint if hint.startswith("Did") else "")
        )
    return matches[0]


def choose_columns(rows: pd.DataFrame, named: dict[str, str | None], table: Path) -> dict[str, str]:
    """The column for each part that has one. A split is also known by its values, under any name."""
    columns = list(rows)
    chosen = {
        role: named_column(name, columns, f"data.{role}_column", table)
        for role, name in named.items()
        if name and name.lower() != "none"
    }
    for role in (role for role, name in named.items() if not name):
        free = [column for column in columns if column not in chosen.values()]
        guesses = [[column for column in free if name_key(column) in names.split()] for names in _USUAL[role]]
        if role == "split":
            guesses.append([column for column in free if _holds_splits(rows[column])])
        for matches in guesses:
            if len(matches) > 1:
                raise MedltError(
                    f"{table}: expected one {role} column, found {listing(map(repr, matches))}. "
                    f"Choose one with --set data.{role}_column=NAME."
                )
            if matches:
                chosen[role] = matches[0]
                break
    return chosen


def _holds_splits(cells: pd.Series) -> bool:
    values = set(cells) - {""}
    return 1 < len(values) < 20 and all(name_key(value) in SPLIT_NAMES for value in values)


def group_noun(column: str | None) -> str:
    key = name_key(column or "")
    is_patient = key in _USUAL["group"][0].split() or "patient" in key
    return "patient" if is_patient else next((noun for noun in _NOUNS if key.startswith(noun)), "group")
