"""The run folder: the only code that knows its file names."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

import pandas as pd
import yaml
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from medlt.errors import MedltError
from medlt.files import read_own_csv, write_csv, write_text
from medlt.recipe.schema import Recipe
from medlt.recipe.values import read_recipe_values
from medlt.run.migrations import migrated
from medlt.run.schema import Mistake, RunInfo
from medlt.tasks.base import PROBABILITY_PREFIX

RUNS_FOLDER = Path("runs")


class _Mistakes(BaseModel):
    mistakes: list[Mistake]


@dataclass(frozen=True)
class Run:
    path: Path

    @classmethod
    def open(cls, path: str | Path | None = None) -> "Run":
        """A finished run; by default the latest under `runs/`."""
        run = cls.latest() if path is None else cls(Path(path))
        info = run.read_info()
        if info.state != "finished":
            advice = f" To go on with it: {run.resume_command(info)}" if info.kind == "training" else ""
            raise MedltError(f"{run.path} is not finished: its state is '{info.state}'.{advice}")
        return run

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

    def exists(self) -> bool:
        return self._info_file.exists()

    def resume_command(self, info: RunInfo) -> str:
        return shlex.join(["medlt", "train", info.dataset, "--out", str(self.path), "--resume"])

    def require_empty(self, restarting: bool = False) -> None:
        """`restarting` allows what a process leaves when it dies before `run.json` is written."""
        if self.exists():
            raise MedltError(f"{self.path} already holds a run. Choose another --out, or add --resume to continue it.")
        allowed = (
            {"recipe.yaml", "split.csv", "image_digests.csv"} if restarting and self._lock_file.exists() else set()
        )
        if self.path.is_file() or {entry.name for entry in self.path.glob("[!.]*")} - allowed:
            raise MedltError(f"--out {self.path} is in use: expected a new or empty folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock when the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self._lock_file).acquire(timeout=0)
        except Timeout:
            raise MedltError(f"Another process is writing {self.path}. Wait for it, or choose another --out.") from None
        with lock:
            for leftover in self.path.glob(".partial-*"):
                leftover.unlink()
            yield

    @property
    def _info_file(self) -> Path:
        return self.path / "run.json"

    @property
    def _lock_file(self) -> Path:
        return self.path / ".lock"

    @property
    def weights_file(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def checkpoint_file(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def novelty_file(self) -> Path:
        return self.path / "novelty.safetensors"

    @property
    def tracker_folder(self) -> Path:
        return self.path / "logs"

    def report_file(self, extension: str) -> Path:
        return self.path / "report" / ("metrics.csv" if extension == "csv" else f"report.{extension}")

    def read_info(self) -> RunInfo:
        if not self.exists():
            raise MedltError(f"{self.path} is not a run: expected a folder with run.json, made by 'medlt train'.")
        try:
            return RunInfo.model_validate(migrated(json.loads(self._info_file.read_bytes()), self.path))
        except (ValueError, KeyError, TypeError, ValidationError) as error:
            raise MedltError(f"{self._info_file} is damaged: {error}") from error

    def write_info(self, info: RunInfo) -> None:
        write_text(self._info_file, info.model_dump_json(indent=2) + "\n")

    def read_recipe(self) -> Recipe:
        path = self._existing("recipe.yaml")
        return Recipe.parse(read_recipe_values(path), str(path))

    def write_recipe(self, recipe: Recipe) -> None:
        write_text(self.path / "recipe.yaml", yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False))

    def read_split(self) -> pd.DataFrame:
        """`id, label, group, split`, `fold` when cross-validating (then a row per image and fold), and metadata."""
        return self._read_table("split.csv")

    def write_split(self, table: pd.DataFrame) -> None:
        write_csv(self.path / "split.csv", table)

    def read_predictions(self) -> pd.DataFrame:
        """`id, split, label, predicted, method_predicted, p_<code>...`, and `fold` when cross-validating."""
        table = self._read_table("predictions.csv")
        try:
            return table.astype({column: float for column in table if column.startswith(PROBABILITY_PREFIX)})
        except ValueError as error:
            raise MedltError(f"{self.path / 'predictions.csv'} is damaged: {error}") from error

    def write_predictions(self, table: pd.DataFrame) -> None:
        write_csv(self.path / "predictions.csv", table)

    def read_history(self) -> pd.DataFrame:
        """A row per epoch: `epoch, stage, loss, val_log_loss, val_balanced_accuracy, seconds, images_per_second`.

        It has `fold` too when cross-validating, and is empty for a run that trained nothing. An epoch that
        `validate_every` skipped has no validation figures.
        """
        path = self.path / "history.csv"
        return pd.read_csv(path) if path.exists() else pd.DataFrame()

    def write_history(self, table: pd.DataFrame) -> None:
        write_csv(self.path / "history.csv", table)

    def read_feature_map(self) -> pd.DataFrame | None:
        """Under a protocol, a sample of training images: `id, label, logit, cosine, tsne_x, tsne_y`."""
        if not (self.path / "feature_map.csv").exists():
            return None
        return self._read_table("feature_map.csv").astype(dict.fromkeys(["logit", "cosine", "tsne_x", "tsne_y"], float))

    def write_feature_map(self, table: pd.DataFrame) -> None:
        write_csv(self.path / "feature_map.csv", table)

    def read_image_digests(self) -> pd.DataFrame:
        """`id, digest`: a hash of each image's pixels, by which external validation knows an image seen before."""
        return self._read_table("image_digests.csv")

    def write_image_digests(self, table: pd.DataFrame) -> None:
        write_csv(self.path / "image_digests.csv", table)

    def read_mistakes(self) -> list[Mistake]:
        path = self.path / "mistakes.json"
        return _Mistakes.model_validate_json(path.read_bytes()).mistakes if path.exists() else []

    def write_mistakes(self, mistakes: list[Mistake]) -> None:
        write_text(self.path / "mistakes.json", _Mistakes(mistakes=mistakes).model_dump_json())

    def _existing(self, name: str) -> Path:
        if not (self.path / name).is_file():
            raise MedltError(f"The run {self.path} lacks its {name}.")
        return self.path / name

    def _read_table(self, name: str) -> pd.DataFrame:
        try:
            table = read_own_csv(self._existing(name))
            return table.astype({"fold": int}) if "fold" in table else table
        except ValueError as error:
            raise MedltError(f"{self.path / name} is damaged: {error}") from error
