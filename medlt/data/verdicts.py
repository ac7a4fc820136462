"""A corrections file: what each row is about, and which verdicts are in force. Training and the review both ask."""

import hashlib
import os
import re
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Literal

import pandas as pd

from medlt.data.checks.classes import POOLED
from medlt.data.sources.labels import card_spellings, means_no_finding, spelling_key
from medlt.data.sources.tables import NoRowsError, has_columns, name_key, read_table
from medlt.data.sources.walking import without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings

COLUMNS = ["id", "verdict", "label", "reviewer", "time", "note", "settles", "checksum"]
VERDICTS = ("confirm", "relabel", "exclude", "unsure", "note")
PAIR = " ~ "  # between the ids of two images that may be twins
STACKED = " | "  # between the paths of one image

Kept = Literal["backup", "undone"]  # beside the file: its rows as the review last wrote them, and those taken back


def read_corrections(path: Path, encoding: str | None = None) -> pd.DataFrame:
    """Every row as text, in the file's order and indexed by its line. A user's own columns follow the usual ones.

    A verdict that was undone in the review stays undone, though a spreadsheet has saved an older copy that holds it.
    """
    table, undone = _read(path, encoding), kept_rows(path, "undone")
    if undone.empty:
        return table
    contents = _contents(table)
    has_lost_time = (table["time"] != "") & seconds(table["time"]).isna()  # the spreadsheet respelled it
    is_old = table["time"].isin(undone["time"]) | has_lost_time & ~contents.isin(_contents(kept_rows(path, "backup")))
    is_revived = is_old & contents.isin(_contents(undone))
    return taken_back(table, table.index[is_revived])


def _read(path: Path, encoding: str | None = None) -> pd.DataFrame:
    """The review writes UTF-8 whatever the label table's `encoding`, which applies only to a file that is not UTF-8."""
    if _is_utf8(path):
        encoding = "utf-8"
    elif encoding is None:
        raise MedltError(f"{path} is not UTF-8 text. Open it in your spreadsheet and save it as 'CSV UTF-8'.")
    try:
        settings, expected = DataSettings(encoding=encoding), f"the header {','.join(COLUMNS[:6])}"
        table = read_table(path, settings, is_header=has_columns("id", "verdict"), expected=expected)
    except NoRowsError:
        return no_rows()
    usual = {name_key(name): name for name in reversed(table.columns) if name_key(name) in COLUMNS}
    table = table.rename(columns={name: key for key, name in usual.items() if key not in table})
    table = table.reindex(columns=list(dict.fromkeys([*COLUMNS, *table])), fill_value="").astype(object)
    table["verdict"] = table["verdict"].str.lower()
    if len(odd := table[~table["verdict"].isin(VERDICTS) | (table["id"] == "")]):
        raise MedltError(
            f"{path}, line {odd.index[0]}: expected an id and one of {listing(VERDICTS)}, "
            f"found '{odd['id'].iloc[0]}' and '{odd['verdict'].iloc[0]}'."
        )
    return table


def _is_utf8(path: Path) -> bool:
    try:
        path.read_bytes().decode()
    except (UnicodeError, OSError) as error:  # `read_table` explains an OSError
        return isinstance(error, OSError)
    return True


def reader_key(name: str) -> str:
    """`Dr. Lee` and `dr lee` are one reader."""
    return spelling_key(name.replace(".", " "))


def seconds(times: pd.Series) -> pd.Series:
    """Since 1970, and NaN for a time that is not written as ISO 8601."""

    def parsed(text: str) -> float | None:
        try:
            return datetime.fromisoformat(text).timestamp()
        except (ValueError, OSError):
            return None

    return times.map(parsed).astype(float)


def oldest_first(table: pd.DataFrame) -> pd.DataFrame:
    """A row with no time counts as later than every row above it."""
    times = seconds(table["time"]).fillna(0)
    return table.loc[times.where(times > 0, times.cummax()).sort_values(kind="stable").index]


def taken_back(table: pd.DataFrame, lines: pd.Index) -> pd.DataFrame:
    """The table without these verdicts. A note stays, as a row of its own."""
    table = table.copy()
    table.loc[lines, ["verdict", "label", "settles"]] = ["note", "", ""]
    return table.drop(lines[table["note"][lines] == ""])


def hidden_file(path: Path, kind: Kept) -> Path:
    path = path.resolve()
    return path.with_name(f".{path.name}.{kind}")


def kept_rows(path: Path, kind: Kept) -> pd.DataFrame:
    return _read(file) if (file := hidden_file(path, kind)).exists() else no_rows()


def no_rows() -> pd.DataFrame:
    return pd.DataFrame(columns=COLUMNS, dtype=object)


