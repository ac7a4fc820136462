"""A run made from another tool's table of labels and probabilities. Nothing here imports torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from medlt.data.checks import dataset as checks
from medlt.data.manifest import Reading
from medlt.data.sources.assembly import assemble
from medlt.data.sources.columns import choose_columns, group_noun, header_score, usual_names
from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import match_labels, one_spelling, spelling_key
from medlt.data.sources.loading import load_card
from medlt.data.sources.locating import refuse_rounded_ids
from medlt.data.sources.metadata import add_metadata
from medlt.data.sources.parts import given_splits
from medlt.data.sources.tables import name_key, read_table, whole_number
from medlt.errors import MedltError, listing
from medlt.evaluation.new_run import data_settings, gaps, new_run
from medlt.evaluation.probability_columns import class_columns, read_probabilities
from medlt.recipe.card import Card, Disease
from medlt.recipe.data_settings import DataSettings
from medlt.run.findings import Finding, FlowStep
from medlt.run.folder import Run
from medlt.run.schema import RunInfo
from medlt.tasks.registry import task_for

_EXPECTED = (
    "a header with a label column and a probability column for each class, as in: label,p_MEL,p_NV. "
    "The setting data.label_column names the labels' column"
)
_TRUTH = {"ytrue", "true", "truth", "truelabel", "trueclass", "actual", "groundtruth", "reference"}
_FOR_IMAGES = {"second_table", "skip_labels", "exact_labels", "joined_labels", "rare_classes"}
_OWN_COLUMNS = {
    "predicted": {"predicted", "prediction", "pred", "ypred", "predictedlabel", "predictedclass"},
    "method_predicted": {"methodpredicted"},
    "fold": {"fold"},
}


def evaluate_table(path: Path, dataset: str | Path | None, overrides: Mapping[str, Any], target: Run | None) -> Run:
    settings = data_settings({}, overrides)
    if unread := _FOR_IMAGES & set(settings.model_dump(exclude_defaults=True)):
        raise MedltError(f"A table of probabilities is scored as it stands. Leave out data.{min(unread)}.")
    card = None if dataset is None else load_card(dataset)
    if dataset is not None and card is None:
        raise MedltError(f"After a table, expected a data card or a dataset's name for the classes, found {dataset}.")
    table, columns = _read(path, settings)
    table, columns, card = _with_its_run(path, table, columns, card)
    if not table[columns["label"]].all():
        lines = table.index[table[columns["label"]] == ""]
        raise MedltError(f"{path}: expected a label on every row, found none on line {listing(lines)}.")
    card, classes = _classes(table, columns, card, path)

    own = {role: columns.pop(role) for role in _OWN_COLUMNS if role in columns}
    draft = _draft(table.drop(columns=[*own.values(), *classes]), columns, card, settings, path)
    keys = _keys(draft.rows, table[own["fold"]] if "fold" in own else None, path)
    draft.rows = draft.rows.drop_duplicates("id")
    manifest = assemble(draft, card, path.parent, settings)
    split = keys.merge(manifest.rows[["id", "group", *manifest.metadata]], on="id")
    split = split.filter(["id", "label", "group", "split", "fold", *manifest.metadata])

    scored = keys[keys["split"] != "train"]
    predictions = _predictions(table.loc[scored.index], scored, own, classes, card, path)
    reported = scored["label"][scored["split"] == ("test" if (scored["split"] == "test").any() else "val")]
    findings = [
        *checks.synthetic_data(manifest),
        *(checks.fold_leaks(split, manifest.card.group_noun) if "fold" in keys else checks.split_leaks(manifest)),
        *gaps(card, reported, manifest.has_groups),
        *(finding for finding in manifest.findings if finding.kind != "absent_classes"),
        *checks.what_was_taken(manifest),
        _note("probability_columns", f"The probabilities are the columns {listing(classes, 20)}."),
        _note("decision_rule", _decision_rule(own.get("predicted"))),
    ]
    if "image" not in columns:
        findings.append(_note("no_ids", "The table has no image ids, so its rows are numbered."))
    info = RunInfo(
        kind="table",
        classes=card.codes,
        card=card.model_copy(update=manifest.card.model_dump(include={"group_noun", "metadata"})),
        has_groups=manifest.has_groups,
        dataset=str(path.absolute()),
        findings=findings,
        flow=[FlowStep(step="Rows in the table", images=len(table)), FlowStep(step="Rows scored", images=len(scored))],
    )
    with new_run(target, info) as run:
        run.write_split(split)
        run.write_predictions(predictions)
    return run


def _note(kind: str, message: str) -> Finding:
    return Finding(kind=kind, level="note", message=message)


def _decision_rule(column: str | None) -> str:
    if column:
        return (
            f"The predicted class is taken from the table's column '{column}'. Where a group's images are pooled, it "
            "is the class with the largest mean probability."
        )
    return "The predicted class is the one with the largest probability, or the first of several that tie."


def _read(path: Path, settings: DataSettings) -> tuple[pd.DataFrame, dict[str, str]]:
    named = {role: getattr(settings, f"{role}_column") for role in ("image", "label", "group", "split")}
    label_names = {name_key(named["label"])} if named["label"] else usual_names("label") | _TRUTH

    def score(cells: list[str]) -> int:
        keys = {name_key(cell) for cell in cells if cell}
        is_header = len(keys) > 1 and keys & label_names
        return 1 + header_score(cells, named) + len(class_columns(cells, [])) if is_header else 0

    table = read_table(path, settings, is_header=score, expected=_EXPECTED)
    found = {}
    for role, names in (_OWN_COLUMNS | ({} if named["label"] else {"label": _TRUTH})).items():
        if len(matches := [column for column in table if name_key(column) in names]) > 1:
            raise MedltError(f"{path}: expected one {role} column, found {listing(map(repr, matches))}. Rename one.")
        if matches:
            found[role] = matches[0]
    named["label"] = found.pop("label", named["label"])
    return table, choose_columns(table.drop(columns=list(found.values())), named, path) | found


def _with_its_run(
    path: Path, table: pd.DataFrame, columns: dict[str, str], card: Card | None
) -> tuple[pd.DataFrame, dict[str, str], Card | None]:
    """A run's own predictions have their card, groups and metadata beside them."""
    run = Run(path.parent)
    if not (run.exists() and {"id", "method_predicted"} <= set(table)) or "group" in columns:
        return table, columns, card
    info, known = run.read_info(), run.read_split().drop_duplicates("id").set_index("id")
    if not table["id"].isin(known.index).all():
        return table, columns, card
    extra = [name for name in known if name not in table and (name != "group" or info.has_groups)]
    columns = columns | {"group": "group"} if info.has_groups else columns
    return table.join(known[extra], on="id"), columns, card or info.card


