"""What every layout shares: from labelled rows to a manifest."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from medlt.data.manifest import Manifest, recoded
from medlt.data.sources.cases import gather_cases
from medlt.data.sources.draft import CORE_COLUMNS, Draft
from medlt.data.sources.grades import with_grades
from medlt.data.sources.groups import fill_groups, spell_groups, suggest_groups
from medlt.data.sources.labels import card_from_labels, match_labels, means_no_finding, skip_labels
from medlt.data.sources.metadata import described, settle_metadata
from medlt.data.sources.reader import reader_answers
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings, as_flag
from medlt.run.notices import FlowStep
from medlt.run.provenance import NO_ANSWER, READER
from medlt.tasks.base import Task
from medlt.tasks.registry import task_for

_COMMON = 0.1  # of the images


def assemble(draft: Draft, card: Card | None, root: Path, settings: DataSettings) -> Manifest:
    metadata = [column for column in draft.rows if column not in CORE_COLUMNS]
    draft.rows = draft.rows.reindex(columns=[*CORE_COLUMNS, *metadata]).astype(object).fillna("")
    draft.task = card.task if card else draft.task
    if settings.skip_labels:
        skip_labels(draft, card, settings.skip_labels)
    is_given, card = card is not None, card or card_from_labels(draft)
    card, notices = with_grades(card, "" if is_given else draft.reading.columns.get("label", ""), settings)
    draft.notices += notices
    if "overall" in card.codes:
        raise MedltError(f"{draft.origin}: a class cannot be named 'overall', the reports' name for all. Rename it.")
    draft.rows["label"] = match_labels(draft.rows["label"], card, draft.origin)
    draft.group_noun = draft.group_noun if card.group_noun == "group" else card.group_noun
    spell_groups(draft, settings.group_pattern)
    if not settings.use_given_split:
        draft.rows["given_split"] = ""
    of_images = draft.other_columns
    if settings.case_column:
        gather_cases(draft, settings)
        metadata = [column for column in draft.rows if column not in CORE_COLUMNS]
    _once_each(draft, task_for(card), settings.conflicts)

    has_groups = bool(draft.rows["group"].any())
    fill_groups(draft)
    if draft.other_columns.columns.empty:
        draft.other_columns = draft.rows.set_index("id")[metadata]
    answers = reader_answers(draft, card, settings) if card.reader else None
    left_out = settle_metadata(draft, has_groups)
    reading = draft.reading
    if not has_groups:
        reading.group = ""
        suggest_groups(draft, left_out)
    if not draft.rows["given_split"].any():
        reading.split = ""
    if answers is not None:
        draft.rows = draft.rows.assign(**{READER: answers})
    card = described(_with_present_classes(draft, card, is_given), replace(draft, other_columns=of_images), is_given)
    return Manifest(
        card,
        draft.rows,
        root,
        list(reading.kept),
        has_groups,
        draft.notices,
        draft.flow,
        draft.projections,
        reading,
        draft.other_columns,
    )


def _with_present_classes(draft: Draft, card: Card, is_given: bool) -> Card:
    task, rows = task_for(card), draft.rows
    present = set(task.class_rows(rows)["label"])
    if card.task == "multi-label":
        normal = {each.code for each in card.classes if any(map(means_no_finding, (each.name, *each.aliases)))}
        card, present = card.keeping(set(card.codes) - normal), present - normal
        _warn_of_a_lone_finding(draft, task, present)
    if not present:
        raise MedltError(f"{draft.origin}: expected images with a finding, found none.")
    if is_given and (absent := [code for code in card.codes if code not in present]):
        message = f"These data hold no image of {listing(absent)}: only the other {len(present)} classes are used."
        draft.warn("absent_classes", message)
    if len(present) < len(task.codes):
        card = card.keeping(present)
        answered = rows[READER] != NO_ANSWER if READER in rows else None
        for column in {"label", READER} & set(rows):
            rows[column] = recoded(rows[column], task, task_for(card), {code: code for code in present})
        if answered is not None and (lost := (rows.loc[answered, READER] == NO_ANSWER).sum()):
            del rows[READER]  # without these wrong answers, the reader would look better than they are
            message = f"For {lost:,} images the reader names a class that no image has, so the reader is not scored."
            draft.warn("reader_classes", message)
    return card


def _warn_of_a_lone_finding(draft: Draft, task: Task, present: set[str]) -> None:
    """If every image has a finding, a common one that never occurs with another probably means 'no finding'."""
    cases = task.truths(draft.rows["label"]) == 1
    several = cases.sum(axis=1) > 1
    if not cases.any(axis=1).all() or not several.any():
        return
    for code, own in zip(task.codes, cases.T, strict=True):
        if code in present and own.mean() >= _COMMON and not several[own].any():
            draft.warn(
                "lone_finding",
                f"Every image has a finding, and '{code}' is never beside another.",
                f"If it means that there is no finding, add {as_flag('skip_labels', [code])}",
            )


def _once_each(draft: Draft, task: Task, policy: str) -> None:
    """One row for each image or case, in the order of the ids."""
    listed, unit = draft.rows, draft.unit
    mend = "Keep one row for each" if unit == "image" else "Make each case's rows agree"
    rows = listed.drop_duplicates(["id", "label", "group", "given_split"])
    if len(rows) < len(listed) and not draft.repeats_images:
        repeats = len(listed) - len(rows)
        draft.note("repeated_rows", f"{repeats:,} rows repeat another row's image and label. Each image is used once.")
    for column in ("group", "given_split"):
        _refuse_clashes(rows, column, draft, f"{mend}.")
    if policy not in ("drop", "majority"):
        advice = f"{mend}, or settle them.\nTo leave them out, add --set data.conflicts=drop"
        if (listed.groupby("id").size() > 2).any():  # two rows that differ would only tie
            advice += "\nTo take the answer that most rows give, add --set data.conflicts=majority"
        if draft.task == "single-label" and draft.reading.tables and not draft.repeats_images:
            advice += "\nIf each row names one of an image's findings, add --task multi-label"
        _refuse_clashes(rows, "label", draft, advice)
    elif (clashing := listed["id"].isin(rows["id"][rows.duplicated("id")])).any():
        labels = listed[clashing].groupby("id")["label"].agg(list)
        verdicts = {name: task.majority(cells) if policy == "majority" else None for name, cells in labels.items()}
        settled = [verdicts.get(name, label) for name, label in zip(rows["id"], rows["label"], strict=True)]
        rows = rows.assign(label=pd.Series(settled, rows.index, object)).dropna(subset="label").drop_duplicates("id")
        dropped = [*verdicts.values()].count(None)
        draft.warn(
            "conflicting_labels",
            f"{unit.title()}s on several rows with different labels: {len(labels):,}. By data.conflicts={policy}, "
            f"{len(labels) - dropped:,} take the answer that most of their rows give, and {dropped:,} are left out.",
            "Leaving out disputed images can flatter the score." if dropped else "",
            examples=tuple(f"{name} ({', '.join(cells)})" for name, cells in labels.items()),
        )
    if rows.empty:
        raise MedltError(f"{draft.origin}: every {unit} has conflicting labels, so none is left.")
    last = draft.flow.pop().left_out if draft.flow and draft.flow[-1].left_out else ""
    if unit == "case" and len(rows) < (cases := listed["id"].nunique()):
        draft.flow.append(FlowStep(step="Cases with a label", images=cases, left_out=last))
        last = "conflicting labels"
    elif unit == "image" and len(rows) < len(listed):
        draft.flow.append(FlowStep(step="Labelled rows, with repeats", images=len(listed), left_out=last))
        last = "repeated or conflicting rows"
    draft.flow.append(FlowStep(step=f"Labelled {unit}s", images=len(rows), left_out=last))
    draft.rows = rows.sort_values("id", ignore_index=True)


def _refuse_clashes(rows: pd.DataFrame, column: str, draft: Draft, advice: str) -> None:
    stated = rows.drop_duplicates(["id", column])
    clashes = stated[stated.duplicated("id", keep=False)]
    if len(clashes):
        same = clashes[clashes["id"] == clashes["id"].iloc[0]]
        found = listing(f"{value!r} (line {line})" for line, value in same[column].items())
        raise MedltError(
            f"{draft.origin}: expected one {column.removeprefix('given_')} for the {draft.unit} "
            f"'{same['id'].iloc[0]}', found {found}. "
            f"{draft.unit.title()}s like this: {clashes['id'].nunique():,}. {advice}"
        )
