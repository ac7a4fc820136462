"""Which columns of a label table hold the image, label, group and split: the four roles."""

import re
from pathlib import Path

import pandas as pd

from medlt.data.sources.parts import SPLIT_NAMES
from medlt.data.sources.tables import name_key, whole_number
from medlt.errors import MedltError, listing, nearest
from medlt.metrics.banding import words_in
from medlt.recipe.data_settings import as_flag

# For each role, the usual names as `name_key` gives them. An earlier line wins; two names of one line are ambiguous.
_USUAL = {
    "image": (
        "path filepath imagepath imgpath imagefilepath relativepath dicompath niftipath seriespath volumepath",
        "image img file filename fname imagefile imagefilename imagename imgname scan volume dicom nifti",
        "imageid imgid idcode isicid imageindex scanid dicomid",
        "series folder",
        "id",
    ),
    "label": (
        "label labels",
        "class classname classlabel target diagnosis dx disease category",
        "grade level finding findings pathology condition outcome",
        "findinglabels retinopathygrade drgrade diagnostic choice choices",  # as datasets and labelling tools have them
    ),
    "group": (
        "patient patientid patientno patientnumber pid subject subjectid participant participantid personid mrn",
        "group groupid",
        "case caseid",
        "lesion lesionid",
        "studyid studyuid studyinstanceuid examid slideid videoid",
    ),
    "split": ("split datasplit", "set subset partition"),
}
_NOUNS = ("lesion", "case", "study")
_WEAK_LABELS = {name for names in _USUAL["label"][2:] for name in names.split()}  # these also name other things
_LABEL_WORDS = {"label", "labels", "diagnosis", "diagnoses", "class", "dx"}
_MOST_SUGGESTIONS = 4
READER_WORDS = {
    *("reader", "rad", "radiologist", "rater", "annotator", "labeler", "labeller", "grader", "observer", "reviewer"),
    *("doctor", "physician", "clinician", "pathologist", "expert", "user", "worker"),
}
# Words for the circumstances of an image, as opposed to what is wrong in it.
_CASE_WORDS = """
    sex gender male female geschlecht sexe sexo sesso age race ethnicity smoker smoking weight height bmi pregnant
    view position projection direction left right side eye laterality frontal lateral ap pa portable modality stain
    site hospital clinic klinik standort centre center centro institution department ward country region city
    location localization localisation anatom anatomy scanner device camera manufacturer vendor protocol magnification
    source dataset collection cohort batch fold split set train val valid test quality gradable width size resolution
    consent consented included excluded reviewed verified follow date year visit unnamed column
"""
_QUALIFIERS = "patient pt image is has id no status up type name code model body part group of given scan study"


def usual_names(role: str) -> set[str]:
    return {name for names in _USUAL[role] for name in names.split()}


def describes_the_case(heading: str) -> bool:
    """True for `Patient sex` and `scanner_model`, and false for `Dry eye`."""
    words = set(words_in(heading))
    return bool(words.intersection(_CASE_WORDS.split())) and words <= {*_CASE_WORDS.split(), *_QUALIFIERS.split()}


def id_columns(table: pd.DataFrame) -> list[str]:
    """The columns of patient, lesion or study ids, from the widest kind of group to the narrowest."""
    tiers = ([name for name in table if name_key(name) in names.split()] for names in _USUAL["group"])
    return [name for tier in tiers for name in sorted(tier, key=lambda name: table[name].nunique())]


def reader_column(table: pd.DataFrame) -> str | None:
    """In a table with several rows for an image, the column that says whose answer each row is."""
    words = {name: set(words_in(name)) - {"id", "name", "no", "number", "code", "initials"} for name in table}
    return next((name for name in table if len(words[name]) == 1 and words[name] <= READER_WORDS), None)


def header_score(cells: list[str], named: dict[str, str | None]) -> int:
    """How many of the roles have a heading in this row. A row of one cell is a title, and scores 0."""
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
    """The column for each role that has one. A split is also known by its values, under any name."""
    columns = list(rows)
    chosen = {
        role: named_column(name, columns, f"data.{role}_column", table)
        for role, name in named.items()
        if name and name.lower() != "none"
    }
    for role in (role for role, name in named.items() if not name):
        free = [column for column in columns if column not in chosen.values()]
        guesses = [[column for column in free if name_key(column) in names.split()] for names in _USUAL[role]]
        if role == "label":
            guesses = [_label_rivals(matches, free) for matches in guesses]
        if role == "split":
            guesses.append([column for column in free if _holds_splits(rows[column])])
        for matches in guesses:
            if len(matches) > 1:
                raise MedltError(
                    f"{table}: expected one {role} column, found {listing(map(repr, matches))}. "
                    f"Choose one with data.{role}_column:\n{choices(role, matches)}"
                )
            if matches:
                chosen[role] = matches[0]
                break
    return chosen


def _label_rivals(matches: list[str], columns: list[str]) -> list[str]:
    """Add headings like `Final diagnosis` to a match as weak as `grade`."""
    if not matches or name_key(matches[0]) not in _WEAK_LABELS:
        return matches
    rivals = [name for name in columns if name not in matches and _LABEL_WORDS.intersection(words_in(name)[-1:])]
    return [*(name for name in rivals if not re.match(r"pred|age|date|year", name_key(name))), *matches]


def _holds_fractions(cells: pd.Series) -> bool:
    return any(re.fullmatch(r"-?\d*[.,]\d+", whole_number(text)) for text in set(cells))


def names_a_label(column: str) -> bool:
    return bool((_LABEL_WORDS | _WEAK_LABELS | {"stage"}) & set(words_in(column)))


def label_candidates(table: pd.DataFrame) -> list[str]:
    """The columns with a few values that recur, those named like a label first."""
    free = [name for name in table if name_key(name) not in usual_names("group") and not _holds_splits(table[name])]
    few = [name for name in free if 1 < table[name].nunique() <= max(2, len(table) / 2)]
    return sorted((name for name in few if not _holds_fractions(table[name])), key=lambda name: not names_a_label(name))


def no_label_column(rest: pd.DataFrame, marked: list[str], image: str, table: Path) -> MedltError:
    """The refusal, with an option for each column that could be the label."""
    fit = sorted(label_candidates(rest), key=lambda name: (not names_a_label(name), name not in marked))
    others = listing(map(repr, rest), 30) or "beside it"
    found = f"{table}: found the images under '{image}', but no label among the columns {others}."
    if len(marked) > 1:
        found += f"\nIf each of {listing(map(repr, marked))} is a finding, add --task multi-label"
    if not fit:
        return MedltError(f"{found}\nAdd a column named 'label', or name one with data.label_column.")
    return MedltError(f"{found}\nTo learn one column, name it, such as:\n{choices('label', fit)}")


def choices(role: str, columns: list[str]) -> str:
    return "\n".join(f"  {as_flag(f'{role}_column', name)}" for name in columns[:_MOST_SUGGESTIONS])


def _holds_splits(cells: pd.Series) -> bool:
    values = set(cells) - {""}
    return 1 < len(values) < 20 and all(name_key(value) in SPLIT_NAMES for value in values)


def group_noun(column: str | None) -> str:
    key = name_key(column or "")
    is_patient = key in _USUAL["group"][0].split() or "patient" in key
    return "patient" if is_patient else next((noun for noun in _NOUNS if key.startswith(noun)), "group")
