"""`predict`'s table, made in pieces, so that a caller who keeps none needs no memory for it."""

from collections.abc import Callable, Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from medlt.data.images.case_inputs import as_cases
from medlt.data.images.dicom_ids import DICOM_IDS, dicom_ids
from medlt.data.images.path_tables import Images, ListedImages, list_images
from medlt.errors import MedltError, listing
from medlt.metrics.conformal import conformal_from
from medlt.model.novelty import are_unlike, read_novelty
from medlt.model.outputs import SaliencyFolder, streamed_to
from medlt.model.scorer import Scorer
from medlt.model.streaming import Scored, scored
from medlt.recipe.values import flatten_values
from medlt.run.alarms import Alarms
from medlt.run.contents import Contents

FLIPPED = "averaged over flips: not calibrated"
_FLIPS: dict[str, list[tuple[int, ...]]] = {"none": [], "horizontal": [(-1,)], "all": [(-1,), (-2,), (-1, -2)]}
_ROWS_PER_TABLE = 1024
Place = str | Path | None


class Predictor:
    """What `load` returns. It prints nothing, and several threads may share it."""

    def __init__(self, run: Contents, fold: int | None, device: torch.device, rule: str | None = None) -> None:
        self._scorer = Scorer(run, fold, device, rule)
        self._novelty, self._scores = read_novelty(run, self._scorer.model.members), run.read_validation_scores(fold)
        self.classes = list(self._scorer.info.classes)

    def predict(
        self,
        paths: Images,
        *,
        out: Place = None,
        sensitivity: float = 0.95,
        flips: bool = False,
        saliency: Place = None,
        data: Place = None,
        settings: Mapping[str, Any] | None = None,
        dicom_ids: bool = False,
        case: str | None = None,
    ) -> pd.DataFrame:
        """A row per image: `path, predicted, p_<code>..., error, conformal_set, unlike_training, note`, and then
        `risk_<question>...` and `alarm_<question or class>...`.

        `paths` is a file, a folder, a numpy array, a PIL image or a pydicom dataset, or a list of them; a tuple in the
        list holds one image's channels. It may also be a table of paths, as a file or a DataFrame, whose columns then
        come last. `data` is the folder that those paths start from, and `settings` may name `data.image_column`.

        A model of cases gives a row per case, with its `id` first and the `key_image` that counted most. A case is a
        folder, a tuple, or the rows of a table that agree in the column `case`, which is by default that of training.

        `out` also writes the table as CSV. `sensitivity` is the aim of the alarms and conformal sets, `flips` averages
        over mirror images, and `saliency` is a new folder for a map of each image. `dicom_ids` adds the study, series
        and instance UIDs and the accession number. `attrs["warnings"]` lists what the command line would warn of.
        """
        prediction = Prediction(self, paths, out, sensitivity, flips, saliency, data, settings, dicom_ids, case)
        return prediction.joined(list(prediction.tables()))

    def embed(self, paths: Images, *, case: str | None = None) -> np.ndarray:
        """The backbone's pooled features, with the rows that `predict` gives. Members stand side by side.

        An array has no cell for an error, so an image that cannot be read raises one.
        """
        return listed_embeddings(self, paths, None, None, case)[1]