def _classes(
    table: pd.DataFrame, columns: dict[str, str], card: Card | None, path: Path
) -> tuple[Card, dict[str, str]]:
    """The card, and the code of each probability column. Without a card, the classes are in the columns' order."""
    labels = sorted(set(one_spelling(table[columns["label"]])))
    spellings = [text for d in card.classes for text in (d.code, d.name, *d.aliases)] if card else []
    names = class_columns([column for column in table if column not in columns.values()], [*labels, *spellings])
    if not names:
        raise MedltError(f"{path}: found the columns {listing(map(repr, table), 30)}. Expected {_EXPECTED}.")
    if card is None:
        as_labelled = {spelling_key(label): label for label in labels}
        codes = {spelling_key(name): as_labelled.get(spelling_key(name), whole_number(name)) for name in names.values()}
        if len(names) == 1:
            codes = as_labelled | codes
        card = Card(name=path.stem, classes=tuple(Disease(code=code, name=code) for code in codes.values()))
    try:
        classes = dict(zip(names, match_labels(pd.Series(list(names.values())), card, path.parent), strict=True))
    except MedltError:
        raise MedltError(
            f"{path}: expected a column for each of {listing(card.codes)}, found {listing(names)}."
        ) from None
    is_lone_of_two = len(classes) == 1 and len(card.codes) == 2
    if not is_lone_of_two and (sorted(classes.values()) != sorted(card.codes) or len(classes) < 2):
        raise MedltError(
            f"{path}: expected one probability column for each of two or more classes ({listing(card.codes, 20)}), "
            f"found {listing(classes, 20)}."
        )
    return card, classes


def _draft(table: pd.DataFrame, columns: dict[str, str], card: Card, settings: DataSettings, path: Path) -> Draft:
    rows = pd.DataFrame({"label": match_labels(table[columns["label"]], card, path)})
    rows["id"] = table[columns["image"]] if "image" in columns else [f"row {n:07}" for n in range(1, len(table) + 1)]
    if "group" in columns:
        rows["group"] = table[columns["group"]]
        refuse_rounded_ids(rows["group"], path)
    if "split" in columns and settings.use_given_split:
        rows["given_split"] = given_splits(table[columns["split"]], path)
    words = {role: f"the column '{column}'" for role, column in columns.items()}
    reading = Reading(*(words.get(role, "") for role in ("image", "label", "group", "split")), columns=columns)
    draft = Draft(rows, path, reading, group_noun(columns.get("group")))
    add_metadata(draft, table, columns.values(), settings.metadata_columns, path)
    return draft


def _keys(rows: pd.DataFrame, folds: pd.Series | None, path: Path) -> pd.DataFrame:
    """`id, label, split` and perhaps `fold`, checked."""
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
) -> pd.DataFrame:
    order = [*classes.values(), *(code for code in card.codes if code not in classes.values())]
    probabilities = pd.DataFrame(read_probabilities(table[list(classes)], path), keys.index, order)[card.codes]
    task = task_for(card)
    predicted = pd.Series(task.cells(task.own_calls(probabilities.to_numpy())), keys.index)
    rows = keys[["id", "split", "label"]].copy()
    for role in ("predicted", "method_predicted"):
        rows[role] = predicted = match_labels(table[own[role]], card, path) if role in own else predicted
    return rows.join(probabilities.set_axis(task.probability_columns, axis="columns")).join(keys.filter(["fold"]))
