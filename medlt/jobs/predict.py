"""`medlt.load` and `medlt.predict`: a finished run's answers for new images."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from medlt import console
from medlt.data.images.path_tables import Images
from medlt.devices import choose_device
from medlt.errors import MedltError
from medlt.model.prediction import Prediction, Predictor
from medlt.run.folder import Run


def load(run: str | Path, *, fold: int | None = None, device: str = "auto", rule: str | None = None) -> Predictor:
    """Load a finished run once, to predict many times. A cross-validated run is an ensemble unless `fold` is named.

    `rule` answers by another decision rule than the run's.
    """
    return Predictor(Run.open_model(run), fold, choose_device(device), rule)


def predict(
    run: str | Path,
    paths: Images,
    *,
    out: str | Path | None = None,
    fold: int | None = None,
    device: str = "auto",
    sensitivity: float = 0.95,
    flips: bool = False,
    saliency: str | Path | None = None,
    data: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    dicom_ids: bool = False,
    case: str | None = None,
    rule: str | None = None,
) -> pd.DataFrame:
    """`load(run).predict(paths)` in one call, with the command's warnings and progress."""
    predictor = load(run, fold=fold, device=device, rule=rule)
    prediction = Prediction(predictor, paths, out, sensitivity, flips, saliency, data, settings, dicom_ids, case)
    return prediction.joined(list(_aloud(prediction)))


def predict_to_file(predictor: Predictor, paths: Images, out: Path, **options: Any) -> str:
    """Keeps no table, so that any number of images fits in memory. Says how many were predicted."""
    prediction = Prediction(predictor, paths, out, **options)
    images = sum(map(len, _aloud(prediction)))
    if prediction.failed == images:
        raise MedltError(f"No {prediction.noun[:-1]} could be read; {out} gives each cause.")
    return f"{images - prediction.failed:,} of {images:,} {prediction.noun}"


def _aloud(prediction: Prediction) -> Iterator[pd.DataFrame]:
    for warning in prediction.opening_warnings():
        console.warn(warning)
    with console.progress("Predicting", prediction.size) as advance:
        yield from prediction.tables(advance)
    for warning in prediction.closing_warnings():
        console.warn(warning)
