"""The files of a run: the only code that knows their names. Each is checked against its digest as it is read."""

import json
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import yaml
from pydantic import BaseModel

from medlt.errors import MedltError, listing
from medlt.files import read_own_csv, write_csv, write_text
from medlt.metrics.operating import KnownCases
from medlt.recipe.schema import Recipe
from medlt.recipe.values import read_recipe_values
from medlt.run import completeness
from medlt.run.alarms import conditions
from medlt.run.digests import Digests, damaged, digest_of, explained
from medlt.run.migrations import migrated
from medlt.run.schema import Mistake, RunInfo
from medlt.run.sharing import SCORES, model_description, of_fold, validation_rows

MODEL_FILES = ("model.json", "recipe.yaml", "model.safetensors", "novelty.safetensors")  # these name no patient
_OF_THE_SOURCE = ("internal.csv", "seen.csv")
SCORED_FILES = (*MODEL_FILES, *_OF_THE_SOURCE, "split.csv", "image_digests.csv", "predictions.csv", "mistakes.json")
_FILES = (*SCORED_FILES, "history.csv", "feature_map.csv")  # a checkpoint holds its own digest
_VALIDATION = ["val_log_loss", "val_balanced_accuracy"]
_POINTS = ["logit", "cosine", "tsne_x", "tsne_y"]


class _Mistakes(BaseModel):
    mistakes: list[Mistake]


