"""`medlt export`: a run's model for use without medlt."""

from importlib.util import find_spec
from pathlib import Path

import torch

from medlt import console
from medlt.errors import MedltError, missing_extra, nearest
from medlt.exporters.bundle import write_bundle
from medlt.exporters.description import describe_model
from medlt.exporters.onnx_model import input_settings, takes_any_size, to_onnx
from medlt.files import require_outside, write_bytes
from medlt.model.scorer import Scorer
from medlt.run.alarms import Alarms
from medlt.run.folder import Run

FORMATS = ("onnx", "bundle")


def export(
    run: str | Path,
    *,
    out: str | Path,
    format: str = "onnx",
    fold: int | None = None,
    sensitivity: float = 0.95,
    rule: str | None = None,
) -> Path:
    """Write the model as an ONNX file or as a MONAI bundle's folder, and return `out`.

    A cross-validated run is exported as an ensemble unless `fold` is named. `sensitivity` is the aim of the alarms.
    `rule` answers by another decision rule than the run's.
    """
    out, source = Path(out), Run.open_model(run)
    if format not in FORMATS:
        raise MedltError(f"Unknown --format '{format}'. {nearest(str(format), FORMATS)}")
    if format == "onnx" and (out.suffix.lower() != ".onnx" or out.is_dir()):
        raise MedltError(f"--out: expected a file name that ends in .onnx, found {out}.")
    if format == "bundle" and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise MedltError(f"--out {out} is in use: expected a new or empty folder.")
    if data_folder := source.read_info().data_folder:
        require_outside(out, [Path(data_folder)])
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise missing_extra("Exporting a model", "onnx")

    model = Scorer(source, fold, torch.device("cpu"), rule)
    if format == "bundle" and model.pooling and model.pooling.joins_files:
        raise MedltError(
            "A bundle scores one file at a time, and this model takes cases of several. Use --format onnx."
        )
    rules = Alarms(model.info, source.read_validation_scores(fold)["known_cases"], model.model.risks, sensitivity)
    inputs = input_settings(model, in_bundle=format == "bundle")
    description = describe_model(model, rules, inputs)
    content = to_onnx(model, rules, inputs, description)
    if format == "onnx":
        write_bytes(out, content)
    else:
        write_bundle(out, content, description, model)
    for warning in rules.warnings():
        console.warn(warning)
    for caveat in model.caveats:
        console.warn(f"The export is marked '{caveat}'.")
    if format == "onnx" and not all(map(takes_any_size, model.inputs)):
        console.warn(
            "An ONNX file cannot hold this run's fundus crop or volume resampling, so it takes only images that are "
            "already prepared. To go from files to the run's own probabilities, use --format bundle."
        )
    return out
