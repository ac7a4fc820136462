"""`medlt bench`: every method with every seed, on one split."""

import io
import re
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from medlt import console
from medlt.data.sources.frames import Table, as_file, with_files
from medlt.data.sources.loading import load_card
from medlt.devices import choose_device
from medlt.errors import MedltError, listing
from medlt.files import require_outside
from medlt.jobs.train import train
from medlt.methods.base import Method
from medlt.methods.registry import find_method, method_name, methods_for
from medlt.planning.plan import Plan, make_plan
from medlt.planning.resolve import Request, default_recipe, resolve_recipe
from medlt.recipe.schema import PROBE, Recipe
from medlt.recipe.values import flatten_values
from medlt.reporting.bench.summary import BASELINE, summarise
from medlt.reporting.bench.table import Bench, show_grid, write_grid
from medlt.run.folder import RUNS_FOLDER, Run
from medlt.training.display import show_plan
from medlt.training.folds import next_fold
from medlt.training.resuming import continued_recipe, recipe_to_continue
from medlt.training.session import Session, open_session

_Methods = str | type[Method] | Iterable[str | type[Method]]
_WITH_IFL = "+ifl"
_SET_BY_THE_GRID = {"method": "--methods", "ifl": "--methods or --ifl", "seed": "--seeds"}


@dataclass(frozen=True)
class _Cell:
    name: str
    run: Run
    settings: dict[str, Any]
    recipe: Recipe


@console.each_warning_once()
def bench(
    dataset: Table,
    *,
    methods: _Methods,
    data: str | Path | None = None,
    seeds: int = 3,
    ifl: bool = False,
    recipe: str | Path | None = None,
    backbone: str | None = None,
    epochs: int | None = None,
    protocol: str | None = None,
    folds: int | None = None,
    task: str | None = None,
    device: str = "auto",
    settings: Mapping[str, Any] | None = None,
    no_test: bool = False,
    out: str | Path | None = None,
) -> Bench:
    """Train each of `methods` with seeds 0 to `seeds` − 1, and write a table and a plot that compare them with `ce`.

    A method is named as `bpaco` or `bpaco+ifl`, or given as its class, and `all` stands for every built-in one. A
    linear probe gets a row too. `folds` pools that many; with `no_test`, they leave the test split out. The other
    arguments are those of `medlt.train`. Called again, it trains only what `out` lacks.
    """
    if seeds < 1:
        raise MedltError(f"--seeds: expected 1 or more, found {seeds}.")
    flags: dict[str, Any] = {"backbone": backbone, "epochs": epochs}
    flags |= {"split.protocol": protocol, "split.folds": folds, "data.task": task}
    shared = {"mistakes_per_class": 0, **dict(flatten_values(with_files(settings)))}
    shared |= {name: value for name, value in flags.items() if value is not None}
    dataset = as_file(dataset)
    hardware, card = choose_device(device), load_card(dataset)
    recipe = recipe or default_recipe(hardware, card)
    if no_test:  # pooled folds are scored, but they leave the test split out
        has_folds = resolve_recipe(Request(recipe, _common(shared), card, hardware)).split.folds > 1
        shared |= {"split.keep_test": True} if has_folds else {"score_test": False}
    folder = Path(out) if out is not None else RUNS_FOLDER / f"bench-{_safe(Path(dataset).absolute().stem)}"
    shared = _as_begun(folder, recipe) | shared
    plan = make_plan(Request(recipe, _common(shared), card, hardware), dataset, data, console.say)
    require_outside(folder, [plan.manifest.root])
    with redirect_stdout(io.StringIO()):
        task = plan.manifest.card.task
        by_name = _settings_by_name(_expand(methods, ifl, task), shared, task)
        cells = [
            _cell(folder, name, own | {"seed": seed}, plan) for seed in range(seeds) for name, own in by_name.items()
        ]
        distinct = [cell for cell in cells if cell.name != PROBE or cell.recipe.seed == 0]
        pending = [cell for cell in distinct if not cell.run.exists() or cell.run.read_info().state != "finished"]
        session = _open_grid(folder, distinct, dataset, plan)
        for cell in {cell.name: cell for cell in pending}.values():
            _require_buildable(cell, session)

    console.say(f"{len(distinct)} runs with the recipe {plan.recipe.name}, {len(pending)} still to train, in {folder}")
    for number, cell in enumerate(pending, 1):
        console.say(f"Training {number} of {len(pending)}: {cell.name}, seed {cell.recipe.seed}")
        with redirect_stdout(io.StringIO()):
            train(
                dataset, data=data, recipe=recipe, device=device, settings=cell.settings, out=cell.run.path, resume=True
            )
        if number == 1:  # the split and the data's warnings, which all runs share
            show_plan(cell.run.read_info(), cell.run.read_recipe(), cell.run.read_split())
        if pending[number:] and pending[number].recipe.seed > cell.recipe.seed:
            write_grid(summarise(_runs_by_name(cells, cell.recipe.seed + 1)), folder)  # in case the rest never comes

    summary = summarise(_runs_by_name(cells, seeds))
    written = write_grid(summary, folder)
    show_grid(summary)
    console.say(f"Wrote {listing(written.files)}")
    return written


