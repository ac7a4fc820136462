"""`medlt train`: from a dataset's name to a finished run."""

import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any

from medlt import console, distributed
from medlt.data.corrections import copy_corrections
from medlt.data.manifest import Manifest
from medlt.data.sources.frames import Table, as_file
from medlt.data.sources.loading import load_card
from medlt.devices import choose_device, training_on
from medlt.files import require_outside
from medlt.methods.base import Method
from medlt.planning.durations import parse_duration
from medlt.planning.flags import overrides_from
from medlt.planning.plan import make_plan
from medlt.planning.planner import planned_session
from medlt.planning.resolve import Request
from medlt.recipe.schema import Recipe
from medlt.reporting.formats.terminal import show_summary
from medlt.run.folder import RUNS_FOLDER, Run
from medlt.training.display import show_plan
from medlt.training.folds import next_fold, train_fold
from medlt.training.interruption import recording_stops
from medlt.training.members import PendingMember
from medlt.training.refit import refit_model
from medlt.training.resuming import recipe_to_continue
from medlt.training.scoring import score_run
from medlt.training.session import Session, dataset_name, open_session
from medlt.training.starting_run import inherited_settings
from medlt.training.stopwatch import add_time, phase, timed
from medlt.training.tracking import trackers


@timed()
@console.each_warning_once()
def train(
    dataset: Table,
    *,
    data: str | Path | None = None,
    time: str | None = None,
    method: str | type[Method] | None = None,
    ifl: bool | None = None,
    recipe: str | Path | None = None,
    backbone: str | None = None,
    epochs: int | None = None,
    folds: int | None = None,
    refit: bool | None = None,
    ordinal: bool | None = None,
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
    case: str | None = None,
    hold_out: str | None = None,
    split_from: str | Path | None = None,
    corrections: Table | None = None,
) -> Path:
    """Train on `dataset` and return the run's folder.

    The arguments are those of `medlt train`; `settings` stands for `--set`, as in `{"image.size": 168}`.
    One that is left at None keeps the recipe's value.
    """
    started, overrides = monotonic(), overrides_from(locals())
    seconds, hardware, dataset = None if time is None else parse_duration(time), choose_device(device), as_file(dataset)

    with training_on(hardware), ExitStack() as held:
        chosen = Run(Path(out)) if out is not None else Run.latest() if resume else None
        stored = distributed.on_main(lambda: _find_stored(chosen, resume, held))
        named = recipe_to_continue(stored, None if seconds else recipe) if stored else recipe
        if stored and seconds:  # the time set the length of the recipe and of each member
            overrides.pop("members", None)
        if overrides.get("init") and not isinstance(named, Recipe):
            overrides = inherited_settings(overrides["init"], overrides)
        if stored and data is None and stored.read_info().dataset == dataset_name(dataset):
            data = stored.read_info().data_folder
        plan = make_plan(Request(named, overrides, load_card(dataset), hardware), dataset, data)
        require_outside(chosen.path if chosen else RUNS_FOLDER, [plan.manifest.root])
        if stored:  # it keeps its plan
            session = open_session(plan.recipe, plan.manifest, dataset, hardware, stored)
        else:
            session = planned_session(plan, dataset, seconds, started)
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


def _finish(run: Run, session: Session, pending: PendingMember | None) -> None:
    with trackers(session.recipe.trackers, run.tracker_folder) as log:
        while pending:
            train_fold(run, session, pending, log)
            pending = next_fold(session, run)
    if session.recipe.refit and not session.info.refitted:
        refit_model(run, session)
    with phase("scoring"):
        score_run(run, session)
    add_time(session.info)
    distributed.on_main(lambda: run.finish(session.info))
