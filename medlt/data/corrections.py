"""Reading a table of verdicts, and listing the images that it adds to a dataset."""

import os
import re
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import pandas as pd

from medlt.data.checks.classes import POOLED
from medlt.data.manifest import Corrections, Manifest, Source
from medlt.data.sources.groups import group_key, groups_by_pattern
from medlt.data.sources.labels import card_spellings, match_labels, one_spelling, spelling_key
from medlt.data.sources.multi_label import joined_cells
from medlt.data.sources.tables import NoRowsError, has_columns, name_key, read_table
from medlt.data.sources.walking import without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card, Disease
from medlt.recipe.data_settings import DataSettings
from medlt.run.notices import FlowStep, Notice
from medlt.run.provenance import NO_ANSWER, READER

COLUMNS = ["id", "verdict", "label", "reviewer", "time", "note"]
VERDICTS = ("confirm", "relabel", "exclude", "unsure")
PAIR = " ~ "  # between the ids of two images that may be twins
STACKED = " | "  # between the paths of one image


def read_corrections(path: Path) -> pd.DataFrame:
    """Every row as text, in the file's order and indexed by its line. A user's own columns follow the usual ones."""
    try:
        table = read_table(path, is_header=has_columns("id", "verdict"), expected=f"the header {','.join(COLUMNS)}")
    except NoRowsError:
        return pd.DataFrame(columns=COLUMNS, dtype=object)
    usual = {name_key(name): name for name in reversed(table.columns) if name_key(name) in COLUMNS}
    table = table.rename(columns={name: key for key, name in usual.items() if key not in table})
    table = table.reindex(columns=list(dict.fromkeys([*COLUMNS, *table])), fill_value="").astype(object)
    table["verdict"] = table["verdict"].str.lower()
    if len(odd := table[~table["verdict"].isin(VERDICTS) | (table["id"] == "")]):
        raise MedltError(
            f"{path}, line {odd.index[0]}: expected an id and one of {listing(VERDICTS)}, "
            f"found '{odd['id'].iloc[0]}' and '{odd['verdict'].iloc[0]}'."
        )
    return table


def with_corrections(manifest: Manifest, settings: DataSettings) -> Manifest:
    """The manifest with the standing verdicts, and with a row for each newly labelled image."""
    if not settings.corrections:
        return manifest
    path = Path(settings.corrections).expanduser()
    verdicts = _standing(read_corrections(path)[COLUMNS], manifest.rows, path)
    verdict, kind = verdicts["verdict"], verdicts["kind"]
    # A label that is confirmed may itself be a correction, as when the retrained run is reviewed.
    is_confirmed = (verdict == "confirm") & (verdicts["label"] != "") & ~verdicts["label"].str.contains(POOLED)
    is_labelled = (verdict == "relabel") | is_confirmed
    new = verdicts[(kind == "new") & is_labelled]
    card, notices = _with_new_classes(manifest.card, new["label"], path)
    own = verdicts[(kind == "image") & is_labelled]
    corrections = Corrections(
        labels=dict(zip(own["id"], _cells(own["label"], card, settings, path), strict=True)),
        excluded=set(verdicts["id"][(kind == "image") & (verdict == "exclude")]),
        twins=verdicts["id"][(kind == "pair") & (verdict == "confirm")].tolist(),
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


def _standing(table: pd.DataFrame, rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The last verdict on each subject, whose `kind` is an `image` of the dataset, a `pair` of them or a `new` one."""
    exact = set(rows["id"])
    by_file = {source.paths: name for name, source in zip(rows["id"], rows["source"], strict=True)}
    keys = rows["id"].map(spelling_key)
    loose = dict(zip(keys[unique := ~keys.duplicated(keep=False)], rows["id"][unique], strict=True))

    def image(text: str) -> str | None:
        return text if text in exact else loose.get(spelling_key(without_suffix(text.replace("\\", "/"))))

    def subject(text: str) -> tuple[str, object]:
        if name := image(text):
            return "image", name
        if PAIR in text and len(pair := [image(side) for side in text.split(PAIR)]) == 2 and all(pair):
            return "pair", tuple(sorted(map(str, pair)))
        for folder in (path.parent, Path()):
            paths = tuple(os.path.normpath((folder / each).absolute()) for each in text.split(STACKED))
            if paths in by_file:
                return "image", by_file[paths]
            if all(map(os.path.exists, paths)):
                return "new", STACKED.join(paths)
        return "absent", text

    subjects = {text: subject(text) for text in set(table["id"])}
    table = table.assign(
        kind=[subjects[text][0] for text in table["id"]], id=[subjects[text][1] for text in table["id"]]
    )
    table = table.drop_duplicates("id", keep="last")
    absent = table[(table["kind"] == "absent") & (table["verdict"] != "unsure")]
    is_rejected_file = (absent["verdict"] == "exclude") & absent["id"].map(os.path.isabs).astype(bool)
    if len(absent := absent[~is_rejected_file]):
        raise MedltError(
            f"{path}, line {absent.index[0]}: '{absent['id'].iloc[0]}' is neither an image of this dataset, whose ids "
            f"look like '{rows['id'].iloc[0]}', nor a file. Rows like this: {len(absent):,}. Correct or remove them."
        )
    return table


def _cells(labels: pd.Series, card: Card, settings: DataSettings, path: Path) -> pd.Series:
    if card.task == "multi-label":
        labels = joined_cells(labels, card, DataSettings(unmentioned="negative"))
    if (missing := labels.isna() if card.task == "multi-label" else labels == "").any():
        raise MedltError(f"{path}, line {labels.index[missing][0]}: expected the new label, found none.")
    if (pooled := labels.str.contains(POOLED, regex=False)).any() and settings.rare_classes == "pool":
        raise MedltError(f"{path}, line {labels.index[pooled][0]}: expected a disease, found the pool of rare ones.")
    return match_labels(labels, card, path)


def _with_new_classes(card: Card, labels: pd.Series, path: Path) -> tuple[Card, list[Notice]]:
    """Newly labelled images may bring a disease that the dataset lacks. A near miss is left to be refused as a slip."""
    if card.task == "multi-label":
        labels = joined_cells(labels, card, DataSettings()).dropna().str.split("|").explode().str.rstrip("?")
    known = card_spellings(card)
    codes = [
        code
        for code in sorted(set(one_spelling(labels)) - {"", "overall", POOLED})
        if not get_close_matches(key := spelling_key(code), known, cutoff=0.8) and not re.search(r"[|;]", key)
    ]
    if not codes or card.ordinal:
        return card, []
    message = (
        f"The newly labelled images of {path.name} bring a class that the dataset lacks: {listing(codes)}. It is "
        "trained, but cannot be tested, and every other image counts as not having it."
    )
    classes = (*card.classes, *(Disease(code=code, name=code) for code in codes))
    return card.model_copy(update={"classes": classes}), [Notice(kind="new_class", level="warning", message=message)]
