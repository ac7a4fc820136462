"""From a run, or from the table of `audit`, `find` or `shortcuts`, to a casebook."""

import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from medlt import console
from medlt.curation.tables import KINDS, SETS, Context, context_file, path_cell, read_context
from medlt.data.images.cases import picture_names
from medlt.data.manifest import Manifest
from medlt.data.sources.loading import load_manifest
from medlt.data.sources.tables import has_columns, name_key, read_table
from medlt.data.verdicts import STACKED
from medlt.errors import MedltError, listing
from medlt.recipe.data_settings import DataSettings
from medlt.reviewing.casebook import COLUMNS, Casebook
from medlt.run.folder import Run
from medlt.run.provenance import SPLIT_COLUMNS


def open_casebook(source: Path, data: Path | None) -> Casebook:
    if not source.exists():
        raise MedltError(f"Expected a run, or the table of 'medlt audit' or 'medlt find', found nothing at {source}.")
    return _of_run(Run.open(source), data) if source.is_dir() else _of_table(source, data)


def _of_run(run: Run, data: Path | None) -> Casebook:
    info, split = run.read_info(), run.read_split()
    if not info.models:
        raise MedltError(f"{run.path} scores another tool's table, so it has no images to look at.")
    predictions, trained = run.read_predictions(), split["id"][split["split"] == "train"]
    if info.kind == "evaluation":  # its validation rows come from another dataset
        split, predictions = (table[table["split"] == "test"] for table in (split, predictions))
    split, answers = (_each_once(table) for table in (split, predictions))
    dataset, folder = _dataset_of(run, data)
    images, recipe = _with_paths(split, dataset), run.read_recipe()
    answers = answers.set_index("id").reindex(images["id"])
    rows = images.assign(kind=answers["split"].to_numpy(), answer=answers["predicted"].to_numpy())
    pooling, slices = info.pooling, max(recipe.image.slices, 1)
    files = dict(dataset[["id", "files"]].to_numpy()) if pooling and pooling.joins_files else {}
    return Casebook(
        "run",
        info.card,
        _completed(rows),
        split.drop(columns=list(SPLIT_COLUMNS), errors="ignore"),
        [folder],
        recipe.image.window,
        probabilities=answers[info.task.probability_columns].to_numpy(float),
        run=run,
        training=[] if files else np.flatnonzero(images["id"].isin(trained)).tolist(),
        dataset=dataset,
        encoding=None if recipe.data.encoding == DataSettings().encoding else recipe.data.encoding,
        mistakes={mistake.id: mistake for mistake in run.read_mistakes()},
        files=files,
        attention={
            str(case): own["weight"].to_numpy().reshape(-1, slices)
            for case, own in run.read_attention().groupby("id")
            if own["image"].tolist()
            == picture_names(files.get(case, [case]), recipe.image.slices)  # or the data changed
        },
    )


def _each_once(table: pd.DataFrame) -> pd.DataFrame:
    """Folds repeat an image. It counts as the report counts it: as a test case, or else in its first validation."""
    order = table["split"].map({"test": 0, "val": 1, "train": 2}).sort_values(kind="stable").index
    return table.loc[order].drop_duplicates("id").sort_values("id").reset_index(drop=True)


def manifest_of(run: Run, data: Path | None, settings: DataSettings) -> Manifest:
    """The run's dataset, listed anew, since a run stores no paths. `data` is its folder, where it has moved."""
    info = run.read_info()
    try:
        folder = data or (Path(info.data_folder) if info.data_folder else None)
        dataset = _moved([info.dataset], Path(info.data_folder), data)[0] if data and info.data_folder else info.dataset
        manifest = load_manifest(dataset, folder, settings)
        return manifest.stacked() if run.read_recipe().image.stacked else manifest
    except MedltError as error:
        raise MedltError(
            f"Cannot find the images of {run.path}. If they have moved, name their folder with --data. {error}"
        ) from error


def _dataset_of(run: Run, data: Path | None) -> tuple[pd.DataFrame, Path]:
    """The id, source label and path of each image, and the data folder."""
    manifest = manifest_of(run, data, run.read_recipe().data.model_copy(update={"corrections": None}))
    paths = [path_cell(source.paths) for source in manifest.rows["source"]]
    files = [source.names for source in manifest.rows["source"]]
    return manifest.rows[["id", "label"]].assign(path=paths, files=files), manifest.root


def _with_paths(split: pd.DataFrame, dataset: pd.DataFrame) -> pd.DataFrame:
    """The id of an image that a review added is its path."""
    paths = dict(dataset[["id", "path"]].to_numpy())
    found = [paths.get(name, name if Path(name).is_absolute() else "") for name in split["id"]]
    return split[["id", "label", "group"]].assign(path=found)


