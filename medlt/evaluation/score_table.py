"""A run made from another tool's table of labels and probabilities. Nothing here imports torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from medlt.data.checks import dataset as checks
from medlt.data.manifest import DatasetReading
from medlt.data.sources.assembly import assemble
from medlt.data.sources.columns import choose_columns, header_score, id_columns, usual_names
from medlt.data.sources.draft import Draft
from medlt.data.sources.grades import with_grades
from medlt.data.sources.groups import add_groups
from medlt.data.sources.loading import load_card
from medlt.data.sources.metadata import add_metadata
from medlt.data.sources.parts import given_splits
from medlt.data.sources.tables import name_key, read_table, whole_number
from medlt.errors import MedltError, listing
from medlt.evaluation.new_run import data_settings, gaps, new_run
from medlt.evaluation.probability_columns import class_columns, read_probabilities
from medlt.evaluation.table_labels import EXPECTED, read_calls, read_labels
from medlt.recipe.card import Card, Columns
from medlt.recipe.data_settings import DataSettings
from medlt.run.folder import Run
from medlt.run.notices import FlowStep, Notice
from medlt.run.provenance import READER, SOURCE_LABEL
from medlt.run.schema import RunInfo
from medlt.tasks.registry import task_for

_TRUTH = {"ytrue", "true", "truth", "truelabel", "trueclass", "actual", "groundtruth", "reference"}
_FOR_TABLES = {
    *(f"{role}_column" for role in Columns.model_fields),
    *("task", "metadata_columns", "use_given_split", "group_pattern", "uncertain", "unmentioned", "encoding", "sheet"),
    *("ordinal", "grades"),
}
_OWN_COLUMNS = {
    "predicted": {"predicted", "prediction", "pred", "ypred", "predictedlabel", "predictedclass"},
    "method_predicted": {"methodpredicted"},
    "fold": {"fold"},
}


def evaluate_table(path: Path, dataset: str | Path | None, overrides: Mapping[str, Any], target: Run | None) -> Run:
    settings = data_settings({}, overrides)
    if unread := set(settings.model_dump(exclude_defaults=True)) - _FOR_TABLES:
        raise MedltError(f"A table of probabilities is scored as it stands. Leave out data.{min(unread)}.")
    card = None if dataset is None else load_card(dataset)
    if dataset is not None and card is None:
        raise MedltError(f"After a table, expected a data card or a dataset's name for the classes, found {dataset}.")
    table, columns = _read(path, settings)
    table, columns, card = _with_its_run(path, table, columns, card)
    own = {role: columns.pop(role) for role in _OWN_COLUMNS if role in columns}
    others = [*own.values(), *(column for role, column in columns.items() if role != "label")]
    heading = "" if card else columns.get("label", "")
    card, labels, classes, spent, remarks = read_labels(
        table.drop(columns=others), columns.get("label"), card, settings, path
    )
    card, about_grades = with_grades(card.model_copy(update={"reader": None}), heading, settings)
    settings = settings.model_copy(update={"ordinal": None, "grades": ()})
    draft = _draft(table.drop(columns=[*own.values(), *spent]), labels, columns, settings, path)
    keys = _keys(draft.rows, table[own["fold"]] if "fold" in own else None, path)
    draft.rows = draft.rows.drop_duplicates("id")
    manifest = assemble(draft, card, path.parent, settings)
    split = keys.join(manifest.rows.set_index("id")[["group", *manifest.metadata]], on="id")
    split = split.filter(["id", "label", "group", "split", "fold", *manifest.metadata])
    part = "test" if (split["split"] == "test").any() else "val"
    split, about_leaks = _without_seen(split, part, manifest.card.group_noun, path)

    scored = keys.loc[split.index[split["split"] != "train"]]
    predictions, thresholds = _predictions(table.loc[scored.index], scored, own, classes, card, path)
    notices = [
        *checks.synthetic_data(manifest),
        *about_leaks,
        *remarks,
        *about_grades,
        *gaps(card, scored["label"][scored["split"] == part], manifest.has_groups),
        *(notice for notice in manifest.notices if notice.kind != "absent_classes"),
        *checks.what_was_taken(manifest),
        _note("probability_columns", f"The probabilities are the columns {listing(classes, 20)}."),
        _decision_rule(card, own.get("predicted"), bool(thresholds)),
    ]
    if "image" not in columns:
        notices.append(_note("no_ids", "The table has no image ids, so its rows are numbered."))
    info = RunInfo(
        kind="table",
        classes=card.codes,
        card=card.model_copy(update=manifest.card.model_dump(include={"group_noun", "metadata"})),
        has_groups=manifest.has_groups,
        dataset=str(path.absolute()),
        notices=notices,
        table_thresholds=thresholds,
        flow=[FlowStep(step="Rows in the table", images=len(table)), FlowStep(step="Rows scored", images=len(scored))],
    )
    with new_run(target, info) as run:
        run.write_split(split)
        run.write_predictions(predictions)
    return run


def _without_seen(split: pd.DataFrame, part: str, noun: str, path: Path) -> tuple[pd.DataFrame, list[Notice]]:
    """Leave out the rows of the reported part whose group the other tool's model has seen."""
    is_reported, folds = split["split"] == part, split.get("fold", pd.Series(0, split.index))
    is_seen = (~is_reported).groupby([folds, split["group"]]).transform("any")
    if not (split["split"] == "train").any():  # then each fold is taken to have trained on what the others report
        is_seen |= folds.where(is_reported).groupby(split["group"]).transform("nunique") > 1
    if not (is_seen := is_seen & is_reported).any():
        return split, []
    message = f"{is_seen.sum():,} of {is_reported.sum():,} {part} images share a {noun} with another split or fold"
    advice = "If the column names no real patients or lesions, add --set data.group_column=none"
    if is_seen.equals(is_reported):
        raise MedltError(f"{path}: all {message}, so none can be scored. Split again by {noun}. {advice}")
    message, ids = f"{message}, and are left out.", tuple(split["id"][is_seen])
    notice = Notice(kind="split_leak_removed", level="warning", message=message, advice=advice, examples=ids)
    return split[~is_seen], [notice]