@dataclass(frozen=True)
class Contents:
    path: Path
    info_name: ClassVar[str] = "run.json"

    def exists(self) -> bool:
        return (self.path / self.info_name).exists()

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

    @property
    def report_folder(self) -> Path:
        return self.path / "report"

    def report_file(self, extension: str) -> Path:
        return self.report_folder / ("metrics.csv" if extension == "csv" else f"report.{extension}")

    def verified(self, file: Path) -> Path:
        return self._digests.verified(file)

    def writing(self, file: Path) -> AbstractContextManager[Path]:
        """Replace `file` within this, so that its digest follows."""
        return self._digests.replacing(file)

    def verify(self) -> None:
        """Refuse any damage now, before more work is built on it."""
        self.read_info()
        for name in self._present(_FILES):
            self.verified(self.path / name)
        for read in (self.read_recipe, self.read_split, self.read_history):  # which checks those with no digest
            read()

    def read_info(self) -> RunInfo:
        with explained(file := self.path / self.info_name):
            if not self.exists() and self.model_file.exists():
                raise MedltError(
                    f"{self.path} holds a model without its run.json: it can only predict and be exported."
                )
            if not self.exists():
                raise MedltError(f"{self.path} is not a run: expected a folder with run.json, made by 'medlt train'.")
            return RunInfo.model_validate(migrated(json.loads(file.read_bytes()), self.path))

    def write_info(self, info: RunInfo) -> None:
        self._digests.store(json.loads(info.model_dump_json()), self._digests_of(_FILES))

    def finish(self, info: RunInfo) -> None:
        """Describe the model for sharing, and then mark the run as finished."""
        info.state = "finished"
        if info.models:
            tables = self._read_table("split.csv"), self._read_table("predictions.csv", info.task.probability_columns)
            values = model_description(info, *tables) | {"digests": self._digests_of(MODEL_FILES[1:])}
            with self.writing(self.model_file) as file:
                write_text(file, json.dumps(values))
        self.write_info(info)

    def read_conformal_scores(self, fold: int | None) -> list[np.ndarray]:
        """Those of one fold, or of all."""
        return [np.array(scores) for scores in self._validation_scores("conformal_scores", fold)]

    def read_known_cases(self, fold: int | None) -> list[KnownCases]:
        """For `Alarms`. A run of format 1 whose tables were taken out has none, and can still be exported."""
        if not self._present(["model.json"]) and len(self._present(["split.csv", "predictions.csv"])) < 2:
            return [KnownCases([], 0, 0) for _ in conditions(self.read_info())]
        return [KnownCases(*values) for values in self._validation_scores("known_cases", fold)]

    def _validation_scores(self, kind: str, fold: int | None) -> list[Any]:
        """A run of format 1 has them only in its tables."""
        with explained(file := self.model_file):
            if file.exists() and (stored := json.loads(self.verified(file).read_bytes()).get(kind)):
                return list(stored["all" if fold is None else str(fold)])
        return SCORES[kind](
            self.read_info(), of_fold(validation_rows(self.read_split(), self.read_predictions()), fold)
        )

    def read_recipe(self) -> Recipe:
        file = self.verified(self.path / "recipe.yaml")
        recipe = Recipe.parse(read_recipe_values(file), str(file))
        if file.name not in self._digests.recorded():
            completeness.check_recipe(file, recipe)
        return recipe

    def write_recipe(self, recipe: Recipe) -> None:
        with self.writing(self.path / "recipe.yaml") as file:
            write_text(file, yaml.safe_dump(recipe.model_dump(mode="json"), sort_keys=False))

    def read_split(self) -> pd.DataFrame:
        """`id, label, group, split`, `fold` when cross-validating (then a row per image and fold), and metadata."""
        split = self._read_table("split.csv", texts=["id", "label", "group", "split"])
        if "split.csv" not in self._digests.recorded() and (info := self.read_info()).kind != "table":
            images = self.read_image_digests() if self._present(["image_digests.csv"]) else None
            completeness.check_split(self.path / "split.csv", split, info, self.read_recipe(), images)
        return split

    def write_split(self, table: pd.DataFrame) -> None:
        self._write_table("split.csv", table)

    def read_predictions(self) -> pd.DataFrame:
        """`id, split, label, predicted, method_predicted, p_<code>...`, and `fold` when cross-validating."""
        info = self.read_info()
        table = self._read_table(
            "predictions.csv", info.task.probability_columns, ["id", "split", "label", "predicted"]
        )
        if "predictions.csv" not in self._digests.recorded():
            tested = info.kind != "training" or self.read_recipe().score_test
            completeness.check_predictions(self.path / "predictions.csv", table, self.read_split(), tested)
        return table

    def write_predictions(self, table: pd.DataFrame) -> None:
        self._write_table("predictions.csv", table)

    def read_history(self) -> pd.DataFrame:
        """A row per epoch: `epoch, stage, loss, val_log_loss, val_balanced_accuracy, seconds, images_per_second`.

        It has `fold` too when cross-validating, and is empty for a run that trained nothing. An epoch that
        `validate_every` skipped has no validation figures.
        """
        if not (file := self.path / "history.csv").exists():
            return pd.DataFrame()
        self._read_table(file.name, ["epoch", "loss"], _VALIDATION)
        with explained(file):
            return pd.read_csv(file, dtype=dict.fromkeys([*_VALIDATION, "seconds"], float))

    def write_history(self, table: pd.DataFrame) -> None:
        self._write_table("history.csv", table)

    def read_feature_map(self) -> pd.DataFrame | None:
        """Under a protocol, a sample of training images: `id, label, logit, cosine, tsne_x, tsne_y`."""
        return self._read_table("feature_map.csv", _POINTS, ["label"]) if self._present(["feature_map.csv"]) else None

    def write_feature_map(self, table: pd.DataFrame) -> None:
        self._write_table("feature_map.csv", table)

    def read_image_digests(self) -> pd.DataFrame:
        """`id, digest`: a hash of each image's pixels, by which external validation knows an image seen before."""
        return self._read_table("image_digests.csv", texts=["id", "digest"])

    def write_image_digests(self, table: pd.DataFrame) -> None:
        self._write_table("image_digests.csv", table)

    def read_internal(self) -> pd.DataFrame | None:
        """Of an evaluation: its source run's test predictions, with their split's `label` and `group`."""
        columns = self.read_info().task.probability_columns
        return (
            self._read_table("internal.csv", columns, ["label", "group"]) if self._present(["internal.csv"]) else None
        )

    def write_internal(self, table: pd.DataFrame) -> None:
        self._write_table("internal.csv", table)

    def read_seen(self, fold: int | None) -> pd.DataFrame:
        """`id, group, digest` of the images that the model was trained, validated or calibrated on."""
        if self.read_info().kind == "calibration":
            return self._read_table("seen.csv", texts=["id", "group", "digest"])
        used = of_fold(self.read_split(), fold).query("split != 'test'")[["id", "group"]].drop_duplicates()
        return used.merge(self.read_image_digests(), how="left")

    def write_seen(self, table: pd.DataFrame) -> None:
        self._write_table("seen.csv", table)

    def read_mistakes(self) -> list[Mistake]:
        with explained(file := self.path / "mistakes.json"):
            return _Mistakes.model_validate_json(self.verified(file).read_bytes()).mistakes if file.exists() else []

    def write_mistakes(self, mistakes: list[Mistake]) -> None:
        with self.writing(self.path / "mistakes.json") as file:
            write_text(file, _Mistakes(mistakes=mistakes).model_dump_json())

    @property
    def _digests(self) -> Digests:
        return Digests(self.path / self.info_name)

    def _present(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if (self.path / name).exists()]

    def _digests_of(self, names: Iterable[str]) -> dict[str, str]:
        """A recorded digest stands, so that damage is never taken for the original."""
        recorded = self._digests.recorded()
        return {name: recorded.get(name) or digest_of(self.path / name) for name in self._present(names)}

    def _read_table(self, name: str, numbers: Iterable[str] = (), texts: Iterable[str] = ()) -> pd.DataFrame:
        with explained(file := self.path / name):
            completeness.check_text(self.verified(file))
            table = read_own_csv(file)
            if missing := [column for column in (*texts, *numbers) if column not in table]:
                raise damaged(file, f"it lacks the columns {listing(missing)}")
            return table.astype(dict.fromkeys(numbers, float) | ({"fold": int} if "fold" in table else {}))

    def _write_table(self, name: str, table: pd.DataFrame) -> None:
        with self.writing(self.path / name) as file:
            write_csv(file, table)
