"""`medlt bench`: every method with every seed, on one split."""

import io
import re
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from medlt import console
from medlt.data.sources.loading import load_card, load_manifest
from medlt.devices import choose_device
from medlt.errors import MedltError, listing
from medlt.jobs.train import train
from medlt.methods.registry import find_method, methods_for
from medlt.recipe.schema import PROBE, Recipe
from medlt.recipe.values import flatten_values, merge_values
from medlt.reporting.bench.summary import BASELINE, summarise
from medlt.reporting.bench.table import Bench, show_grid, write_grid
from medlt.run.folder import RUNS_FOLDER, Run
from medlt.training.configuration import continues, default_recipe, recipe_values, require_same_settings, resolve_recipe
from medlt.training.display import show_plan
from medlt.training.folds import next_fold
from medlt.training.session import Session, open_session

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
    dataset: str | Path,
    *,
    methods: str | Iterable[str],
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

    A method is named as `bpaco` or `bpaco+ifl`, and `all` stands for every built-in one. A linear probe gets a row
    too. `folds` pools that many; with `no_test`, they leave the test split out. The other arguments are those of
    `medlt.train`. Called again, it trains only what `out` lacks.
    """
    if seeds < 1:
        raise MedltError(f"--seeds: expected 1 or more, found {seeds}.")
    flags = {
        "backbone": backbone,
        "epochs": epochs,
        "split.protocol": protocol,
        "split.folds": folds,
        "data.task": task,
    }
    shared = {"mistakes_per_class": 0, **dict(flatten_values(settings or {}))}
    shared |= {name: value for name, value in flags.items() if value is not None}
    if no_test:
        shared |= {"split.keep_test": True} if shared.get("split.folds", 1) != 1 else {"score_test": False}
    hardware, card = choose_device(device), load_card(dataset)
    recipe = recipe or default_recipe(hardware, card)
    base = recipe_values(recipe, card)
    folder = Path(out) if out is not None else RUNS_FOLDER / f"bench-{_safe(Path(dataset).absolute().stem)}"
    shared, data = _as_begun(folder, recipe) | shared, Path(data) if data else None
    with redirect_stdout(io.StringIO()):
        of_data = {name: value for name, value in shared.items() if name.startswith("data.")}
        found = load_manifest(dataset, data, resolve_recipe(base, of_data).data).card
        task, base = found.task, base if card else merge_values(found.recipe, base)  # as training does
        by_name = _settings_by_name(_expand(methods, ifl, task), shared, task)
        cells = [
            _cell(folder, name, own | {"seed": seed}, base, task)
            for seed in range(seeds)
            for name, own in by_name.items()
        ]
        distinct = [cell for cell in cells if cell.name != PROBE or cell.recipe.seed == 0]
        pending = [cell for cell in distinct if not cell.run.exists() or cell.run.read_info().state != "finished"]
        session = _open_grid(folder, distinct, dataset, data, base, hardware)
        for cell in {cell.name: cell for cell in pending}.values():
            _require_buildable(cell, session, base)

    console.say(f"{len(distinct)} runs with the recipe {base['name']}, {len(pending)} still to train, in {folder}")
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


def _as_begun(folder: Path, recipe: str | Path) -> dict[str, Any]:
    """The settings that an earlier grid's runs share, in case a release has since changed the recipe of that name."""
    first = Run(folder / f"{BASELINE}-seed0")
    if not (first.exists() and continues(first.read_recipe(), recipe)):
        return {}
    return dict(
        flatten_values(first.read_recipe().model_dump(mode="json", exclude={"method_options", *_SET_BY_THE_GRID}))
    )


def _expand(methods: str | Iterable[str], ifl: bool, task: str) -> list[str]:
    listed = [name.strip() for name in (methods.split(",") if isinstance(methods, str) else methods) if name.strip()]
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


def _cell(folder: Path, name: str, settings: dict[str, Any], base: Mapping[str, Any], task: str) -> _Cell:
    """The probe has a row of its own, and one run for all seeds. It never stands in for a method."""
    if name == PROBE:
        settings = settings | {"epochs": 0, "min_steps": 0}
    if resolve_recipe(base, settings, task=task).probe == "floor":
        settings = settings | {"probe": "start"}
    run = Run(folder / (PROBE if name == PROBE else f"{_safe(name)}-seed{settings['seed']}"))
    return _Cell(name, run, settings, resolve_recipe(base, settings, task=task))


def _safe(name: str) -> str:
    return re.sub(r"[^\w+-]", "-", name)


def _open_grid(
    folder: Path,
    cells: list[_Cell],
    dataset: str | Path,
    data: Path | None,
    base: Mapping[str, Any],
    device: torch.device,
) -> Session:
    """The data and split that all runs share. Stored runs must have had the same, and the same settings."""
    stored = [cell for cell in cells if cell.run.exists()]
    if not stored:
        if folder.is_file() or set(folder.glob("[!.]*")) - {cells[0].run.path}:
            raise MedltError(f"--out {folder} is in use: expected a new or empty folder, or that of an earlier grid.")
        return open_session(dataset, data, base, cells[0].settings, device)
    cell = stored[0]
    try:
        session = open_session(dataset, data, base, cell.settings, device, cell.run)
        for cell in stored:
            recipe = _suited_to_data(cell, session, base)
            require_same_settings(cell.run.read_recipe(), recipe)
            extra_parts = cell.run.read_recipe().accumulate - recipe.accumulate
            if extra_parts < 0 or (extra_parts and device.type == "cpu"):  # a GPU's memory may have asked for more
                raise MedltError("It was trained with another accumulate, which changes what a batch contrasts.")
            if cell.run.read_info().data_fingerprint != session.info.data_fingerprint:
                raise MedltError(f"It was trained on other data than {stored[0].run.path.name}.")
    except MedltError as error:
        raise MedltError(f"Cannot go on with {cell.run.path}: {error}\nA new grid needs another --out.") from error
    return session


def _suited_to_data(cell: _Cell, session: Session, base: Mapping[str, Any]) -> Recipe:
    recipe = resolve_recipe(base, cell.settings, session.recipe.image.spatial_dims == 3, session.info.card.task)
    return recipe.model_copy(update={"image": session.recipe.image, "pretrained": session.recipe.pretrained})


def _require_buildable(cell: _Cell, session: Session, base: Mapping[str, Any]) -> None:
    """Meet a clash between a method and the backbone now, and not after hours of training the others."""
    fresh = session.info.model_copy(update={"models": []})
    try:
        next_fold(replace(session, recipe=_suited_to_data(cell, session, base), info=fresh), None)
    except MedltError as error:
        raise MedltError(f"Cannot train {cell.name}, so the grid was not begun: {error}") from error


def _runs_by_name(cells: list[_Cell], seeds: int) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {}
    for cell in cells:
        if cell.recipe.seed < seeds:
            runs.setdefault(cell.name, []).append(cell.run)
    return runs