def _note(kind: str, message: str) -> Notice:
    return Notice(kind=kind, level="note", message=message)


def _decision_rule(card: Card, column: str | None, has_thresholds: bool) -> Notice:
    if column:
        message = f"The answer is taken from the table's column '{column}'."
    elif has_thresholds:
        message = "Each finding's threshold was set on the validation rows, to call it there as often as it occurs."
    elif card.task == "single-label":
        message = "The predicted class is the one with the largest probability, or the first of several that tie."
    else:
        return Notice(
            kind="decision_rule",
            level="warning",
            message="A finding is called from a probability of 50%, since there are no validation rows to set its "
            "threshold on. That can call a rare finding far too often, or never. AUROC and average precision do not "
            "depend on it.",
            advice="Mark some patients 'val' in a column 'split', or give the model's answers in a column 'predicted'.",
        )
    return _note("decision_rule", message)


def _read(path: Path, settings: DataSettings) -> tuple[pd.DataFrame, dict[str, str]]:
    named = {role: getattr(settings, f"{role}_column") for role in ("image", "label", "group", "split")}
    label_names = {name_key(named["label"])} if named["label"] else usual_names("label") | _TRUTH

    def score(cells: list[str]) -> int:
        keys = {name_key(cell) for cell in cells if cell}
        classes = len(class_columns(cells, []))
        has_truths = keys & label_names or 0 < 2 * classes <= len(keys)  # a label, or a column for each class
        return 1 + header_score(cells, named) + classes if len(keys) > 1 and has_truths else 0

    table = read_table(path, settings, is_header=score, expected=EXPECTED)
    found = {}
    for role, names in (_OWN_COLUMNS | ({} if named["label"] else {"label": _TRUTH})).items():
        if len(matches := [column for column in table if name_key(column) in names]) > 1:
            raise MedltError(f"{path}: expected one {role} column, found {listing(map(repr, matches))}. Rename one.")
        if matches:
            found[role] = matches[0]
    named |= {"label": found.pop("label", named["label"]), "group": named["group"] or "none"}
    return table, choose_columns(table.drop(columns=list(found.values())), named, path) | found


