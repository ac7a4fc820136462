"""The files of a run: the only code that knows their names."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import yaml
from pydantic import BaseModel

from medlt.errors import MedltError
from medlt.files import read_own_csv, write_csv, write_text
from medlt.recipe.schema import Recipe
from medlt.recipe.values import read_recipe_values
from medlt.run.migrations import migrated
from medlt.run.schema import Mistake, RunInfo
from medlt.run.sharing import conformal_scores, model_description
from medlt.tasks.base import PROBABILITY_PREFIX


class _Mistakes(BaseModel):
    mistakes: list[Mistake]


@dataclass(frozen=True)
class Contents:
    path: Path
    info_name: ClassVar[str] = "run.json"

    def exists(self) -> bool:
        return self._info_file.exists()

    @property
    def _info_file(self) -> Path:
        return self.path / self.info_name

    @property
    def model_file(self) -> Path:
        return self.path / "model.json"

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
        if not self.exists() and self.model_file.exists():
            raise MedltError(f"{self.path} holds a model without its run.json: it can only predict and be exported.")
        if not self.exists():
            raise MedltError(f"{self.path} is not a run: expected a folder with run.json, made by 'medlt train'.")
        try:
            return RunInfo.model_validate(migrated(json.loads(self._info_file.read_bytes()), self.path))
        except (ValueError, KeyError, TypeError) as error:
            raise MedltError(f"{self._info_file} is damaged: {error}") from error

    def write_info(self, info: RunInfo) -> None:
        write_text(self._info_file, info.model_dump_json(indent=2) + "\n")

    def finish(self, info: RunInfo) -> None:
        """Describe the model for sharing, and then mark the run as finished."""
        info.state = "finished"
        if info.models:
            write_text(self.model_file, json.dumps(model_description(info, self.read_split(), self.read_predictions())))
        self.write_info(info)

    def read_conformal_scores(self, fold: int | None) -> list[np.ndarray]:
        """Those of one fold, or of all. A run of format 1 has them only in its tables."""
        if not self.model_file.exists():
            return conformal_scores(self.read_info().task, self.read_split(), self.read_predictions(), fold)
        stored = json.loads(self.model_file.read_bytes())["conformal_scores"]
        return [np.array(scores) for scores in stored["all" if fold is None else str(fold)]]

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
