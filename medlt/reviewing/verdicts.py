"""The corrections file, shared by any number of tabs and processes.

Every change reads the file again under a lock and replaces it whole, so it is never torn and nobody's row is lost.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import pandas as pd
from filelock import FileLock, Timeout

from medlt.data.corrections import COLUMNS, read_corrections
from medlt.errors import MedltError
from medlt.files import write_csv

_SECONDS_TO_WAIT = 20


class Verdicts:
    def __init__(self, path: Path) -> None:
        self.path, self._turn = path, threading.RLock()
        self._rows, self._read_at = _no_rows(), (0, 0, 0)

    def rows(self) -> pd.DataFrame:
        """All of them, oldest first."""
        with self._turn:
            if not self.path.exists():
                return _no_rows()
            state = self.path.stat()
            if (version := (state.st_ino, state.st_mtime_ns, state.st_size)) != self._read_at:
                self._rows, self._read_at = read_corrections(self.path).reset_index(drop=True), version
            return self._rows

    def standing(self) -> pd.DataFrame:
        """By id, the last row."""
        return self.rows().drop_duplicates("id", keep="last").set_index("id")

    def disputed(self) -> pd.Index:
        """The ids on which the reviewers' last words differ. Being unsure contradicts nobody."""
        rows = self.rows().drop_duplicates(["id", "reviewer"], keep="last")
        rows = rows[rows["verdict"] != "unsure"]
        opinions = rows.assign(excluded=rows["verdict"] == "exclude").drop_duplicates(["id", "excluded", "label"])
        return pd.Index(opinions["id"][opinions["id"].duplicated()].unique())

    def require_writable(self) -> None:
        with self._changing():
            pass

    def add(self, key: str, verdict: str, label: str, reviewer: str, note: str) -> dict[str, str]:
        """Returns the row as it is read back, once it is on disk."""
        time = datetime.now().astimezone().isoformat(timespec="seconds")
        row = {"id": key, "verdict": verdict, "label": label, "reviewer": reviewer, "time": time, "note": note}
        with self._changing() as rows:
            write_csv(self.path, pd.concat([rows, pd.DataFrame([row], dtype=object)]).fillna(""))
            self._read_at = (0, 0, 0)
            return {name: self.rows()[name].iloc[-1] for name in COLUMNS}

    def remove(self, row: Mapping[str, str]) -> None:
        with self._changing() as rows:
            same = rows.index[(rows[list(COLUMNS)] == [row.get(name) for name in COLUMNS]).all(axis=1)]
            if same.empty:
                raise MedltError(f"That verdict is no longer in {self.path}.")
            write_csv(self.path, rows.drop(same[-1]))
            self._read_at = (0, 0, 0)

    @contextmanager
    def _changing(self) -> Iterator[pd.DataFrame]:
        try:
            with self._turn, FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=_SECONDS_TO_WAIT):
                self._read_at = (0, 0, 0)  # a file's times are too coarse to be trusted before a write
                yield self.rows()
        except Timeout:
            raise MedltError(f"Another review is holding {self.path}. Try again.") from None
        except OSError as error:
            cause = error.strerror or error
            raise MedltError(f"Cannot write {self.path}: {cause}. Name another file with --corrections.") from error


def _no_rows() -> pd.DataFrame:
    return pd.DataFrame(columns=list(COLUMNS), dtype=object)