def _common(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that every method takes."""
    return {name: value for name, value in settings.items() if not name.startswith("method_options.")}


def _as_begun(folder: Path, recipe: str | Path) -> dict[str, Any]:
    """The settings that an earlier grid's runs share, in case a release has since changed the recipe of that name."""
    first = Run(folder / f"{BASELINE}-seed0")
    if not (first.exists() and isinstance(begun := recipe_to_continue(first, recipe), Recipe)):
        return {}
    settings = dict(flatten_values(begun.model_dump(mode="json", exclude={"method_options", *_SET_BY_THE_GRID})))
    return settings | {"data.corrections": first.read_info().corrections_source or begun.data.corrections}


def _expand(methods: _Methods, ifl: bool, task: str) -> list[str]:
    given = methods.split(",") if isinstance(methods, str) else [methods] if isinstance(methods, type) else [*methods]
    classes = {each for each in given if isinstance(each, type)}
    if len(set(map(method_name, classes))) < len(classes):
        raise MedltError("Expected each method's class to have a name of its own, found two with one name.")
    listed = [name.strip() for name in map(method_name, given) if name.strip()]
    if not listed:
        raise MedltError("--methods: expected names such as bpaco,ce+ifl, or all, found none. See 'medlt methods'.")
    names = [BASELINE]
    for name in (each for entry in listed for each in (methods_for(task) if entry == "all" else [entry])):
        method = name.removesuffix(_WITH_IFL)
        takes_ifl = find_method(method, task).why_no_ifl is None
        names += [name, method + _WITH_IFL] if ifl and takes_ifl else [name]
    return sorted(dict.fromkeys([*names, PROBE]), key=lambda name: name.removesuffix(_WITH_IFL) != BASELINE)


def _settings_by_name(names: list[str], shared: dict[str, Any], task: str) -> dict[str, dict[str, Any]]:
    """An option in `method_options` goes to the methods that have it. One that none has goes to all, to be refused."""
    for setting, flag in _SET_BY_THE_GRID.items():
        if setting in shared:
            raise MedltError(f"--set {setting}: the grid varies this itself. Use {flag}.")
    kinds = {name: find_method(name.removesuffix(_WITH_IFL), task) for name in names}
    options = {name: set(kind.Options.names("method_options.")) for name, kind in kinds.items()}
    claimed = set().union(*options.values())
    return {
        name: {key: value for key, value in shared.items() if key in options[name] or key not in claimed}
        | {"method": name.removesuffix(_WITH_IFL), "ifl": name.endswith(_WITH_IFL)}
        for name in names
    }


def _cell(folder: Path, name: str, settings: dict[str, Any], plan: Plan) -> _Cell:
    """The probe has a row of its own, and one run for all seeds. It never stands in for a method."""
    settings = settings | ({"epochs": 0, "min_steps": 0} if name == PROBE else {})
    settings |= {"probe": "start"} if plan.recipe.probe == "floor" else {}
    run = Run(folder / (PROBE if name == PROBE else f"{_safe(name)}-seed{settings['seed']}"))
    return _Cell(name, run, settings, resolve_recipe(replace(plan.request, overrides=settings), plan.facts))


def _safe(name: str) -> str:
    return re.sub(r"[^\w+-]", "-", name)


def _open_grid(folder: Path, cells: list[_Cell], dataset: str | Path, plan: Plan) -> Session:
    """The data and split that all runs share. Stored runs must have had the same, and the same settings and code."""
    stored, device = [cell for cell in cells if cell.run.exists()], plan.request.device
    if not stored:
        if folder.is_file() or set(folder.glob("[!.]*")) - {cells[0].run.path}:
            raise MedltError(f"--out {folder} is in use: expected a new or empty folder, or that of an earlier grid.")
        return open_session(cells[0].recipe, plan.manifest, dataset, device)
    cell = stored[0]
    try:
        session = open_session(cell.recipe, plan.manifest, dataset, device, cell.run)
        split = session.split
        if len(stored) < len(cells):  # a new run draws its own split, and a later release may draw another
            split = open_session(cell.recipe, plan.manifest, dataset, device).split
        for cell in stored:
            info = cell.run.read_info()
            continued_recipe(cell.run, cell.recipe.model_copy(update={"image": session.recipe.image}))
            if ":" in cell.recipe.method and "method" not in info.input_digests:
                raise MedltError("It kept no digest of your method's code, which may have been changed since.")
            extra_parts = cell.run.read_recipe().accumulate - cell.recipe.accumulate
            if extra_parts < 0 or (extra_parts and device.type == "cpu"):  # a GPU's memory may have asked for more
                raise MedltError("It was trained with another accumulate, which changes what a batch contrasts.")
            if info.data_fingerprint != session.info.data_fingerprint:
                raise MedltError(f"It was trained on other data than {stored[0].run.path.name}.")
            if _parts(cell.run.read_split()) != _parts(split):
                raise MedltError("It has another split than the grid's other runs have, or would now get.")
    except MedltError as error:
        advice = "Delete that run to train it again, or give a new grid another --out."
        raise MedltError(f"Cannot go on with {cell.run.path}: {error}\n{advice}") from error
    return session


def _parts(split: pd.DataFrame) -> set[tuple[Any, ...]]:
    return set(split.filter(["id", "split", "fold"]).itertuples(index=False, name=None))


def _require_buildable(cell: _Cell, session: Session) -> None:
    """Meet a clash between a method and the backbone now, and not after hours of training the others."""
    recipe = cell.recipe.model_copy(update={"image": session.recipe.image})
    try:
        next_fold(replace(session, recipe=recipe, info=session.info.model_copy(update={"models": []})), None)
    except MedltError as error:
        raise MedltError(f"Cannot train {cell.name}, so the grid was not begun: {error}") from error


def _runs_by_name(cells: list[_Cell], seeds: int) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {}
    for cell in cells:
        if cell.recipe.seed < seeds:
            runs.setdefault(cell.name, []).append(cell.run)
    return runs
