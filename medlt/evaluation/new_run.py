"""What every run has in common that trains nothing."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any

from medlt.errors import MedltError, listing
from medlt.files import require_outside
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.values import merge_values
from medlt.run.folder import RUNS_FOLDER, Run
from medlt.run.notices import Notice
from medlt.run.schema import RunInfo
from medlt.tasks.registry import task_for


def data_settings(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> DataSettings:
    values = merge_values({"data": base}, overrides)
    if others := [name for name in values if name != "data" or not isinstance(values[name], dict)]:
        raise MedltError(f"--set {others[0]}: the model is frozen, so only settings that start with 'data.' apply.")
    return DataSettings.parse(values["data"], "--set", "data.")


def gaps(card: Card, labels: Iterable[str], has_groups: bool) -> Iterator[Notice]:
    """What the scored data lacks."""
    truths = task_for(card).truths(labels)
    if absent := list(compress(card.codes, (truths == 0).any(0) & ~(truths == 1).any(0))):
        message = (
            f"The scored data holds no case of {listing(absent)}. Their sensitivity cannot be measured, "
            "and naming one of them counts as a mistake."
        )
        yield Notice(kind="absent_classes", level="warning", message=message)
    if not has_groups:
        yield Notice(
            kind="no_groups",
            level="warning",
            message="The scored data has no patient or lesion ids. If a patient has several images, the intervals are "
            "too narrow; and patients that the model was trained on cannot be recognised.",
            advice="Add a column with each image's patient.",
        )


def empty_target(out: str | Path | None) -> Run | None:
    """Refuse a folder that is in use before any work is done. What an interrupted attempt left may be replaced."""
    target = None if out is None else Run(Path(out))
    if target and target.exists():
        raise MedltError(f"{target.path} already holds a run. Choose another --out.")
    if target:
        target.require_empty(restarting=True)
    return target


@contextmanager
def new_run(target: Run | None, info: RunInfo) -> Iterator[Run]:
    """Yield the folder to fill. `run.json` comes last, so that half a run never opens."""
    if info.data_folder:
        require_outside(target.path if target else RUNS_FOLDER, [Path(info.data_folder)])
    run = target or Run.unused(f"{info.card.name}-{info.kind}")
    run.require_empty(restarting=True)  # before the lock, whose file tells an earlier attempt's leftovers
    with run.locked():
        run.require_empty(restarting=True)
        run.discard_unfinished()
        try:
            yield run
            run.finish(info)
        finally:
            run.discard_unfinished()