def _with_its_run(
    path: Path, table: pd.DataFrame, columns: dict[str, str], card: Card | None
) -> tuple[pd.DataFrame, dict[str, str], Card | None]:
    """A run's own predictions have their card, groups and metadata beside them."""
    run = Run(path.parent)
    if not (run.exists() and {"id", "method_predicted"} <= set(table)) or "group" in columns or id_columns(table):
        return table, columns, card
    info, known = run.read_info(), run.read_split().drop_duplicates("id").set_index("id")
    if not table["id"].isin(known.index).all():
        return table, columns, card
    unwanted = {*table, READER, SOURCE_LABEL, *(() if info.has_groups else ["group"])}
    extra = [name for name in known if name not in unwanted]
    columns = columns | {"group": "group"} if info.has_groups else columns
    return table.join(known[extra], on="id"), columns, card or info.card


def _draft(
    table: pd.DataFrame, labels: pd.Series, columns: dict[str, str], settings: DataSettings, path: Path
) -> Draft:
    rows = pd.DataFrame({"label": labels})
    rows["id"] = table[columns["image"]] if "image" in columns else [f"row {n:07}" for n in range(1, len(table) + 1)]
    if "split" in columns and settings.use_given_split:
        rows["given_split"] = given_splits(table[columns["split"]], path)
    draft = Draft(rows, path, DatasetReading())
    draft.reading.take({role: column for role, column in columns.items() if role != "group"})
    add_groups(draft, table, columns.get("group", settings.group_column))
    add_metadata(draft, table, settings.metadata_columns)
    return draft


def _keys(rows: pd.DataFrame, folds: pd.Series | None, path: Path) -> pd.DataFrame:
    """The checked columns `id`, `label`, `split` and, if the table has folds, `fold`."""
    keys = rows[["id", "label"]].assign(split=rows.get("given_split", "test"))
    problems = {"an id": keys["id"] == "", "train, val or test as the split": keys["split"] == ""}
    if folds is not None:
        keys["fold"] = folds.map(whole_number)
        problems["a whole number as the fold"] = ~keys["fold"].str.fullmatch(r"[0-9]{1,6}").astype(bool)
    problems["an id that no earlier row has"] = keys.filter(["id", "fold"]).duplicated()
    problems["the label that its id has above"] = keys["label"] != keys.groupby("id")["label"].transform("first")
    problems["an id that no other fold tests"] = keys.duplicated(["id", "split"]) & (keys["split"] == "test")
    for expected, wrong in problems.items():
        if wrong.any():
            first = keys["id"][wrong].iloc[0]
            raise MedltError(f"{path}, line {listing(keys.index[wrong], 5)}: expected {expected} (id '{first}').")
    if (keys["split"] == "train").all():
        raise MedltError(f"{path}: expected test or val rows to score, found only training rows.")
    return keys


def _predictions(
    table: pd.DataFrame, keys: pd.DataFrame, own: dict[str, str], classes: dict[str, str], card: Card, path: Path
) -> tuple[pd.DataFrame, dict[int, list[float]]]:
    """The rows of `predictions.csv`, and the thresholds of each fold if they were set on its validation rows."""
    task, order = task_for(card), [*classes.values(), *(code for code in card.codes if code not in classes.values())]
    values = read_probabilities(table[list(classes)], path, task.exclusive)[:, list(map(order.index, card.codes))]
    folds = keys["fold"].to_numpy(int) if "fold" in keys else np.zeros(len(keys), int)
    truths, thresholds = task.truths(keys["label"]), {}
    for fold in () if "predicted" in own else np.unique(folds).tolist():
        if (rows := (folds == fold) & (keys["split"] == "val").to_numpy()).any():
            thresholds[fold] = task.choose_thresholds(values[rows], truths[rows])
    chosen = {fold: found for fold, found in thresholds.items() if found and len(thresholds) == len(set(folds))}
    calls = task.decide(values, [chosen.get(fold, []) for fold in folds], "balanced" if chosen else "accuracy")
    predicted, answers = task.cells(calls), {}
    for role in ("predicted", "method_predicted"):
        answers[role] = predicted = read_calls(table[own[role]], card, path).to_numpy() if role in own else predicted
    return task.prediction_rows(keys, answers["predicted"], answers["method_predicted"], values), chosen
