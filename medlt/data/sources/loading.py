"""From a DATASET argument to its card and its manifest."""

import os
from pathlib import Path

from medlt.data.corrections import with_corrections
from medlt.data.manifest import Manifest
from medlt.data.sources import aptos2019, chest_radiographs, data_folder, demo, isic2018, label_table, medmnist, octa500
from medlt.data.sources.assembly import assemble
from medlt.data.sources.columns import choose_columns
from medlt.data.sources.frames import common_folder, is_saved_frame
from medlt.data.sources.made_folders import TABLE
from medlt.data.sources.walking import IMAGE_SUFFIXES
from medlt.errors import MedltError, listing, nearest
from medlt.files import read_yaml, shipped
from medlt.recipe.card import Card, Columns, TaskName
from medlt.recipe.data_settings import DataSettings

_PUBLISHED = {
    "isic2018": isic2018.read,
    "aptos2019": aptos2019.read,
    "octa500": octa500.read,
    "nih-cxr14": chest_radiographs.read_nih,
    "chexpert": chest_radiographs.read_chexpert,
}
_TABLE, _FOLDERS = "a label table", "a folder of classes"
_SETTINGS_OF = {
    _TABLE: (
        *(f"{role}_column" for role in Columns.model_fields),
        *("metadata_columns", "finding_columns", "uncertain", "unmentioned", "subfolders"),
    ),
    _FOLDERS: ("subfolders",),
    "octa500": ("subsets", "projections", "volumes"),
}
_KINDS = "a dataset's name, a data card, a label table or a folder of classes"


def shipped_cards() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("data_cards").glob("*.yaml"))}


def load_card(dataset: str | Path) -> Card | None:
    """The card of a named dataset or a card file, and None for a bare table or folder."""
    path = _resolve(dataset)
    if path.is_dir() or path.suffix.lower() not in (".yaml", ".yml"):
        return None
    return Card.parse({"name": path.stem} | read_yaml(path), str(path))


def load_manifest(dataset: str | Path, data: Path | None, settings: DataSettings) -> Manifest:
    """List the dataset's labelled images, without reading their pixels. `data` is the folder given by `--data`."""
    path, card = _resolve(dataset), load_card(dataset)
    data = _absolute(data) if data else None
    if card and card.layout == "demo":
        if data:
            raise MedltError(f"demo is generated and takes no --data, found {data}. For your own: medlt train {data}")
        _refuse_unread(settings, "demo")
        root = demo.demo_folder()
        draft = label_table.read([root / TABLE], root, card, settings)
    elif card and card.layout in _PUBLISHED:
        _refuse_unread(settings, _TABLE if card.layout in ("nih-cxr14", "chexpert") else card.layout)
        root = data or _absolute(path.parent / card.images if card.images else Path("data", card.layout))
        draft = _PUBLISHED[card.layout](root, card, settings)
    elif table := (card.table and _absolute(path.parent / card.table) if card else path.is_file() and path):
        _refuse_unread(settings, _TABLE)
        if table.suffix.lower() == ".npz":
            root = medmnist.unpacked_folder(table)
            draft = label_table.read([root / TABLE], root, card, settings)
            draft.origin, draft.reading.tables = table, (table,)
        else:
            data = data or (_images_of_frame(table, settings) if is_saved_frame(table) and not card else None)
            root = _folder(data or _absolute(path.parent / card.images if card and card.images else table.parent), card)
            draft = label_table.read([table], root, card, settings)
    else:
        root = _data_folder(path, card, data)
        draft = data_folder.read(root, card, settings)
        _refuse_unread(settings, _TABLE if draft.reading.tables else _FOLDERS)
    if settings.second_table and not draft.reading.tables:
        label_table.add_second_table(draft, settings)
    if settings.task not in (None, draft.task):
        raise MedltError(f"{dataset} gives each image one class. Leave out --task, or list the findings in a table.")
    card = _for_task(card, draft.task) if card else None
    return with_corrections(assemble(draft, card, root, settings), settings)


def _images_of_frame(table: Path, settings: DataSettings) -> Path:
    """A DataFrame lies in no folder, so its paths start from the working one."""
    rows = label_table.read_label_table(table, label_table.named_columns(None, settings), settings)
    image = choose_columns(rows, {"image": settings.image_column}, table).get("image")
    return common_folder(rows[image]) if image else Path.cwd()


def _for_task(card: Card, task: TaskName) -> Card:
    if task != card.task and (card.ordinal or task == "single-label"):
        raise MedltError(f"{card.name} is a {card.task} dataset, by its card. Leave out --task.")
    return card.model_copy(update={"task": task})


def _data_folder(path: Path, card: Card | None, data: Path | None) -> Path:
    if card is None:
        if data and data != path:
            raise MedltError(f"Expected one folder of images, found {path} and --data {data}. Leave out --data.")
        return path
    usual = Path("data", card.name) if path in shipped_cards().values() else path.parent / (card.images or "")
    return _folder(data or _absolute(usual), card)


def _refuse_unread(settings: DataSettings, kind: str) -> None:
    changed = set(settings.model_dump(exclude_defaults=True))
    if settings.second_table:
        changed -= {"image_column", "group_column", "metadata_columns"}
    if kind == _FOLDERS and (settings.label_column or "").lower() == "none":
        changed.remove("label_column")
    for reader, names in _SETTINGS_OF.items():
        if unread := [f"data.{name}" for name in names if name in changed - set(_SETTINGS_OF.get(kind, ()))]:
            raise MedltError(f"Only {reader} takes {listing(unread)}, and this dataset is {kind}. Leave it out.")


def _resolve(dataset: str | Path) -> Path:
    """A shipped name wins over a folder of the same name, which is written `./name`."""
    names, path = shipped_cards(), _absolute(Path(dataset))
    if str(dataset).lower() in names and not (isinstance(dataset, Path) and path.exists()):
        return names[str(dataset).lower()]
    if not str(dataset) or not path.exists():
        raise MedltError(f"Expected {_KINDS}, but found nothing at '{dataset}'. {nearest(str(dataset), names)}")
    if path.is_file() and path.name.lower().endswith((*IMAGE_SUFFIXES, ".zip", ".tar.gz", ".tar", ".rar", ".7z")):
        raise MedltError(f"Expected {_KINDS}, found one image or an archive still packed: {dataset}")
    return path


def _absolute(path: Path) -> Path:
    """Links are kept, so that a linked table still finds the images beside the link."""
    return Path(os.path.normpath(Path(path).expanduser().absolute()))


def _folder(path: Path, card: Card | None) -> Path:
    if not path.is_dir():
        access = f" {card.access}" if card and card.access else ""
        raise MedltError(f"Looked for the images in {path} and found no such folder. Point --data at them.{access}")
    return path