def erased_rows(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """The newest rows that the review saved, if the file lacks them: it was saved over from an older copy.

    A missing row that is older than one which is still there was deleted on purpose.
    """
    saved = oldest_first(kept_rows(path, "backup"))
    is_kept = saved["time"].isin(set(table["time"]) - {""}) | _contents(saved).isin(_contents(table))
    return saved[~is_kept[::-1].cummax()[::-1]]


def _contents(rows: pd.DataFrame) -> pd.MultiIndex:
    return pd.MultiIndex.from_frame(rows[["id", "verdict", "label", "reviewer"]].map(spelling_key))


class Subjects:
    """What verdicts can be about: an `image` of the dataset, a `pair` of them, or a `new` image, named by its path."""

    def __init__(self, images: Iterable[tuple[str, str, Iterable[str]]], card: Card) -> None:
        """`images` gives the id, source label and paths of each."""
        listed = [(name, label, tuple(map(os.path.normpath, paths))) for name, label, paths in images]
        self._labels = {name: label for name, label, _ in listed}
        self._paths = {name: paths for name, _, paths in listed}
        self._by_paths = {paths: name for name, paths in self._paths.items()}
        self._by_spelling: dict[str, str | None] = {}  # None where two ids share a spelling
        for name in self._labels:
            key = spelling_key(name)
            self._by_spelling[key] = None if key in self._by_spelling else name
        self._card, self._codes = card, card_spellings(card)
        self.identify, self._findings = cache(self._identify), cache(self._findings_in)

    def weigh(self, table: pd.DataFrame, path: Path) -> pd.DataFrame:
        """The rows of the file at `path`, oldest first, with their `kind`, `subject`, `reader` and `opinion`.

        A reader's last verdict is `in_force`, unless it is `unsure` or a later one settles the case. Verdicts in force
        that differ are `disputed`.
        """
        rows = oldest_first(table[COLUMNS])
        found = [self.identify(text, path.absolute().parent) for text in rows["id"]]
        rows[["kind", "subject"]] = pd.DataFrame(found, rows.index, ["kind", "subject"], object)
        rows["reader"] = rows["reviewer"].map(reader_key)
        rows["opinion"] = [self._opinion(*row) for row in rows[["kind", "subject", "verdict", "label"]].to_numpy()]
        rows["settles"] = rows["settles"].map(name_key).isin(("yes", "true", "1", "x"))
        verdicts = rows[rows["verdict"] != "note"]
        _require_known_order(verdicts, path)
        last = verdicts.drop_duplicates(["subject", "reader"], keep="last").query("verdict != 'unsure'")
        settlements_after = last[::-1].groupby("subject")["settles"].cumsum()[::-1] - last["settles"]
        last = last[settlements_after == 0]
        disputed = last[last.groupby("subject")["opinion"].transform("nunique") > 1]
        return rows.assign(in_force=rows.index.isin(last.index), disputed=rows.index.isin(disputed.index))

    def checksum(self, subject: str) -> str:
        """Of the subject's files, and empty if one is missing. The letter keeps a spreadsheet from reading a number."""
        digest = hashlib.sha256()
        try:
            for name in [subject] if subject in self._paths else subject.split(PAIR):
                for path in map(Path, self._paths.get(name, name.split(STACKED))):
                    slices = sorted(path.glob("[!.]*")) if path.is_dir() and path.name else [path]
                    digest.update(slices[len(slices) // 2].read_bytes())
        except (OSError, IndexError):
            return ""
        return f"x{digest.hexdigest()[:11]}"

    def require_same_pictures(self, rows: pd.DataFrame, path: Path) -> None:
        """Two datasets may number their images alike, so the checksums say whether `rows` are about this one."""
        stated = rows[(rows["checksum"] != "") & (rows["kind"] != "absent")].drop_duplicates(["subject", "checksum"])
        for line, subject, checksum in stated[["subject", "checksum"]].itertuples():
            if self.checksum(subject) not in ("", checksum.lower()):
                raise MedltError(
                    f"{path} holds verdicts on another dataset: line {line} is about another picture than this "
                    f"dataset's '{subject}'. Name another file with --corrections. If the pictures are the same and "
                    "were only converted or resized, empty the file's checksum column."
                )

    def _identify(self, text: str, folder: Path) -> tuple[str, str]:
        """The kind and the subject. A relative path starts from the file's `folder`, or else the current one."""
        if name := self._image(text):
            return "image", name
        if len(pair := [self._image(side) for side in text.split(PAIR)]) == 2 and all(pair):
            return "pair", PAIR.join(sorted(map(str, pair)))
        for start in (folder, Path.cwd()):
            paths = tuple(os.path.normpath(start / each) for each in text.split(STACKED))
            if paths in self._by_paths:
                return "image", self._by_paths[paths]
            if all(map(os.path.exists, paths)):
                return "new", STACKED.join(paths)
        return "absent", text

    def _image(self, text: str) -> str | None:
        loose = spelling_key(without_suffix(text.replace("\\", "/")))
        return text if text in self._labels else self._by_spelling.get(loose)

    def _opinion(self, kind: str, subject: str, verdict: str, label: str) -> str:
        """Equal for two verdicts that would have the same effect."""
        if kind == "pair" or verdict not in ("confirm", "relabel"):
            return verdict
        keeps_source = verdict == "confirm" and (not label or POOLED in label)
        return "label " + self._findings(self._labels.get(subject, "") if keeps_source else label)

    def _findings_in(self, label: str) -> str:
        several = self._card.task == "multi-label" and spelling_key(label) not in self._codes
        names = [name for name in re.split("[|;,]", label) if not means_no_finding(name)] if several else [label]
        return "|".join(sorted(self._codes.get(key, key) for key in map(spelling_key, names) if key))


def _require_known_order(rows: pd.DataFrame, path: Path) -> None:
    """A time matters only where one reader has given different verdicts on one subject."""
    changed = (rows.groupby(["subject", "reader"])[["opinion", "time"]].transform("nunique") > 1).all(axis="columns")
    if len(unclear := rows["time"][changed & (rows["time"] != "") & seconds(rows["time"]).isna()]):
        raise MedltError(
            f"{path}, line {unclear.index[0]}: expected a time such as 2026-03-08 14:30, found '{unclear.iloc[0]}'. "
            "The time says which of that reviewer's verdicts on the image is the last."
        )
