"""What a corrections file does to a dataset: new labels, exclusions, twins and added images."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from medlt.data.checks.classes import POOLED
from medlt.data.manifest import Corrections, Manifest, Source
from medlt.data.sources.groups import group_key, groups_by_pattern
from medlt.data.sources.labels import card_spellings, match_labels, means_no_label, one_spelling, spelling_key
from medlt.data.sources.multi_label import joined_cells
from medlt.data.verdicts import PAIR, STACKED, Subjects, erased_rows, read_corrections
from medlt.errors import MedltError, listing
from medlt.files import write_csv
from medlt.recipe.card import Card, Disease
from medlt.recipe.data_settings import DataSettings
from medlt.run.notices import FlowStep, Notice
from medlt.run.provenance import NO_ANSWER, READER


def with_corrections(manifest: Manifest, settings: DataSettings) -> Manifest:
    """The manifest with the undisputed verdicts, and with a row for each newly labelled image."""
    if not settings.corrections:
        return manifest
    path = Path(settings.corrections).expanduser()
    table, subjects = read_corrections(path, settings.encoding), _subjects(manifest)
    weighed = subjects.weigh(table, path).query("in_force")
    subjects.require_same_pictures(weighed, path)
    _require_known(weighed, manifest, path)
    verdicts = weighed.query("not disputed").drop_duplicates("subject", keep="last")
    verdicts = verdicts.assign(id=verdicts["subject"])
    verdict, kind = verdicts["verdict"], verdicts["kind"]
    # A label that is confirmed may itself be a correction, as when the retrained run is reviewed.
    is_confirmed = (verdict == "confirm") & (verdicts["label"] != "") & ~verdicts["label"].str.contains(POOLED)
    is_labelled = (verdict == "relabel") | is_confirmed
    new = verdicts[(kind == "new") & is_labelled]
    card, notices = _with_new_classes(manifest.card, new["label"])
    notices += _not_applied(weighed, erased_rows(path, table))
    own = verdicts[(kind == "image") & is_labelled]
    corrections = Corrections(
        labels=dict(zip(own["id"], _cells(own["label"], card, settings, path), strict=True)),
        excluded=set(verdicts["id"][(kind == "image") & (verdict == "exclude")]),
        twins=[tuple(pair.split(PAIR)) for pair in verdicts["id"][(kind == "pair") & (verdict == "confirm")]],
        added=set(new["id"]),
    )
    manifest = replace(manifest, card=card, corrections=corrections, notices=[*manifest.notices, *notices])
    if new.empty:
        return manifest
    rows = manifest.rows
    added = new[["id"]].assign(label=_cells(new["label"], card, settings, path), group=new["id"])
    added["source"] = [Source(tuple(name.split(STACKED))) for name in new["id"]]
    if settings.group_pattern:
        spelled = {group_key(group): group for group in rows["group"].unique()}
        found = groups_by_pattern(new["id"].map(lambda name: Path(name).name), settings.group_pattern)
        added["group"] = found.map(lambda group: spelled.get(group_key(group), group)).where(found != "", new["id"])
    rows = pd.concat([rows, added]).astype(object).fillna({READER: NO_ANSWER}).fillna("")
    flow = [*manifest.flow, FlowStep(step="With the newly labelled images", images=len(rows))]
    return replace(manifest, rows=rows.sort_values("id", ignore_index=True), flow=flow)


def copy_corrections(manifest: Manifest, settings: DataSettings, target: Path) -> None:
    """Write the corrections as UTF-8 CSV with no relative path, so that they mean the same in any folder."""
    assert settings.corrections
    path = Path(settings.corrections).expanduser()
    table = read_corrections(path, settings.encoding)
    write_csv(target, table.assign(id=_subjects(manifest).weigh(table, path)["subject"]))


def can_be_new_class(name: str, card: Card) -> bool:
    """A near miss of a known class is taken for a typing error, and a scale of grades takes no new one."""
    key = spelling_key(name)
    is_near = get_close_matches(key, card_spellings(card), cutoff=0.8)
    is_reserved = name in ("", "overall", POOLED) or means_no_label(name) or re.search(r"[|;]", key)
    return not (card.ordinal or is_near or is_reserved)


def _subjects(manifest: Manifest) -> Subjects:
    rows = manifest.rows[["id", "label", "source"]].to_numpy()
    return Subjects(((name, label, source.paths) for name, label, source in rows), manifest.card)


def _require_known(verdicts: pd.DataFrame, manifest: Manifest, path: Path) -> None:
    """A file of an archive that was rejected may have been deleted since."""
    is_rejected_file = (verdicts["verdict"] == "exclude") & verdicts["id"].map(os.path.isabs).astype(bool)
    if len(absent := verdicts["id"][(verdicts["kind"] == "absent") & ~is_rejected_file]):
        raise MedltError(
            f"{path}, line {absent.index[0]}: '{absent.iloc[0]}' is neither an image of this dataset, whose ids look "
            f"like '{manifest.rows['id'].iloc[0]}', nor a file. Rows like this: {len(absent):,}. Mend or remove them."
        )


def _not_applied(verdicts: pd.DataFrame, erased: pd.DataFrame) -> Iterator[Notice]:
    if disputed := tuple(verdicts["subject"][verdicts["disputed"]].unique()):
        yield Notice(
            kind="disputed_verdicts",
            level="warning",
            message=f"Cases on which the reviewers disagree stay as the source has them: {len(disputed):,}.",
            advice="A third reader can settle them in 'medlt review', under 'Reviewers disagree'.",
            examples=disputed[:10],
        )
    if len(erased):
        yield Notice(
            kind="erased_verdicts",
            level="warning",
            message=f"The corrections file lacks the last rows that the review saved in it: {len(erased):,}.",
            advice="If a spreadsheet saved over them, open the review again, which puts them back.",
            examples=tuple(erased["id"][:10]),
        )


def _cells(labels: pd.Series, card: Card, settings: DataSettings, path: Path) -> pd.Series:
    if card.task == "multi-label":
        labels = joined_cells(labels, card, DataSettings(unmentioned="negative"))
    if (missing := labels.isna() if card.task == "multi-label" else labels == "").any():
        raise MedltError(f"{path}, line {labels.index[missing][0]}: expected the new label, found none.")
    if (pooled := labels.str.contains(POOLED, regex=False)).any() and settings.rare_classes == "pool":
        raise MedltError(f"{path}, line {labels.index[pooled][0]}: expected a disease, found the pool of rare ones.")
    return match_labels(labels, card, path)


def _with_new_classes(card: Card, labels: pd.Series) -> tuple[Card, list[Notice]]:
    """Newly labelled images may bring a disease that the dataset lacks."""
    if card.task == "multi-label":
        labels = joined_cells(labels, card, DataSettings()).dropna().str.split("|").explode().str.rstrip("?")
    codes = [code for code in sorted(set(one_spelling(labels))) if can_be_new_class(code, card)]
    if not codes:
        return card, []
    message = (
        f"The newly labelled images bring a class that the dataset lacks: {listing(codes)}. It is "
        "trained, but cannot be tested, and every other image counts as not having it."
    )
    classes = (*card.classes, *(Disease(code=code, name=code) for code in codes))
    return card.model_copy(update={"classes": classes}), [Notice(kind="new_class", level="warning", message=message)]