class Prediction:
    """One call's work. Making it refuses what can be refused before an image is read."""

    def __init__(
        self,
        predictor: Predictor,
        paths: Images,
        out: Place,
        sensitivity: float,
        flips: bool,
        saliency: Place,
        data: Place,
        settings: Mapping[str, Any] | None,
        dicom_ids: bool,
        case: str | None = None,
    ) -> None:
        scorer = self.scorer = predictor._scorer
        trained_with = min((member.flip for member in scorer.model.members), key=list(_FLIPS).index)
        if flips and trained_with == "none":
            raise MedltError("--flips: this model was trained without flips, so left and right may matter.")
        self.alarms = Alarms(scorer.info, predictor._scores["known_cases"], scorer.model.risks, sensitivity)
        self.inputs = _listed(paths, scorer, data, settings, case)
        self.noun = "cases" if self.inputs.views else "images"
        self.out, self.novelty, self.adds_dicom_ids = out, predictor._novelty, dicom_ids
        self.conformal = conformal_from([*map(np.array, predictor._scores["conformal_scores"])], sensitivity)
        self.flips = _FLIPS[trained_with if flips else "none"]
        self.caveats = [*scorer.caveats, FLIPPED] if flips else scorer.caveats
        self.kept = [*self.inputs.folders, *([Path(scorer.info.data_folder)] if scorer.info.data_folder else [])]
        self.maps = None if saliency is None else SaliencyFolder(Path(saliency), scorer, self.inputs, self.kept)
        self.size, self.failed, self.unlike, self.first_error = len(self.inputs.images), 0, 0, ""

    def opening_warnings(self) -> Iterator[str]:
        if too_few := list(compress(self.scorer.task.codes, self.conformal.too_few)):
            yield f"Every conformal set holds {listing(too_few)}: the validation cases are too few to rule it out."
        yield from self.alarms.warnings()
        yield from (f"Each row is marked '{caveat}'." for caveat in self.caveats)
        if self.scorer.projections:
            yield f"{self.scorer.projections} Other input, or another order, gives meaningless answers."
        if self.inputs.skipped:
            yield f"Files in no image format that medlt reads get no row: {listing(self.inputs.skipped, 3)}."

    def closing_warnings(self) -> Iterator[str]:
        if self.failed:
            cause = self.first_error
            yield f"{self.failed:,} of {self.size:,} {self.noun} could not be read; see the column 'error'. {cause}"
        if self.unlike:
            yield f"{self.unlike:,} of {self.size:,} {self.noun} are unlike the training data; see 'unlike_training'."

    def tables(self, advance: Callable[[int], object] = lambda images: None) -> Iterator[pd.DataFrame]:
        tables = self._with_identities(self._tables(advance))
        return tables if self.out is None else streamed_to(Path(self.out), tables, self.kept)

    def joined(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        table = pd.concat(tables, ignore_index=not self.inputs.is_frame)
        table.attrs["warnings"] = [*self.opening_warnings(), *self.closing_warnings()]
        return table

    def _with_identities(self, tables: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Add what says whose each row is: the DICOM ids if asked for, and the columns of the user's table."""
        done = 0
        for table in tables:
            own, done = slice(done, done + len(table)), done + len(table)
            if self.adds_dicom_ids:
                table = table.join(pd.DataFrame(map(dicom_ids, self.inputs.images[own]), columns=DICOM_IDS))
            yield self.inputs.carried_into(table, own)

    def _tables(self, advance: Callable[[int], object]) -> Iterator[pd.DataFrame]:
        scorer, rows = self.scorer, []
        texts = ["error", "conformal_set", "unlike_training", "note", *(["saliency"] if self.maps else [])]
        texts += ["key_image"] if scorer.pooling else []
        first = [*(["id"] if self.inputs.views else []), "path", "predicted"]
        types = dict.fromkeys(first, "object") | dict.fromkeys(scorer.task.probability_columns, "float")
        types |= dict.fromkeys(texts, "object") | {"unlike_training": "boolean"}
        types |= dict.fromkeys(self.alarms.risk_columns, "float") | dict.fromkeys(self.alarms.columns, "boolean")
        blank = {column: "" for column, kind in types.items() if kind == "object"} | {"note": "; ".join(self.caveats)}
        for batch in scored(self.inputs, scorer, self.flips):
            answers = self._answers(batch)
            rows += [blank | row | ({} if row["error"] else next(answers)) for row in batch.facts]
            errors = [row["error"] for row in batch.facts if row["error"]]
            self.failed, self.first_error = self.failed + len(errors), self.first_error or next(iter(errors), "")
            advance(len(batch.facts))
            if len(rows) >= _ROWS_PER_TABLE:
                yield pd.DataFrame(rows, columns=list(types)).astype(types)
                rows = []
        if rows:
            yield pd.DataFrame(rows, columns=list(types)).astype(types)

    def _answers(self, batch: Scored) -> Iterator[dict[str, Any]]:
        task, scores = self.scorer.task, batch.scores
        assert scores
        probabilities, unlike = scores.probabilities, are_unlike(self.novelty, scores.descriptions)
        self.unlike += int(unlike.sum())
        columns: dict[str, Any] = {
            "predicted": task.cells(scores.calls),
            **dict(zip(task.probability_columns, probabilities.T, strict=True)),
            "conformal_set": [" | ".join(compress(task.codes, own)) for own in self.conformal.sets(probabilities)],
            "unlike_training": unlike,
            **self.alarms.table(probabilities),
        }
        if self.maps:
            paths = [row.get("id", row["path"]) for row in batch.facts if not row["error"]]
            each = zip(*batch.pixels(), strict=True)
            columns["saliency"] = list(map(self.maps.write, paths, each, scores.calls, probabilities))
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def listed_embeddings(
    predictor: Predictor, paths: Images, data: Place, settings: Mapping[str, Any] | None, case: str | None
) -> tuple[ListedImages, np.ndarray]:
    inputs, embeddings = _listed(paths, predictor._scorer, data, settings, case), []
    for batch in scored(inputs, predictor._scorer):
        if (error := next((row["error"] for row in batch.facts if row["error"]), "")) or not batch.scores:
            raise MedltError(error)
        embeddings.append(batch.scores.embeddings.copy())
    return inputs, np.concatenate(embeddings)


def _listed(
    paths: Images, scorer: Scorer, data: Place, settings: Mapping[str, Any] | None, case: str | None
) -> ListedImages:
    view = dict(flatten_values(settings or {})).get("data.view_column")
    return as_cases(list_images(paths, scorer.inputs[0], data, settings), scorer.pooling, case, view)
