"""`medlt evaluate`: a new run that scores a trained model on other data, or another tool's probabilities."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from medlt import console
from medlt.data.sources.frames import Table, as_file, with_files
from medlt.errors import MedltError
from medlt.evaluation.new_run import empty_target
from medlt.evaluation.score_table import evaluate_table
from medlt.reporting.formats.terminal import show_summary
from medlt.run.folder import Run


def evaluate(
    run: Table,
    dataset: Table | None = None,
    *,
    data: str | Path | None = None,
    out: str | Path | None = None,
    fold: int | None = None,
    task: str | None = None,
    case: str | None = None,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Score `run`'s model on `dataset` with its calibration and thresholds frozen, and return the new run's folder.

    In place of a run, `run` may be a table of labels and probabilities; `dataset` is then an optional card that names
    the classes. `settings` stands for `--set`, and takes the `data` block, as in `{"data.label_column": "dx"}`.
    A cross-validated run is the mean of its folds unless `fold` is named.
    """
    run, dataset = as_file(run), as_file(dataset)
    target, overrides = empty_target(out), with_flags(settings, task, case)
    if Path(run).is_file():
        if data is not None or fold is not None or case:
            raise MedltError(f"--case, --data and --fold need a run with a model, found the table {run}.")
        target = evaluate_table(Path(run), dataset, overrides, target)
    elif not Path(run).exists():
        raise MedltError(f"Expected a run folder or a table of labels and probabilities, found nothing at '{run}'.")
    else:
        source = Run.open(run).deployed()
        if dataset is None:
            raise MedltError(f"Expected a dataset to score {run} on, as in: medlt evaluate {run} DATASET --out RUN2")
        from medlt.evaluation.applied_model import AppliedModel  # a table needs no torch
        from medlt.evaluation.new_images import evaluate_model

        folder = Path(data) if data else None
        target = evaluate_model(AppliedModel(source, fold, dataset, folder, overrides, device, target, whole=False))
    return announced(target)


def with_flags(settings: Mapping[str, Any] | None, task: str | None, case: str | None) -> dict[str, Any]:
    flags = {"data.task": task, "data.case_column": case}
    return with_files(settings) | {name: value for name, value in flags.items() if value}


def announced(run: Run) -> Path:
    for notice in run.read_info().notices:
        if notice.level == "note":
            console.say(notice.message)
    show_summary(run)
    return run.path
