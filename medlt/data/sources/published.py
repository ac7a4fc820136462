"""What the readers of published datasets share: finding tables and images by what they are, at any depth."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from medlt.data.sources.headers import HeaderlessError, HeaderTest, NoHeaderError
from medlt.data.sources.locating import are_copies, refuse_rounded_ids
from medlt.data.sources.tables import TABLE_SUFFIXES, name_key, read_table
from medlt.data.sources.walking import walk, without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings
from medlt.run.folder import Run

_NOT_LABELS = re.compile(r"hmnist|licen[cs]e|attribution|readme|submission", re.IGNORECASE)


class Download:
    """The files below a dataset's folder, as a user unpacked them."""

    def __init__(self, root: Path, card: Card, settings: DataSettings, expected: str) -> None:
        self.root, self.card, self.settings, self.expected = root, card, settings, expected
        if not root.is_dir():
            raise self.lacks("no such folder")
        self.folders = list(walk(root))

    def lacks(self, found: str) -> MedltError:
        return MedltError(
            f"Looked for {self.card.name} in {self.root} and found {found}. Expected {self.expected}, at any depth. "
            f"Point --data at the unpacked download. {self.card.access} To try medlt without data: medlt train demo"
        )

    def tables(self, is_header: HeaderTest, usual_name: str) -> dict[Path, pd.DataFrame]:
        """Every table with such a header, its columns named by `name_key`.

        A file that cannot be read, or has another header, is passed over unless its name says that it should be one.
        """
        tables = {}
        for folder, names in self.folders:
            if Run(Path(folder)).exists():  # a run's tables are not the dataset's
                continue
            for name in names:
                if (name.lower().endswith(TABLE_SUFFIXES) or "." not in name) and not _NOT_LABELS.search(name):
                    path = Path(folder, name)
                    try:
                        table = read_table(path, self.settings, is_header=is_header, expected=self.expected)
                    except MedltError as error:
                        is_other_file = isinstance(error, NoHeaderError | HeaderlessError) or path.suffix in (
                            "",
                            ".txt",
                        )
                        if is_other_file and not re.search(usual_name, name, re.IGNORECASE):
                            continue
                        raise
                    tables[path] = table.rename(columns=name_key)
        if not tables:
            archives = [name for _, names in self.folders for name in names if name.endswith((".zip", ".rar", ".7z"))]
            raise self.lacks("no label table" + (f", but archives to unpack: {listing(archives)}" if archives else ""))
        return tables


def require_same_copies(copies: Iterable[list[str]]) -> None:
    """Refuse two different files with one id. Identical copies are common in downloads, and are accepted."""
    compared: set[tuple[str, str]] = set()
    for first, *others in copies:
        if other := next((path for path in others if not are_copies(first, path, compared)), None):
            raise MedltError(
                f"Expected one image for each id, found two that differ: {first} and {other}. "
                "Point --data at a folder that holds one version of the dataset."
            )


def require_ids(ids: pd.Series, where: Path) -> pd.Series:
    """The ids of a published table, without the folder or ending that a user may have added."""
    if not ids.all():
        raise MedltError(f"{where}, line {(ids == '').idxmax()}: expected an image id, found an empty cell.")
    refuse_rounded_ids(ids, where)
    return ids.map(lambda text: without_suffix(re.split(r"[\\/]", text)[-1]))
