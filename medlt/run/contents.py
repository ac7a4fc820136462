"""The files of a run: the only code that knows their names. Each is checked against its digest as it is read."""

import json
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import yaml
from pydantic import BaseModel

from medlt.errors import MedltError, listing
from medlt.files import read_own_csv, write_csv, write_text
from medlt.recipe.values import read_recipe_values, split_local
from medlt.run.attributes import Attribute
from medlt.run.digests import Digests, damaged, digest_of, explained
from medlt.run.migrations import migrated
from medlt.run.schema import Mistake, RunInfo
from medlt.run.sharing import model_description, validation_scores

MODEL_FILES = ("model.json", "model.safetensors", "novelty.safetensors")  # these name no patient
SCORED_FILES = (
    *MODEL_FILES,
    *("recipe.yaml", "local.yaml", "corrections.csv", "split.csv", "image_digests.csv", "seen.csv"),
    *("predictions.csv", "calibration.csv", "internal.csv", "before.csv", "mistakes.json", "attributes.json"),
)
_FILES = (*SCORED_FILES, "history.csv", "feature_map.csv", "attention.csv")  # a checkpoint has its own digest
_VALIDATION = ["val_log_loss", "val_balanced_accuracy"]
_POINTS = ["logit", "cosine", "tsne_x", "tsne_y"]
SEEN_COLUMNS = ["id", "group", "digest", "signature", "split"]
_UNKNOWN = pd.DataFrame({"id": [""]})  # stands for seen images of which there is no record
DIGEST_LENGTH = 16  # the part of an image's digest that a shared model keeps


class _Mistakes(BaseModel):
    mistakes: list[Mistake]


class _Attributes(BaseModel):
    attributes: list[Attribute]


def of_fold(table: pd.DataFrame, fold: int | None) -> pd.DataFrame:
    """The rows of one fold. With None, or in a table without folds, all rows."""
    return table[table["fold"] == fold] if fold and "fold" in table else table


