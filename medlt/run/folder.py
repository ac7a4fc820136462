"""The run folder: finding one, making one and holding it."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import count
from pathlib import Path

from filelock import Timeout

from medlt.errors import MedltError
from medlt.files import file_lock
from medlt.recipe.schema import Recipe
from medlt.run.contents import SCORED_FILES, Contents
from medlt.run.schema import RunInfo

RUNS_FOLDER = Path("runs")


class Run(Contents):
    @classmethod
    def open(cls, path: str | Path | None = None) -> "Run":
        """A finished run; by default the latest under `runs/`."""
        run = cls.latest() if path is None else cls(Path(path))
        info = run.read_info()
        if info.state == "diverged":
            raise MedltError(f"{run.path} holds no model: its training diverged. Train with a lower learning_rate.")
        if info.state != "finished":
            advice = f" To go on with it: {run.resume_command(info)}" if info.kind == "training" else ""
            raise MedltError(f"{run.path} is not finished: its state is '{info.state}'.{advice}")
        return run

    @classmethod
    def open_model(cls, path: str | Path) -> "Run":
        """The model that predicts, of a finished run or of the files of one that were shared."""
        shared = _SharedModel(Path(path))
        return (_SharedModel if shared.exists() and not cls(Path(path)).exists() else cls).open(path).deployed()

    def deployed(self) -> "Run":
        """With its refitted model, if it has one, in the place of those that gave its figures."""
        return _Refitted(self.path) if self.read_info().refitted else self

    @classmethod
    def latest(cls) -> "Run":
        files = list(RUNS_FOLDER.glob("*/run.json"))
        if not files:
            raise MedltError(f"Found no run in {RUNS_FOLDER.resolve()}. Name a run folder, or try: medlt train demo")
        return cls(max(files, key=lambda file: file.stat().st_mtime_ns).parent)

    @classmethod
    def unused(cls, label: str) -> "Run":
        """A new folder under `runs/`, named after the time and `label`."""
        safe_label = "".join(c if c.isascii() and c.isalnum() else "-" for c in label)[:60]
        stem = f"{datetime.now():%Y%m%d-%H%M%S}-{safe_label}"
        for attempt in count(1):
            path = RUNS_FOLDER / (stem if attempt == 1 else f"{stem}-{attempt}")
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                continue
            return cls(path)
        raise AssertionError

    def read_recipe(self) -> Recipe:
        values = self.read_recipe_values()
        values.pop("extends", None)  # a run's recipe states every setting
        return Recipe.parse(values, str(self.recipe_file))

    def write_recipe(self, recipe: Recipe) -> None:
        self.write_recipe_values(recipe.model_dump(mode="json"))

    def resume_command(self, info: RunInfo) -> str:
        return shlex.join(["medlt", "train", info.dataset, "--out", str(self.path), "--resume"])

    def require_empty(self, restarting: bool = False) -> None:
        """`restarting` allows what a process leaves when it dies before `run.json` is written."""
        if self.exists():
            raise MedltError(f"{self.path} already holds a run. Choose another --out, or add --resume to continue it.")
        is_shared_model = self.model_file.exists() and not (self.path / "split.csv").exists()
        allowed = set(SCORED_FILES) if restarting and self._lock_file.exists() and not is_shared_model else set()
        if self.path.is_file() or {entry.name for entry in self.path.glob("[!.]*")} - allowed:
            raise MedltError(f"--out {self.path} is in use: expected a new or empty folder.")

    def discard_unfinished(self) -> None:
        """Remove what an evaluation wrote before it stopped short of `run.json`."""
        for name in () if self.exists() else SCORED_FILES:
            (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock when the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = file_lock(self._lock_file).acquire(timeout=0)
        except Timeout:
            raise MedltError(f"Another process is writing {self.path}. Wait for it, or choose another --out.") from None
        with lock:
            # safetensors writes through a temporary file of its own, which a kill leaves behind too.
            for leftover in [*self.path.glob(".partial-*"), *self.path.glob(".tmp??????")]:
                leftover.unlink()
            yield

    @property
    def _lock_file(self) -> Path:
        return self.path / ".lock"


class _SharedModel(Run):
    """The few files of a run that hold nothing of its patients."""

    info_name = "model.json"


class _Refitted(Run):
    def read_info(self) -> RunInfo:
        return super().read_info().deployed()
