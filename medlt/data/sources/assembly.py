"""What every layout shares: from labelled rows to a manifest."""

from pathlib import Path

import pandas as pd

from medlt.data.manifest import Manifest
from medlt.data.sources.draft import CORE_COLUMNS, Draft
from medlt.data.sources.groups import fill_groups, spell_groups, suggest_groups
from medlt.data.sources.labels import card_from_labels, match_labels, skip_labels
from medlt.data.sources.metadata import settle_metadata
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings
from medlt.run.findings import FlowStep
from medlt.tasks.base import Task
from medlt.tasks.registry import task_for


def assemble(draft: Draft, card: Card | None, root: Path, settings: DataSettings) -> Manifest:
    metadata = [column for column in draft.rows if column not in CORE_COLUMNS]
    draft.rows = draft.rows.reindex(columns=[*CORE_COLUMNS, *metadata]).astype(object).fillna("")
    skip_labels(draft, card, settings.skip_labels)
    card = card or card_from_labels(draft, settings.exact_labels)
    if "overall" in card.codes:
        raise MedltError(f"{draft.origin}: a class cannot be named 'overall', the reports' name for all. Rename it.")
    draft.rows["label"] = match_labels(draft.rows["label"], card, draft.origin)
    draft.group_noun = draft.group_noun if card.group_noun == "group" else card.group_noun
    spell_groups(draft, settings.group_pattern)
    if not settings.use_given_split:
        draft.rows["given_split"] = ""
    _once_each(draft, task_for(card), settings.conflicts)

    has_groups = bool(draft.rows["group"].any())
    fill_groups(draft)
    left_out = settle_metadata(draft, has_groups)
    rows, reading = draft.rows, draft.reading
    if not has_groups:
        reading.group = ""
        suggest_groups(draft, left_out)
    if not rows["given_split"].any():
        reading.split = ""

    present = set(task_for(card).class_rows(rows)["label"])
    if absent := [code for code in card.codes if code not in present]:
        message = f"These data hold no image of {listing(absent)}: only the other {len(present)} classes are used."
        draft.warn("absent_classes", message)
        card = card.keeping(present)
    card = card.model_copy(update={"group_noun": draft.group_noun, "metadata": tuple(reading.kept)})
    return Manifest(
        card, rows, root, list(reading.kept), has_groups, draft.findings, draft.flow, draft.projections, reading
    )


def _once_each(draft: Draft, task: Task, policy: str) -> None:
    """One row for each image, in the order of the ids."""
    listed = draft.rows
    rows = listed.drop_duplicates(["id", "label", "group", "given_split"])
    if len(rows) < len(listed):
        repeats = len(listed) - len(rows)
        draft.note("repeated_rows", f"{repeats:,} rows repeat another row's image and label. Each image is used once.")
    for column in ("group", "given_split"):
        _refuse_clashes(rows, column, draft.origin, "Keep one row for each.")
    if policy not in ("drop", "majority"):
        advice = "Keep one row for each, or leave them out with --set data.conflicts=drop"
        _refuse_clashes(rows, "label", draft.origin, advice)
    elif (clashing := listed["id"].isin(rows["id"][rows.duplicated("id")])).any():
        labels = listed[clashing].groupby("id")["label"].agg(list)
        verdicts = {name: task.majority(cells) if policy == "majority" else None for name, cells in labels.items()}
        agreed = [verdicts.get(name, label) == label for name, label in zip(rows["id"], rows["label"], strict=True)]
        rows, dropped = rows[agreed], [*verdicts.values()].count(None)
        outcome = "They are" if policy == "drop" else f"Each takes its most common label, and {dropped:,} that tie are"
        draft.warn(
            "conflicting_labels",
            f"Images on several rows with different labels: {len(labels):,}. "
            f"{outcome} left out, which can flatter the score.",
            examples=tuple(f"{name} ({', '.join(cells)})" for name, cells in labels.items()),
        )
    if rows.empty:
        raise MedltError(f"{draft.origin}: every image has conflicting labels, so none is left.")
    if len(rows) < len(listed):
        draft.flow.append(FlowStep(step="Labelled rows, with repeats", images=len(listed)))
    draft.flow.append(FlowStep(step="Labelled images", images=len(rows)))
    draft.rows = rows.sort_values("id", ignore_index=True)


def _refuse_clashes(rows: pd.DataFrame, column: str, origin: Path, advice: str) -> None:
    stated = rows.drop_duplicates(["id", column])
    clashes = stated[stated.duplicated("id", keep=False)]
    if len(clashes):
        same = clashes[clashes["id"] == clashes["id"].iloc[0]]
        raise MedltError(
            f"{origin}: expected one {column.removeprefix('given_')} for the image '{same['id'].iloc[0]}', found "
            f"{listing(f'{value!r} (line {line})' for line, value in same[column].items())}. "
            f"Images like this: {clashes['id'].nunique():,}. {advice}"
        )