def with_split(predictions: pd.DataFrame, split: pd.DataFrame) -> pd.DataFrame:
    """Each prediction with its `group`, and with the split's `label`, which also marks unknown findings."""
    keys = list(split.filter(["fold", "id", "split"]))
    return predictions.drop(columns="label").merge(split[[*keys, "label", "group"]], on=keys)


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
    def recipe_file(self) -> Path:
        return self.path / "recipe.yaml"

    @property
    def corrections_file(self) -> Path:
        return self.path / "corrections.csv"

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

    def read_info(self) -> RunInfo:
        with explained(file := self.path / self.info_name):
            if not self.exists() and self.model_file.exists():
                raise MedltError(
                    f"{self.path} holds a model without its run.json: it can only predict and be exported."
                )
            if not self.exists():
                raise MedltError(f"{self.path} is not a run: expected a folder with run.json, made by 'medlt train'.")
            return RunInfo.model_validate(migrated(json.loads(file.read_bytes()), file))

    def write_info(self, info: RunInfo) -> None:
        self._digests.store(json.loads(info.model_dump_json()), self._digests_of(_FILES))

    def finish(self, info: RunInfo) -> None:
        """Describe the model for sharing, and then mark the run as finished."""
        info.state = "finished"
        if (deployed := info.deployed()).models:
            values: dict[str, Any] = model_description(deployed) | {"conformal_scores": {}, "known_cases": {}}
            for fold in {None, *(model.fold for model in deployed.models if info.kind == "training")}:
                for kind, scores in validation_scores(deployed, self.read_validation(info, fold), fold).items():
                    values[kind][str(fold or "all")] = scores
            digests = self.read_seen(info, None)["digest"]  # a case lists those of all its images
            values["seen_pixels"] = sorted({own[:DIGEST_LENGTH] for cell in digests for own in cell.split(" ")})
            with self.writing(self.model_file) as file:
                write_text(file, json.dumps(values | {"digests": self._digests_of(MODEL_FILES[1:])}))
        self.write_info(info)

    def read_validation_scores(self, fold: int | None) -> dict[str, list[Any]]:
        """`conformal_scores` and `known_cases`, of one fold or of all. Format 1 has them only in its tables."""
        if not self.model_file.exists():
            return validation_scores(info := self.read_info(), self.read_validation(info, fold), fold)
        with explained(self.model_file):
            stored = json.loads(self.verified(self.model_file).read_bytes())
            return {kind: stored[kind][str(fold or "all")] for kind in ("conformal_scores", "known_cases")}

    def read_validation(self, info: RunInfo, fold: int | None) -> pd.DataFrame:
        """The predictions that the model's thresholds are set on, `with_split`."""
        if info.cross_fits:
            rows = self._read_table("calibration.csv", info.task.probability_columns, ["id", "label", "group"])
        else:
            rows = with_split(self._read_table("predictions.csv", info.task.probability_columns), self.read_split())
        return of_fold(rows[rows["split"] == "val"], fold).sort_values(list(rows.filter(["fold", "id"])))

    def write_validation(self, table: pd.DataFrame) -> None:
        self._write_table("calibration.csv", table)

    def read_recipe_values(self) -> dict[str, Any]:
        for name in self._present(["local.yaml"]):
            self.verified(self.path / name)
        return read_recipe_values(self.verified(self.recipe_file))

    def write_recipe_values(self, values: Mapping[str, Any]) -> None:
        shared, local = split_local({name: value for name, value in values.items() if name != "extends"})
        if local.get("data", {}).get("corrections") == str(self.corrections_file.resolve()):
            local["data"]["corrections"] = self.corrections_file.name  # so that the run can move
        files = {"local.yaml": local, "recipe.yaml": shared | {"local_settings": "local.yaml"}}
        for name, content in (files if local else {"recipe.yaml": shared}).items():
            with self.writing(self.path / name) as file:
                write_text(file, yaml.safe_dump(content, sort_keys=False))

    def read_split(self) -> pd.DataFrame:
        """`id, label, group, split`, `fold` when cross-validating (then a row per image and fold), and metadata."""
        return self._read_table("split.csv", texts=["id", "label", "group", "split"])

    def write_split(self, table: pd.DataFrame) -> None:
        self._write_table("split.csv", table)

    def read_predictions(self) -> pd.DataFrame:
        """`id, split, label, predicted, method_predicted, p_<code>...`, and `fold` when cross-validating."""
        columns = self.read_info().task.probability_columns
        return self._read_table("predictions.csv", columns, ["id", "split", "label", "predicted"])

    def write_predictions(self, table: pd.DataFrame) -> None:
        self._write_table("predictions.csv", table)

    def read_attention(self) -> pd.DataFrame:
        """`id, image, weight`: how much each picture counted in its case. Empty unless the model pools pictures."""
        table = self._read_optional("attention.csv", ["weight"], ["id", "image"])
        return pd.DataFrame(columns=["id", "image", "weight"]) if table is None else table

    def write_attention(self, table: pd.DataFrame) -> None:
        self._write_table("attention.csv", table)

    def read_history(self) -> pd.DataFrame:
        """A row per epoch: `epoch, stage, loss, val_log_loss, val_balanced_accuracy, seconds, images_per_second`.

        It has `fold` too when cross-validating and `member` for several, and is empty for a run that trained nothing.
        An epoch that `validate_every` skipped has no validation figures.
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
        return self._read_optional("feature_map.csv", _POINTS, ["label"])

    def write_feature_map(self, table: pd.DataFrame) -> None:
        self._write_table("feature_map.csv", table)

    def read_image_digests(self) -> pd.DataFrame:
        """`id` and the `digest` of its pixels. From format 3 on, all the columns of `model.seen.identities`."""
        return self._read_table("image_digests.csv", texts=["id", "digest"])

    def write_image_digests(self, table: pd.DataFrame) -> None:
        self._write_table("image_digests.csv", table)

    def read_internal(self) -> pd.DataFrame | None:
        """Of an evaluation: its source run's test predictions, `with_split`."""
        return self._read_optional("internal.csv", self.read_info().task.probability_columns, ["label", "group"])

    def write_internal(self, table: pd.DataFrame) -> None:
        self._write_table("internal.csv", table)

    def read_before(self) -> pd.DataFrame | None:
        """Of a calibration: its test cases and its source's validation cases, scored by the source, `with_split`."""
        return self._read_optional("before.csv", self.read_info().task.probability_columns, ["label", "group"])

    def write_before(self, table: pd.DataFrame) -> None:
        self._write_table("before.csv", table)

    def read_seen(self, info: RunInfo, fold: int | None) -> pd.DataFrame:
        """`SEEN_COLUMNS` of every image that the model's whole line was trained, validated or calibrated on.

        What is not known is empty. So a row with no `id` means that some of the line's patients are unknown.
        """
        if len(self._present(["split.csv", "image_digests.csv"])) < 2:  # a shared model
            with explained(self.model_file):
                shared = json.loads(self.model_file.read_bytes()) if self.model_file.exists() else {}
            return _seen_table([pd.DataFrame({"digest": shared.get("seen_pixels") or [""], "split": "train"})])
        parts = []
        if info.kind == "training":
            split = self.read_split().assign(**{"split": "train"} if info.refitted else {})
            own = of_fold(split, fold).query("split != 'test'")[["id", "group", "split"]].drop_duplicates()
            images = self.read_image_digests()
            own = own.drop(columns="group") if "group" in images or not info.has_groups else own
            parts.append(own.merge(images))
        if self._present(["seen.csv"]) or "seen.csv" in self._digests.recorded():
            parts.append(self._read_table("seen.csv", texts=["id", "group", "digest"]))
        if not parts:  # an evaluation of format 1 or 2
            parts.append(_UNKNOWN)
        if info.unrecorded_start:
            parts.append(_seen_by_first_fold(Contents(Path(info.unrecorded_start)), self.path))
        return _seen_table(parts)

    def write_seen(self, table: pd.DataFrame) -> None:
        """All that the line has seen, apart from a training run's own split."""
        self._write_table("seen.csv", table)

    @property
    def _digests(self) -> Digests:
        return Digests(self.path / self.info_name)

    def read_mistakes(self) -> list[Mistake]:
        with explained(file := self.path / "mistakes.json"):
            return _Mistakes.model_validate_json(self.verified(file).read_bytes()).mistakes if file.exists() else []

    def write_mistakes(self, mistakes: list[Mistake]) -> None:
        with self.writing(self.path / "mistakes.json") as file:
            write_text(file, _Mistakes(mistakes=mistakes).model_dump_json())

    def read_attributes(self) -> list[Attribute] | None:
        """None for another tool's table, and for a run of format 3 or earlier."""
        with explained(file := self.path / "attributes.json"):
            return (
                _Attributes.model_validate_json(self.verified(file).read_bytes()).attributes if file.exists() else None
            )

    def write_attributes(self, attributes: list[Attribute]) -> None:
        with self.writing(self.path / "attributes.json") as file:
            write_text(file, _Attributes(attributes=attributes).model_dump_json())

    def _present(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if (self.path / name).exists()]

    def _digests_of(self, names: Iterable[str]) -> dict[str, str]:
        """A recorded digest is kept, so that a damaged file never gets a fresh one."""
        recorded = self._digests.recorded()
        return {name: recorded.get(name) or digest_of(self.path / name) for name in self._present(names)}

    def _read_table(self, name: str, numbers: Iterable[str] = (), texts: Iterable[str] = ()) -> pd.DataFrame:
        with explained(file := self.path / name):
            table = read_own_csv(self.verified(file))
            if missing := [column for column in (*texts, *numbers) if column not in table]:
                raise damaged(file, f"it lacks the columns {listing(missing)}")
            return table.astype(dict.fromkeys(numbers, float) | ({"fold": int} if "fold" in table else {}))

    def _read_optional(self, name: str, numbers: Iterable[str], texts: Iterable[str]) -> pd.DataFrame | None:
        return self._read_table(name, numbers, texts) if self._present([name]) else None

    def _write_table(self, name: str, table: pd.DataFrame) -> None:
        with self.writing(self.path / name) as file:
            write_csv(file, table)


def _seen_table(parts: list[pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(parts, ignore_index=True).reindex(columns=SEEN_COLUMNS).astype(object)
    return table.fillna({"split": "train"}).fillna("").drop_duplicates(ignore_index=True)


def _seen_by_first_fold(earlier: Contents, successor: Path) -> pd.DataFrame:
    """Formats 1 and 2 only named the run that they started from, which may since have gone."""
    if not earlier.exists() or earlier.path == successor.resolve():
        return _UNKNOWN
    return earlier.read_seen(info := earlier.read_info(), info.models[0].fold if info.models else None)
