"""`medlt.load` and `medlt.predict`: a finished run's answers for new images."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from medlt import console
from medlt.data.images.inputs import Inputs, Paths, Reading, find_inputs, read_batches
from medlt.devices import choose_device, reuse_freed_memory
from medlt.errors import MedltError, listing
from medlt.metrics.conformal import Conformal, fit_conformal, groups_needed
from medlt.reporting.results import read_results
from medlt.run.folder import Run
from medlt.trained.novelty import read_novelty
from medlt.trained.outputs import SaliencyFolder, streamed_to
from medlt.trained.scorer import Scorer

FLIPPED = "averaged over flips: not calibrated"
_FLIPS: dict[str, list[tuple[int, ...]]] = {"none": [], "horizontal": [(-1,)], "all": [(-1,), (-2,), (-1, -2)]}
_ROWS_PER_TABLE = 1024


def load(run: str | Path, *, fold: int | None = None, device: str = "auto") -> "Predictor":
    """Load a finished run once, to predict many times. A cross-validated run is an ensemble unless `fold` is named."""
    return Predictor(Run.open(run), fold, choose_device(device))


def predict(
    run: str | Path,
    paths: Paths,
    *,
    out: str | Path | None = None,
    fold: int | None = None,
    device: str = "auto",
    sensitivity: float = 0.95,
    flips: bool = False,
    saliency: str | Path | None = None,
) -> pd.DataFrame:
    """`load(run).predict(paths)` in one call."""
    predictor = load(run, fold=fold, device=device)
    return predictor.predict(paths, out=out, sensitivity=sensitivity, flips=flips, saliency=saliency)


def _tallied(tables: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    images = failed = unlike = 0
    first_error = ""
    for table in tables:
        errors = table["error"][table["error"] != ""]
        first_error = first_error or next(iter(errors), "")
        images, failed, unlike = images + len(table), failed + len(errors), unlike + table["unlike_training"].sum()
        yield table
    if failed:
        console.warn(f"{failed:,} of {images:,} images could not be read; see the column 'error'. {first_error}")
    if unlike:
        console.warn(f"{unlike:,} of {images:,} images are unlike the training data; see 'unlike_training'.")


class Predictor:
    """What `load` returns. `classes` and `predict` are its public parts."""

    def __init__(self, run: Run, fold: int | None, device: torch.device) -> None:
        reuse_freed_memory(device)
        self._run, self._device, self._model = run, device, Scorer(run, fold, device)
        self.classes = list(self._model.info.classes)
        self._novelty = [read_novelty(run.novelty_file, member.fitted.fold) for member in self._model.members]
        validation = read_results(run).validation
        self._validation = validation if fold is None else validation[validation.folds == fold]
        self._warned: set[str] = set()

    def predict(
        self,
        paths: Paths,
        *,
        out: str | Path | None = None,
        sensitivity: float = 0.95,
        flips: bool = False,
        saliency: str | Path | None = None,
    ) -> pd.DataFrame:
        """A row per image: `path, predicted, p_<code>..., error, conformal_set, unlike_training, note`.

        `paths` is a file, a folder or a list of them; a tuple in the list names one image's channels. `out` also
        writes the table as CSV. `sensitivity` is the level of the conformal sets, `flips` averages over mirror images,
        and `saliency` is a new folder for a map of each image.
        """
        return pd.concat(self._stream(paths, out, sensitivity, flips, saliency), ignore_index=True)

    def _stream(
        self, paths: Paths, out: str | Path | None, sensitivity: float, flips: bool, saliency: str | Path | None
    ) -> Iterator[pd.DataFrame]:
        """The table in pieces, so that a caller who keeps none needs no memory for it."""
        recipe, data_folder = self._model.recipe, self._model.info.data_folder
        if flips and recipe.augment.flip == "none":
            raise MedltError(f"--flips: {self._run.path} was trained without flips, so left and right may matter.")
        inputs, conformal = find_inputs(paths, recipe.image), self._conformal(sensitivity)
        kept = [*inputs.folders, *([Path(data_folder)] if data_folder else [])]
        maps = None if saliency is None else SaliencyFolder(Path(saliency), self._model, inputs, kept)
        caveats = self._model.caveats + [FLIPPED] * flips
        for caveat in caveats:
            self._warn_once(f"Each row is marked '{caveat}'.")
        if projections := self._model.projections:
            self._warn_once(f"{projections} Other input, or another order, gives meaningless answers.")
        if inputs.skipped:
            console.warn(f"Files in no image format that medlt reads get no row: {listing(inputs.skipped, 3)}.")
        tables = self._tables(inputs, conformal, _FLIPS[recipe.augment.flip] if flips else [], maps, "; ".join(caveats))
        return _tallied(tables if out is None else streamed_to(Path(out), tables, kept))

    def _conformal(self, level: float) -> Conformal:
        if not 0 < level < 1:
            raise MedltError(f"--sensitivity: expected a fraction between 0 and 1, such as 0.95, found {level}.")
        cases = self._validation
        conformal = fit_conformal(cases.probabilities, cases.labels, cases.groups, level)
        if conformal.too_few.any():
            supported = int(100 * conformal.supported_levels.min()) / 100
            self._warn_once(
                f"Every conformal set holds {listing(np.array(self.classes)[conformal.too_few])}: ruling a class out "
                f"at {level * 100:g}% takes {groups_needed(level)} independent validation cases of it."
                + f" The data supports --sensitivity {supported:g}."
                * (supported > 0)
            )
        return conformal

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            console.warn(text)

    def _tables(
        self, inputs: Inputs, conformal: Conformal, flips: list[tuple[int, ...]], maps: SaliencyFolder | None, note: str
    ) -> Iterator[pd.DataFrame]:
        model, rows = self._model, []
        texts = ["error", "conformal_set", "unlike_training", "note", *["saliency"] * bool(maps)]
        types = dict.fromkeys(["path", "predicted"], "object") | {f"p_{code}": "float" for code in self.classes}
        types |= dict.fromkeys(texts, "object") | {"unlike_training": "boolean"}
        blank = {column: "" for column, kind in types.items() if kind == "object"} | {"note": note}
        with console.progress("Predicting", len(inputs.sources)) as advance:
            for batch in read_batches(inputs.sources, model.recipe.image, model.members[0].batch_size):
                answers = self._answers([one for one in batch if not one.error], conformal, flips, maps)
                rows += [blank | {"path": r.path} | ({"error": r.error} if r.error else next(answers)) for r in batch]
                advance(len(batch))
                if len(rows) >= _ROWS_PER_TABLE:
                    yield pd.DataFrame(rows, columns=list(types)).astype(types)
                    rows = []
        if rows:
            yield pd.DataFrame(rows, columns=list(types)).astype(types)

    def _answers(
        self, batch: list[Reading], conformal: Conformal, flips: list[tuple[int, ...]], maps: SaliencyFolder | None
    ) -> Iterator[dict[str, Any]]:
        pixels = torch.stack([torch.as_tensor(reading.pixels) for reading in batch])
        scores = self._model.score(pixels, flips)
        probabilities, predicted = scores.probabilities, scores.calls.argmax(1)
        distances = np.mean(
            [n.relative_distance(d) for n, d in zip(self._novelty, scores.descriptions, strict=True)], axis=0
        )
        sets, codes = conformal.sets(probabilities), np.array(self.classes, dtype=object)
        for index, reading in enumerate(batch):
            yield {
                "predicted": codes[predicted[index]],
                **{f"p_{code}": value for code, value in zip(codes, probabilities[index], strict=True)},
                "conformal_set": " | ".join(codes[sets[index]]),
                "unlike_training": bool(distances[index] > 1),
                "saliency": maps.write(reading.path, pixels[index], int(predicted[index])) if maps else "",
            }
