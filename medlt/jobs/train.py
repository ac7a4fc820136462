"""`medlt train`: from a dataset's name to a finished run."""

import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from medlt import console, distributed
from medlt.data.sources.loading import load_card
from medlt.data.splits.stored import inherited_split_settings
from medlt.devices import choose_device, training_on
from medlt.files import require_outside
from medlt.reporting.formats.terminal import show_summary
from medlt.run.folder import RUNS_FOLDER, Run
from medlt.training.configuration import continues, default_recipe, recipe_values
from medlt.training.display import show_plan
from medlt.training.folds import PendingFold, next_fold, train_fold
from medlt.training.interruption import recording_stops
from medlt.training.scoring import score_run
from medlt.training.session import Session, dataset_name, open_session
from medlt.training.starting_run import inherited_settings
from medlt.training.stopwatch import add_time, phase, timed
from medlt.training.tracking import trackers


@timed()
def train(
    dataset: str | Path,
    *,
    data: str | Path | None = None,
    method: str | None = None,
    ifl: bool | None = None,
    recipe: str | Path | None = None,
    backbone: str | None = None,
    epochs: int | None = None,
    folds: int | None = None,
    protocol: str | None = None,
    seed: int | None = None,
    split_seed: int | None = None,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
    no_test: bool = False,
    out: str | Path | None = None,
    resume: bool = False,
    init: str | Path | None = None,
    task: str | None = None,
    hold_out: str | None = None,
    split_from: str | Path | None = None,
    corrections: str | Path | None = None,
) -> Path:
    """Train on `dataset` and return the run's folder.

    The arguments are those of `medlt train`; `settings` stands for `--set`, as in `{"image.size": 168}`.
    One that is left at None keeps the recipe's value.
    """
    flags: dict[str, Any] = {"method": method, "ifl": ifl, "backbone": backbone, "epochs": epochs, "seed": seed}
    flags |= {"split.folds": folds, "split.protocol": protocol, "split.seed": split_seed}
    flags |= {"data.task": task, "data.corrections": corrections, "split.hold_out": hold_out}
    flags |= {"score_test": False} if no_test else {}
    overrides = {**(settings or {}), **{name: value for name, value in flags.items() if value is not None}}
    if file := overrides.get("data.corrections"):
        overrides["data.corrections"] = str(Path(file).expanduser().resolve())
    if overrides.get("split.hold_out"):
        overrides.setdefault("split.folds", 1)  # in place of a card's
    if split_from := split_from or overrides.get("split.from_run"):
        overrides = inherited_split_settings(split_from, overrides)
    hardware = choose_device(device)

    with training_on(hardware), ExitStack() as held:
        chosen = Run(Path(out)) if out is not None else Run.latest() if resume else None
        stored = distributed.on_main(lambda: _find_stored(chosen, resume, held))
        if init := init or (None if stored else overrides.get("init")):
            overrides = inherited_settings(init, overrides)
        if stored and continues(stored.read_recipe(), recipe):
            base = stored.read_recipe().model_dump(mode="json")
        else:
            card = load_card(dataset)
            base = recipe_values(recipe or default_recipe(hardware, card), card)
        if stored and data is None and stored.read_info().dataset == dataset_name(dataset):
            data = stored.read_info().data_folder
        session = open_session(dataset, Path(data) if data else None, base, overrides, hardware, stored)
        show_plan(session.info, session.recipe, session.split)
        pending = next_fold(session, stored)  # before any writing, so that a refused model leaves no run behind
        run = stored or distributed.on_main(lambda: _create(chosen, session, resume, held))
        if session.info.state == "finished":
            console.say(f"{run.path} is already finished.")
        else:
            with recording_stops(run):
                _finish(run, session, pending)
        distributed.on_main(lambda: show_summary(run))
        console.say(f"Saved in {run.path}. Next: medlt report {shlex.quote(str(run.path))}", style="bold")
    return run.path


def _find_stored(run: Run | None, resume: bool, held: ExitStack) -> Run | None:
    """The run to continue, locked. `--resume` with no run there starts one, so a job script can always pass it."""
    if run and resume and run.exists():
        held.enter_context(run.locked())
        run.verify()
        return run
    if run:
        run.require_empty(restarting=resume)
    return None


def _create(run: Run | None, session: Session, restarting: bool, held: ExitStack) -> Run:
    info, recipe = session.info, session.recipe
    if info.data_folder:
        require_outside(run.path if run else RUNS_FOLDER, [Path(info.data_folder)])
    run = run or Run.unused(f"{info.card.name}-{recipe.method}{'-ifl' if recipe.ifl else ''}")
    held.enter_context(run.locked())
    run.require_empty(restarting)  # again: reading the data took a while
    run.discard_unfinished()
    run.write_recipe(recipe)
    run.write_split(session.split)
    run.write_image_digests(session.digests)
    run.write_info(info)
    return run


def _finish(run: Run, session: Session, pending: PendingFold | None) -> None:
    info = session.info
    info.state = "running"
    distributed.on_main(lambda: run.write_info(info))
    distributed.on_main(lambda: run.write_recipe(session.recipe))  # a few settings may have changed on resuming
    with trackers(session.recipe.trackers, run.tracker_folder) as log:
        while pending:
            train_fold(run, session, pending, log)
            pending = next_fold(session, run)
    with phase("scoring"):
        score_run(run, session)
    add_time(info)
    distributed.on_main(lambda: run.finish(info))
