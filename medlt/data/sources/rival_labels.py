"""Files among class folders that may label the same images otherwise, so that the folders may be no classes."""

import re
import shlex
from pathlib import Path

import pandas as pd

from medlt.data.sources.columns import describes_the_case, label_candidates, reader_column, usual_names
from medlt.data.sources.draft import Draft
from medlt.data.sources.headers import HeaderlessError, NoHeaderError
from medlt.data.sources.labels import spelling_key
from medlt.data.sources.marked_columns import are_one_hot, are_plainly_findings, marked_columns
from medlt.data.sources.other_tables import Listing, listing_of, read_other_table
from medlt.data.sources.tables import NoRowsError, name_key
from medlt.errors import MedltError
from medlt.metrics.identifying import named_like_an_id
from medlt.recipe.data_settings import DataSettings, as_flag

_MARKS = "\n"  # stands for all the columns of marks together
_MOST_READ = 2**20  # bytes of a JSON or XML file


def inspect_command(table: Path, root: Path) -> str:
    return shlex.join(["medlt", "inspect", str(table), *([] if table.parent == root else ["--data", str(root)])])


def why_unread(path: Path, settings: DataSettings) -> str:
    """The reason why a file that may hold labels cannot be read. Empty if it can, or if it is plainly no such file."""
    try:
        read_other_table(path, settings)
    except HeaderlessError as error:
        return str(error) if len(error.cells) > 1 else ""
    except MedltError as error:
        return "" if isinstance(error, NoHeaderError | NoRowsError) or path.suffix.lower() == ".txt" else str(error)
    return ""


def rival_labels(path: Path, draft: Draft, settings: DataSettings) -> str:
    """How this file may contradict the folders, and how to use it. Empty if it does not."""
    ids = draft.rows["id"]
    try:
        found = listing_of(path, read_other_table(path, settings), ids, settings)
    except MedltError:
        reason = why_unread(path, settings)
        return reason and f"{path.name} may hold other labels.\n{reason}\nThen name that table in place of the folder."
    is_listing = found.covers(ids)
    if not (label := _contradicting(found, draft, settings) if is_listing else _other_labels(found.table, draft)):
        return ""
    if label == _MARKS:
        return f"{path.name} holds other labels, as marks.\nTo use them, run: {inspect_command(path, draft.origin)}"
    flags = as_flag("label_column", label) + (f" {as_flag('image_column', found.image_column)}" if is_listing else "")
    return f"{path.name} holds other labels, under '{label}'.\nTo use them, add {flags}"


def mentions(path: Path, images: set[str]) -> bool:
    """Whether an annotation file names several of the images."""
    try:
        with path.open("rb") as file:
            texts = re.findall(r"[^\"'<>/\\]+", file.read(_MOST_READ).decode(errors="replace"))
    except OSError:
        return False
    names = {re.sub(r"^[0-9a-f]{8}-", "", text) for text in texts}.union(texts)  # Label Studio prefixes uploads
    return len(names & images) > 1


def _other_labels(table: pd.DataFrame, draft: Draft) -> str:
    """In a table with a row for each study or patient, the column of labels that are not the folders' names."""
    folders = set(map(spelling_key, draft.rows["label"].unique()))
    named = [name for name in table if name_key(name) in usual_names("label") and table[name].duplicated().any()]
    if named:  # a key to the classes repeats no label
        return "" if any(set(map(spelling_key, table[name])) - {""} <= folders for name in named) else named[0]
    marked = [name for name in marked_columns(table) if 1 < table[name].nunique() < len(table)]
    return _MARKS if len(marked) > 1 else next(iter(marked), "")


def _contradicting(found: Listing, draft: Draft, settings: DataSettings) -> str:
    """The likeliest label column, unless one such agrees with the folders or is finer, as subtypes of a class are."""
    table = found.table.drop(columns=found.image_column)
    cells = found._replace(pairs=found.pairs[~found.pairs.duplicated("line", keep=False)]).values(list(table))
    folders = pd.Series(cells.index.map(draft.rows.set_index("id")["label"]))

    def follows_folders(column: str) -> bool:
        stated = (cells[column] != "").to_numpy()
        keys = cells[column][stated].map(spelling_key).to_numpy()
        if draft.rows["label"].nunique() == 1:  # a lone folder is no class of which the labels are kinds
            return len(set(keys)) <= 1
        return not (folders[stated].groupby(keys).nunique() > 1).any()

    labels = [name for name in table if name_key(name) in usual_names("label") - {"y"}]
    marked = marked_columns(table)
    if not labels and (are_one_hot(table[marked]) or are_plainly_findings(table, marked)):
        cells[_MARKS], labels = cells[marked].sum(axis="columns"), [_MARKS]
    if not (labels or settings.second_table):
        labels = [name for name in label_candidates(table) if not (describes_the_case(name) or named_like_an_id(name))]
        labels = [name for name in labels if name != reader_column(table)]
    return "" if any(map(follows_folders, labels)) else next(iter(labels), "")
