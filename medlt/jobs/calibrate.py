"""`medlt calibrate`: a new run whose probabilities and thresholds suit a clinic's own cases."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from medlt.data.sources.frames import Table, as_file
from medlt.evaluation.applied_model import AppliedModel
from medlt.evaluation.local_cases import calibrate_model
from medlt.evaluation.new_run import empty_target
from medlt.jobs.evaluate import announced, with_flags
from medlt.run.folder import Run


def calibrate(
    run: str | Path,
    dataset: Table,
    *,
    data: str | Path | None = None,
    out: str | Path | None = None,
    fold: int | None = None,
    task: str | None = None,
    case: str | None = None,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Refit `run`'s probabilities and thresholds on `dataset`, and return the folder of the new run that holds them.

    A part of the dataset that is marked `test` is kept out of the fit, and scored. The options are `evaluate`'s.
    """
    target, folder, overrides = empty_target(out), Path(data) if data else None, with_flags(settings, task, case)
    applied = AppliedModel(
        Run.open(run).deployed(), fold, as_file(dataset), folder, overrides, device, target, whole=True
    )
    return announced(calibrate_model(applied))
