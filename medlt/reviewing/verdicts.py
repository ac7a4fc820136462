"""Writing the corrections file, which any number of tabs and processes may share.

Every change reads the file again under a lock and replaces it whole, so it is never torn and nobody's row is lost.
"""

import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import pandas as pd
from filelock import Timeout

from medlt import console
from medlt.data.verdicts import (
    COLUMNS,
    Kept,
    Subjects,
    erased_rows,
    hidden_file,
    kept_rows,
    no_rows,
    read_corrections,
    reader_key,
    seconds,
    taken_back,
)
from medlt.errors import MedltError
from medlt.files import atomic, csv_text, file_lock, write_csv

_SECONDS_TO_WAIT = 20


class Verdicts:
    def __init__(self, path: Path, subjects: Subjects, encoding: str | None = None) -> None:
        # Links are followed, so that every way to the file takes the same lock.
        self.path, self._subjects, self._encoding, self._turn = path.resolve(), subjects, encoding, threading.RLock()
        self._rows, self._read_at = pd.DataFrame(), (-1, -1, -1)

    def rows(self) -> pd.DataFrame:
        """As `Subjects.weigh` gives them."""
        with self._turn:
            if self._version() != self._read_at:
                with self._locked() as (_, rows):
                    self._rows, self._read_at = rows, self._version()
            return self._rows

    def last_of_each_reader(self) -> pd.DataFrame:
        return self.rows().query("verdict != 'note'").drop_duplicates(["subject", "reader"], keep="last")

    @staticmethod
    def are_by(rows: pd.DataFrame, reviewer: str) -> pd.Series:
        """A tab that has no name yet owns no verdict, not even an unsigned one."""
        return (rows["reader"] == reader_key(reviewer)) & bool(reviewer)

    def add(
        self,
        subject: str,
        verdict: str,
        label: str,
        reviewer: str,
        note: str = "",
        settles: bool = False,
        others: Sequence[str] = (),
    ) -> list[dict[str, str]]:
        """Save a verdict on `subject`, and on the `others` that nobody has left out. Returns the new rows.

        The new row takes the place of the reviewer's note on `subject`. With `settles`, it settles a dispute between
        other readers, for `others` too.
        """
        with self._locked() as (table, rows):
            rows = rows[rows["subject"].isin([subject, *others])]
            own, in_force = rows[self.are_by(rows, reviewer)], rows[rows["in_force"]]
            left_out = set(in_force["subject"][in_force["verdict"] == "exclude"])
            notes = own["note"][(own["subject"] == subject) & (own["verdict"] == "note")]
            note = note if note or verdict == "note" or notes.empty else notes.iloc[-1]
            # Later than the case's other rows, even where two computers' clocks differ.
            moment = max([datetime.now().timestamp(), *(seconds(rows["time"]).dropna() + 0.001)])
            time = datetime.fromtimestamp(moment).astimezone().isoformat(timespec="microseconds")
            on_subject = in_force[in_force["subject"] == subject]
            is_third = settles and on_subject["disputed"].any() and not self.are_by(on_subject, reviewer).any()

            def row(name: str) -> dict[str, str]:
                earlier = in_force[in_force["subject"] == name]
                mine = earlier["settles"][self.are_by(earlier, reviewer)]  # a party cannot settle; a settler can again
                is_settling = mine.any() if len(mine) else is_third
                mark = "yes" if is_settling and verdict not in ("unsure", "note") else ""
                cells = [name, verdict, label, reviewer, time, note if name == subject else ""]
                return dict(zip(COLUMNS, [*cells, mark, self._subjects.checksum(name)], strict=True))

            added = [row(name) for name in (subject, *(name for name in others if name not in left_out))]
            self._write(pd.concat([table.drop(notes.index), pd.DataFrame(added, dtype=object)]))
            return added

    def remove(self, reviewer: str, time: str) -> None:
        """Take back the rows of one `add`."""
        with self._locked() as (table, rows):
            taken = rows.index[self.are_by(rows, reviewer) & (rows["time"] == time)]
            if taken.empty:
                raise MedltError(f"That verdict is no longer in {self.path}.")
            self._keep("undone", pd.concat([kept_rows(self.path, "undone"), table.loc[taken]]))
            self._write(taken_back(table, taken))

    @contextmanager
    def _locked(self) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
        """Yield the file's table and its weighed rows."""
        try:
            with self._turn, file_lock(self.path.with_name(f".{self.path.name}.lock"), timeout=_SECONDS_TO_WAIT):
                table = self._read() if self.path.exists() else no_rows()
                yield table, self._subjects.weigh(table, self.path)
        except Timeout:
            raise MedltError(f"Another review is holding {self.path}. Try again.") from None
        except OSError as error:
            cause = error.strerror or error
            raise MedltError(f"Cannot write {self.path}: {cause}. Name another file with --corrections.") from error

    def _read(self) -> pd.DataFrame:
        table = read_corrections(self.path, self._encoding)
        if (erased := erased_rows(self.path, table)).empty:
            return table
        self._write(pd.concat([table, erased]))
        console.warn(
            f"{self.path} was saved over without its newest rows, which are now back: {len(erased):,}. "
            "To withdraw a verdict, change it to 'unsure'."
        )
        return read_corrections(self.path)

    def _write(self, table: pd.DataFrame) -> None:
        self._read_at = (-1, -1, -1)  # a file's times are too coarse to show every write
        write_csv(self.path, table.fillna(""))
        self._keep("backup", table)

    def _keep(self, kind: Kept, rows: pd.DataFrame) -> None:
        with atomic(hidden_file(self.path, kind)) as partial:
            partial.write_bytes(csv_text(rows.fillna("")).encode())
            shutil.copymode(self.path, partial)

    def _version(self) -> tuple[int, int, int]:
        state = self.path.stat() if self.path.exists() else None
        return (state.st_ino, state.st_mtime_ns, state.st_size) if state else (0, 0, 0)
