"""`medlt plan`: what `medlt train` would train, and why."""

from collections.abc import Mapping
from pathlib import Path
from time import monotonic
from typing import Any

import yaml

from medlt import console
from medlt.data.sources.frames import Table, as_file
from medlt.data.sources.loading import load_card
from medlt.devices import choose_device, training_on
from medlt.errors import MedltError
from medlt.files import require_outside, write_text
from medlt.methods.base import Method
from medlt.planning.durations import parse_duration
from medlt.planning.flags import overrides_from
from medlt.planning.plan import make_plan
from medlt.planning.planner import planned_session
from medlt.planning.resolve import Request
from medlt.training.display import show_plan
from medlt.training.starting_run import inherited_settings

_HEADING = "# Made by medlt plan. To train it: medlt train DATASET --recipe THIS_FILE\n"


@console.each_warning_once()
def plan(
    dataset: Table,
    *,
    data: str | Path | None = None,
    time: str | None = None,
    out: str | Path | None = None,
    method: str | type[Method] | None = None,
    ifl: bool | None = None,
    backbone: str | None = None,
    epochs: int | None = None,
    folds: int | None = None,
    refit: bool | None = None,
    ordinal: bool | None = None,
    task: str | None = None,
    case: str | None = None,
    hold_out: str | None = None,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Print the plan that `medlt.train` would follow with these arguments, and return its recipe's settings.

    `out` also writes them as a recipe file, which repeats that training on any machine.
    """
    started, overrides = monotonic(), overrides_from(locals())
    seconds, hardware, dataset = None if time is None else parse_duration(time), choose_device(device), as_file(dataset)
    if out is not None:
        _require_free(Path(out))
    if init := overrides.get("init"):
        overrides = inherited_settings(init, overrides)
    with training_on(hardware):
        draft = make_plan(Request(None, overrides, load_card(dataset), hardware), dataset, data)
        if out is not None:
            require_outside(Path(out), [draft.manifest.root])
        session = planned_session(draft, dataset, seconds, started)
    show_plan(session.info, session.recipe, session.split)
    values = session.recipe.model_dump(mode="json")
    if out is not None:
        write_text(Path(out), _HEADING + yaml.safe_dump(values, sort_keys=False))
        console.say(f"Wrote {out}. To follow it, give 'medlt train' the same data and --recipe {out}", style="bold")
    return values


def _require_free(out: Path) -> None:
    if out.suffix.lower() not in (".yaml", ".yml") or out.is_dir():
        raise MedltError(f"--out: expected a file name that ends in .yaml, found {out}.")
    if out.exists() and not out.read_bytes().startswith(_HEADING.strip().encode()):
        raise MedltError(f"--out {out} would replace a file that holds no plan. Choose another name.")
