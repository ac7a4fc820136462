"""`medlt train`: from a dataset's name to a finished run."""

import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from medlt import console, distributed
from medlt.data.corrections import copy_corrections
from medlt.data.manifest import Manifest
from medlt.data.sources.loading import load_card
from medlt.data.splits.stored import inherited_split_settings
from medlt.devices import choose_device, training_on
from medlt.files import require_outside
from medlt.planning.plan import make_plan
from medlt.planning.resolve import Request
from medlt.recipe.schema import Recipe
from medlt.reporting.formats.terminal import show_summary
from medlt.run.folder import RUNS_FOLDER, Run
from medlt.training.display import show_plan
from medlt.training.folds import PendingFold, next_fold, train_fold
from medlt.training.interruption import recording_stops
from medlt.training.resuming import recipe_to_continue
from medlt.training.scoring import score_run
from medlt.training.session import Session, dataset_name, open_session
from medlt.training.starting_run import inherited_settings
from medlt.training.stopwatch import add_time, phase, timed
from medlt.training.tracking import trackers


@timed()
@console.each_warning_once()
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
    if split_from := split_from or overrides.get("split.from_run"):
        overrides = inherited_split_settings(split_from, overrides)
    hardware = choose_device(device)

    with training_on(hardware), ExitStack() as held:
        chosen = Run(Path(out)) if out is not None else Run.latest() if resume else None
        stored = distributed.on_main(lambda: _find_stored(chosen, resume, held))
        named = recipe_to_continue(stored, recipe) if stored else recipe
        if init := init or overrides.get("init"):
            continuing = {**overrides, "init": str(Path(init).resolve())}
            overrides = continuing if isinstance(named, Recipe) else inherited_settings(init, overrides)
        if stored and data is None and stored.read_info().dataset == dataset_name(dataset):
            data = stored.read_info().data_folder
        plan = make_plan(Request(named, overrides, load_card(dataset), hardware), dataset, data, console.say)
        require_outside(chosen.path if chosen else RUNS_FOLDER, [plan.manifest.root])
        session = open_session(plan.recipe, plan.manifest, dataset, hardware, stored)
        show_plan(session.info, session.recipe, session.split)
        pending = next_fold(session, stored)  # before any writing, so that a refused model leaves no run behind
        run = stored or distributed.on_main(lambda: _create(chosen, session, plan.manifest, resume, held))
        if session.info.state == "finished":
            console.say(f"{run.path} is already finished.")
        else:
            with recording_stops(run):
                session.info.state = "running"
                distributed.on_main(lambda: run.write_info(session.info))
                if stored:  # a few settings may have changed
                    distributed.on_main(lambda: run.write_recipe(session.recipe))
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


def _create(run: Run | None, session: Session, manifest: Manifest, restarting: bool, held: ExitStack) -> Run:
    info, recipe = session.info, session.recipe
    run = run or Run.unused(f"{info.card.name}-{recipe.method}{'-ifl' if recipe.ifl else ''}")
    held.enter_context(run.locked())
    run.require_empty(restarting)  # again: reading the data took a while
    run.discard_unfinished()
    if recipe.data.corrections:
        copy_corrections(manifest, recipe.data, run.corrections_file)
        own = recipe.data.model_copy(update={"corrections": str(run.corrections_file.resolve())})
        recipe = recipe.model_copy(update={"data": own})
    if session.seen_earlier is not None:
        run.write_seen(session.seen_earlier)
    run.write_recipe(recipe)
    run.write_split(session.split)
    run.write_image_digests(session.images)
    run.write_info(info)
    return run


def _finish(run: Run, session: Session, pending: PendingFold | None) -> None:
    with trackers(session.recipe.trackers, run.tracker_folder) as log:
        while pending:
            train_fold(run, session, pending, log)
            pending = next_fold(session, run)
    with phase("scoring"):
        score_run(run, session)
    add_time(session.info)
    distributed.on_main(lambda: run.finish(session.info))
