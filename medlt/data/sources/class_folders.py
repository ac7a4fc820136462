"""A folder for each class, with or without `train`, `val` and `test` folders above."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd

from medlt.data.images.dicom_stacks import holds_slices
from medlt.data.manifest import DatasetReading, Source
from medlt.data.sources.draft import Draft
from medlt.data.sources.locating import shortest_ids
from medlt.data.sources.parts import SPLIT_NAMES, part_named
from medlt.data.sources.tables import name_key
from medlt.data.sources.walking import as_text, inside, is_dicom, is_image, without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.data_settings import DataSettings
from medlt.run.notices import Notice

Folders = dict[tuple[str, ...], list[str]]  # the image files in each folder, by its path below the root

_MASKS = re.compile(r"masks?|segmentations?|groundtruth")
_MASK_FILE = re.compile(r"(.+)[-_ .](?:mask|seg|segmentation)(?:[-_ ]?\d+)?", re.IGNORECASE)
_NOT_A_CLASS = re.compile(
    r"(train|training|val|valid|validation|test|colored)?(images|imgs|masks|labels)(tr|ts)?"
    r"|isic2018task.*|ham10000images.*|octa[36]mm?(part\d+)?|projectionmaps"
)
_DOCUMENT = re.compile(r"(readme|licen[cs]e|attribution).*|.*\.(txt|md|csv|tsv|xlsx?|json|ya?ml|xml)", re.IGNORECASE)
_ARCHIVE_PART = re.compile(
    r".*(part|batch|chunk|shard|images|imgs|zip|archive|upload|fold|folder|subset)(\d+|\d+of\d+)"
)


class NotClassFoldersError(MedltError):
    def __init__(self, root: Path, found: str) -> None:
        super().__init__(f"{root}: expected a folder for each class, with images inside, found {found}")


def read(root: Path, walked: list[tuple[str, list[str]]], settings: DataSettings, is_certain: bool) -> Draft:
    """With `is_certain`, the user has said that the folders are classes, however much they look like parts."""
    notices: list[Notice] = []
    folders, others = _image_folders(root, walked)
    if not any(folders):
        found = f"{len(folders[()]):,} images and no class folders." if folders else "no images."
        raise NotClassFoldersError(root, found)
    top = _below_wrappers(folders)
    has_splits = _has_split_folders(root, {parts[top] for parts in folders if len(parts) > top})
    depth = top + has_splits + 1  # of a class folder
    _require_classes(root, sorted({parts[depth - 1] for parts in folders if len(parts) >= depth}), is_certain)

    rows, unlabelled, masks, nested = [], [], [], 0
    for parts, names in folders.items():
        folder = str(root.joinpath(*parts))
        if len(parts) < depth:
            unlabelled += [inside(folder, name) for name in names]
            continue
        if any(_MASKS.fullmatch(name_key(part)) for part in parts[depth:]):
            masks += [inside(folder, name) for name in names]
            continue
        beside = _masks_beside_their_images(names)
        masks += [inside(folder, name) for name in names if name in beside]
        names = [name for name in names if name not in beside]
        is_nested = len(parts) > depth
        shared = {
            "label": as_text(parts[depth - 1]).strip(),
            "given_split": part_named(parts[top]) if has_splits else "",
            "group": as_text(parts[depth]) if is_nested and settings.subfolders == "patients" else "",
        }
        prefix = as_text("/".join(parts[top:]))
        if is_nested and _is_volume(folder, names, settings):
            rows.append({"id": prefix, "source": Source((folder,))} | shared)
        else:
            nested += len(names) * is_nested
            rows += [{"id": f"{prefix}/{as_text(n)}", "source": Source((inside(folder, n),))} | shared for n in names]
    if not rows:
        raise NotClassFoldersError(root, "images but no class folders.")

    unknown = [path for path in others if not _DOCUMENT.fullmatch(Path(path).name)]
    for kind, paths, what in (
        ("unlabelled", unlabelled, "images lie outside the class folders"),
        ("masks", masks, "images are masks, by their name or their folder's"),
        ("not_images", unknown, "files are in no image format that medlt reads"),
    ):
        if paths:
            message = f"{len(paths):,} {what}, and are not used."
            notices.append(Notice(kind=kind, level="warning", message=message, examples=tuple(paths)))
    if nested and settings.subfolders == "auto":
        message = f"{nested:,} images lie in folders inside their class folder, and are taken one by one."
        advice = "If each is a patient's folder, add --set data.subfolders=patients and if each holds a volume's "
        advice += "slices, add --set data.subfolders=volumes"
        notices.append(Notice(kind="subfolders", level="note", message=message, advice=advice))

    table = pd.DataFrame(rows, dtype=object)
    table["id"] = _told_apart(shortest_ids(table["id"]))
    reading = DatasetReading(
        "the files in the class folders", "the class folder's name", split="the folders above the classes"
    )
    if settings.subfolders == "patients":
        reading.group = "the folder inside the class folder"
    return Draft(table, root, reading, "patient" if reading.group else "group", notices)


def _require_classes(root: Path, names: list[str], is_certain: bool) -> None:
    if wrong := [name for name in names if _NOT_A_CLASS.fullmatch(name_key(name))]:
        raise NotClassFoldersError(root, f"{listing(wrong)}. A published dataset goes by its name, with --data.")
    numbered = [name for name in names if _ARCHIVE_PART.fullmatch(name_key(name))]
    if not is_certain and (len(numbered) > 1 or len(set(map(part_named, names)) - {""}) > 1):
        raise NotClassFoldersError(
            root,
            f"{listing(names, 4)}, which look like the parts of a download. "
            "If they are the classes, add --set data.label_column=none",
        )


def _told_apart(ids: pd.Series) -> pd.Series:
    """Two files can have names that read alike, as when one system composes accents and another does not."""
    seen: Counter[str] = Counter()

    def numbered(name: str) -> str:
        seen[name] += 1
        return name if seen[name] == 1 else f"{name} (file {seen[name]})"

    return ids.map(numbered)


def _masks_beside_their_images(names: list[str]) -> set[str]:
    stems = set(map(without_suffix, names))
    return {name for name in names if (found := _MASK_FILE.fullmatch(without_suffix(name))) and found[1] in stems}


def _image_folders(root: Path, walked: list[tuple[str, list[str]]]) -> tuple[Folders, list[str]]:
    folders: Folders = {}
    others = []
    for folder, names in walked:
        for name in names:
            if not is_image(path := inside(folder, name)):
                others.append(path)
            else:
                folders.setdefault(Path(folder).parts[len(root.parts) :], []).append(name)
    return folders, others


def _below_wrappers(folders: Folders) -> int:
    """How many lone folders, such as an archive leaves, lie above the classes."""
    paths, depth = [parts for parts in folders if parts], 0
    while all(len(parts) > depth + 1 for parts in paths) and len({parts[depth] for parts in paths}) == 1:
        if name_key(paths[0][depth]) in SPLIT_NAMES:
            break
        depth += 1
    return depth


def _has_split_folders(root: Path, names: set[str]) -> bool:
    parts = set(map(part_named, names))
    if len(parts) > 1 and all(parts):
        return True
    splits = {name for name in names if name_key(name) in SPLIT_NAMES}
    if splits and splits != names:
        raise NotClassFoldersError(
            root,
            f"both: {listing(sorted(splits))} beside {listing(sorted(names - splits))}. "
            "Name the folder that holds only classes, or only train, val and test.",
        )
    return bool(splits)


def _is_volume(folder: str, names: list[str], settings: DataSettings) -> bool:
    if settings.subfolders in ("images", "volumes"):
        return settings.subfolders == "volumes"
    return holds_slices([path for name in names if is_dicom(path := inside(folder, name))])
