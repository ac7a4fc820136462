"""A folder given as the dataset: a folder for each class, or images with a label table for each part."""

from contextlib import suppress
from pathlib import Path

from medlt.data.sources import class_folders, label_table
from medlt.data.sources.columns import header_score
from medlt.data.sources.draft import Draft
from medlt.data.sources.headers import NoHeaderError
from medlt.data.sources.labels import leave_out_unlabelled
from medlt.data.sources.marked_columns import marked_columns
from medlt.data.sources.other_tables import suggest_second_table, tables_among
from medlt.data.sources.parts import part_name_in, part_named, second_versions
from medlt.data.sources.rival_labels import inspect_command, mentions, rival_labels, why_unread
from medlt.data.sources.tables import UNREAD_SUFFIXES
from medlt.data.sources.walking import Walked, inside, walk, without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.card import Card
from medlt.recipe.data_settings import DataSettings


class _Tables:
    """The files below a folder that may hold its labels. One that is named like an image is about that image alone."""

    def __init__(self, root: Path, walked: Walked, card: Card | None, settings: DataSettings) -> None:
        self.root, self.card, self.settings = root, card, settings
        images = {name for _, names in walked for name in names if name != without_suffix(name)}
        stems = set(map(without_suffix, images))
        files = [
            inside(folder, name) for folder, names in walked for name in names if name.rpartition(".")[0] not in stems
        ]
        self.readable, self.arrays = tables_among(files), tables_among(files, (".npz",))
        self.unread = [
            path
            for path in tables_among(files, UNREAD_SUFFIXES)
            if path.suffix.lower() not in (".json", ".xml") or mentions(path, images)
        ]
        self._holds = {path: self._what_it_holds(path) for path in self.readable}
        self.likeliest = self.holding("image", "label") or self.holding("label") or self.holding("image")

    def holding(self, *wanted: str) -> list[Path]:
        return [path for path, held in self._holds.items() if held.issuperset(wanted)]

    def _what_it_holds(self, path: Path) -> set[str]:
        """Any of `image`, `label` and `hugging face`. A broken table counts, so that its fault is reported."""
        named = label_table.named_columns(self.card, self.settings)
        try:
            table = label_table.read_label_table(path, named, self.settings)
        except MedltError as error:
            return set() if isinstance(error, NoHeaderError) or path.suffix.lower() == ".txt" else {"image", "label"}
        held = {role for role in ("image", "label") if header_score(list(table), {role: named[role]})}
        with suppress(MedltError):  # it lacks the columns that data.finding_columns names
            held |= {"label"} if len(marked_columns(table, self.card, self.settings)) > 1 else set()
        return held | ({"hugging face"} if path.stem == "metadata" and "file_name" in table else set())

    def parts(self, tables: list[Path]) -> list[Path]:
        """Those that are named for parts, in order, if they make up a split."""
        names = {path: part_name_in(str(path.relative_to(self.root).with_suffix(""))) for path in tables}
        parts = {path: part_named(name) for path, name in names.items() if name}
        if len(set(parts.values())) < 2:
            return []
        if repeats := second_versions(names.values(), self.root):
            found = listing(path.relative_to(self.root) for path in parts)
            raise MedltError(
                f"{self.root}: expected one table for each part, found {found}. Move {listing(sorted(repeats))} "
                f"elsewhere, or name one table, as in: {inspect_command(next(iter(parts)), self.root)}"
            )
        return sorted(parts, key=lambda path: ("train", "val", "test").index(parts[path]))

    def the_labels(self, tables: list[Path]) -> list[Path]:
        """The only one of these tables, or one for each part."""
        if chosen := self.parts(tables) or (tables if len(tables) == 1 else []):
            return chosen
        if not tables:
            access = f" Point --data at the unpacked download. {self.card.access}" if self.card else self.advice()
            raise MedltError(f"{self.root}: expected a label table, found none at any depth.{access}")
        raise MedltError(
            f"{self.root}: expected one label table, or one each named for train, val and test, found "
            f"{listing(path.name for path in tables)}. Name one, as in: {inspect_command(tables[0], self.root)}"
        )

    def advice(self) -> str:
        """For a folder without classes: where its labels may be."""
        reasons = filter(None, (why_unread(path, self.settings) for path in [*self.readable, *self.unread]))
        if not self.holding("label") and (reason := next(reasons, "")):
            return f"\nThe labels may be in a file that medlt cannot use.\n{reason}"
        tables = [*self.likeliest, *self.arrays, *(path for path in self.readable if path.suffix.lower() != ".txt")]
        return f"\nIf {tables[0].name} holds the labels, run: {inspect_command(tables[0], self.root)}" if tables else ""


def read(root: Path, card: Card | None, settings: DataSettings) -> Draft:
    walked = list(walk(root))
    tables = _Tables(root, walked, card, settings)
    label = label_table.named_columns(card, settings)["label"]
    needs_table = (card and card.layout == "tables") or label_table.asked_task(card, settings) == "multi-label"
    if needs_table or (tables.readable and label and label.lower() != "none"):
        return label_table.read(tables.the_labels(tables.likeliest), root, card, settings)

    hugging_face = tables.holding("hugging face", "label")

    def own_tables() -> list[Path]:
        return tables.the_labels(hugging_face) if hugging_face else tables.parts(tables.likeliest)

    try:
        draft = class_folders.read(root, walked, settings, is_certain=bool(card or label))
    except class_folders.NotClassFoldersError as error:
        if own := own_tables():
            return label_table.read(own, root, card, settings)
        raise MedltError(f"{error}{tables.advice()}") from None
    if not (card or label):
        rivals = (rival_labels(path, draft, settings) for path in [*tables.readable, *tables.unread])
        rival, classes = next(filter(None, rivals), ""), sorted(set(draft.rows["label"]))
        if (len(classes) == 1 or (rival and hugging_face)) and (own := own_tables()):
            return label_table.read(own, root, card, settings)
        if rival:
            found = f"{root}: the folders {listing(classes, 4)} look like classes, but {rival}"
            raise MedltError(f"{found}\n{class_folders.KEEP_FOLDERS}")
    leave_out_unlabelled(draft, card, settings)
    if not settings.second_table:
        suggest_second_table(draft, tables.readable, settings)
    return draft