def _of_table(file: Path, data: Path | None) -> Casebook:
    expected = "the columns that 'medlt audit' or 'medlt find' writes, with path and score"
    table = read_table(file, is_header=has_columns("path", "score"), expected=expected).rename(columns=name_key)
    if (context := read_context(file)) is None:
        raise MedltError(
            f"{file} needs {context_file(file).name} beside it, which was written with it. Move or rename both."
        )
    scores = pd.to_numeric(table["score"].str.replace(",", "."), errors="coerce")
    _refuse_lines(file, table["score"][scores.isna()], "a number as the score")
    if context.summary:
        return _of_shortcuts(file, table.assign(score=scores), context, data)
    known = pd.DataFrame(context.images, dtype=object)
    known["id"] = [unicodedata.normalize("NFC", name).strip() for name in known["id"]]  # as a table's cells are read
    read = _of_find if context.run else _of_audit
    return read(file, table.assign(score=scores), known.set_index("id", drop=False), context, data)


def _of_audit(file: Path, table: pd.DataFrame, known: pd.DataFrame, context: Context, data: Path | None) -> Casebook:
    if missing := [name for name in ("id", "kind") if name not in table]:
        raise MedltError(f"{file} lacks the columns {listing(missing)}, which 'medlt audit' wrote.")
    table = table.reindex(columns=["id", "kind", "score", "suggested", "related"], fill_value="")
    table["kind"] = table["kind"].str.lower()
    _refuse_lines(file, table["kind"][~table["kind"].isin(KINDS)], f"one of {listing(KINDS)} as the kind")
    for ids in (table["id"], table["related"][table["kind"] == "twin"]):
        _refuse_lines(file, ids[~ids.isin(known.index)], "the id of an audited image")
    folders = [Path(folder) for folder in context.data_folders]
    if data:
        known, folders = known.assign(path=_moved(known["path"], folders[0], data)), [data]
    flagged = known.loc[table["id"]]
    images = pd.concat([flagged, known], ignore_index=True)
    flags = table.drop(columns="id").rename(columns={"suggested": "answer"}).reset_index(drop=True)
    rows, metadata = images[["id", "path", "label", "group"]].join(flags), images.iloc[:, 4:]
    return Casebook("audit", context.card, _completed(rows), metadata, folders, context.window, nearest=context.nearest)


def _of_find(file: Path, table: pd.DataFrame, known: pd.DataFrame, context: Context, data: Path | None) -> Casebook:
    """The run's training images follow the found ones, to be shown beside them."""
    _refuse_lines(file, table["path"][~table["path"].isin(known.index)], "a path that 'medlt find' listed")
    rows = known.loc[table["path"]].assign(kind="found", score=table["score"].to_numpy())
    folders, of_run = [Path(folder) for folder in context.data_folders], {}
    try:
        split = (run := Run.open(context.run)).read_split()
        dataset, folder = _dataset_of(run, data)
        images = _with_paths(_each_once(split[split["split"] == "train"]), dataset)
        of_run = {"run": run, "dataset": dataset, "training": [*range(len(rows), len(rows) + len(images))]}
        rows, folders = pd.concat([rows, images]), [*folders, folder]
    except MedltError as error:
        console.warn(f"The nearest training cases cannot be shown. {error}")
    rows = _completed(rows)
    return Casebook("find", context.card, rows, rows[[]], folders, context.window, wanted=context.wanted, **of_run)


def _of_shortcuts(file: Path, table: pd.DataFrame, context: Context, data: Path | None) -> Casebook:
    """The run's cases, listed by environment in place of their part of the split."""
    if missing := [name for name in ("id", "environment") if name not in table]:
        raise MedltError(f"{file} lacks the columns {listing(missing)}, which 'medlt shortcuts' wrote.")
    book, kinds = _of_run(Run.open(context.run), data), table["environment"].str.upper()
    _refuse_lines(file, kinds[~kinds.isin(SETS)], f"one of {listing(SETS)} as the environment")
    _refuse_lines(file, table["id"][~table["id"].isin(book.rows["id"])], "the id of one of the run's images")
    listed = table.assign(kind=kinds).drop_duplicates("id").set_index("id")[["kind", "score"]]
    rows = _completed(book.rows.drop(columns=list(listed)).join(listed, on="id"))
    maps = {own.id: own for own in context.maps}
    return replace(book, source="shortcuts", rows=rows, wanted=context.wanted, summary=context.summary, mistakes=maps)


def _moved(cells: Iterable[str], old: Path, new: Path) -> list[str]:
    def moved(path: Path) -> str:
        return str(new.absolute() / path.relative_to(old) if path.is_relative_to(old) else path)

    return [STACKED.join(moved(Path(path)) for path in cell.split(STACKED)) for cell in cells]


def _completed(rows: pd.DataFrame) -> pd.DataFrame:
    types = {name: object if blank == "" else float for name, blank in COLUMNS.items()}
    return rows.reindex(columns=list(COLUMNS)).astype(types).fillna(COLUMNS).reset_index(drop=True)


def _refuse_lines(file: Path, wrong: pd.Series, expected: str) -> None:
    if len(wrong):
        more = f", and {len(wrong) - 1:,} more like it" if len(wrong) > 1 else ""
        raise MedltError(f"{file}, line {wrong.index[0]}: expected {expected}, found '{wrong.iloc[0]}'{more}.")
