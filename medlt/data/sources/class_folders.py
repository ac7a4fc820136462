"""A folder for each class, with or without `train`, `val` and `test` folders above."""

import re
from pathlib import Path

import pandas as pd

from medlt.data.images.dicom_stacks import holds_slices
from medlt.data.manifest import DatasetReading, Source
from medlt.data.sources.draft import Draft
from medlt.data.sources.labels import means_no_label
from medlt.data.sources.locating import shortest_ids
from medlt.data.sources.parts import SPLIT_NAMES, part_named, second_versions
from medlt.data.sources.tables import name_key
from medlt.data.sources.walking import Walked, as_text, inside, is_dicom, is_image, without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.data_settings import DataSettings

Folders = dict[tuple[str, ...], list[str]]  # the image files in each folder, by its path below the root

KEEP_FOLDERS = "If the folders are the classes, add --set data.label_column=none"
_MASKS = re.compile(r"masks?|segmentations?|groundtruth")
_MASK_FILE = re.compile(r"(.+)[-_ .](?:mask|seg|segmentation)(?:[-_ ]?\d+)?", re.IGNORECASE)
_NOT_A_CLASS = re.compile(
    r"(train|training|val|valid|validation|test|colored)?(images|imgs|masks|labels)(tr|ts)?"
    r"|isic2018task.*|ham10000images.*|octa[36]mm?(part\d+)?|projectionmaps"
)
_DOCUMENT = re.compile(r"(readme|licen[cs]e|attribution).*|.*\.(txt|md|csv|tsv|xlsx?|jsonl?|ya?ml|xml)", re.IGNORECASE)
_ARCHIVE_PART = re.compile(
    r".*(part|batch|chunk|shard|images|imgs|zip|archive|upload|fold|folder|subset)(\d+|\d+of\d+)"
)


class NotClassFoldersError(MedltError):
    def __init__(self, root: Path, found: str) -> None:
        super().__init__(f"{root}: expected a folder for each class, with images inside, found {found}")


def read(root: Path, walked: Walked, settings: DataSettings, is_certain: bool) -> Draft:
    """With `is_certain`, the user has said that the folders are classes, however much they look like parts."""
    folders, others = _image_folders(root, walked)
    if not any(folders):
        found = f"{len(folders[()]):,} images and no class folders." if folders else "no images."
        raise NotClassFoldersError(root, found)
    top = _below_wrappers(folders)
    above = {parts[top] for parts in folders if len(parts) > top}
    has_splits = _has_split_folders(root, {name for name in above if not means_no_label(name)})
    depth = top + has_splits + 1  # of a class folder
    aside = second_versions(above, root) | set(filter(means_no_label, above)) if has_splits else set()
    repeats = []
    for parts in [parts for parts in folders if aside.intersection(parts[top : top + 1])]:
        repeats += [str(root.joinpath(*parts, name)) for name in folders.pop(parts)]
    _require_classes(root, folders, depth, is_certain)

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

    table = pd.DataFrame(rows, dtype=object)
    table["id"] = shortest_ids(table["id"])
    reading = DatasetReading("the files in the class folders", "the class folder's name")
    draft = Draft(table, root, reading)
    reading.split = "the folders above the classes"
    if settings.subfolders == "patients":
        reading.group, draft.group_noun = "the folder inside the class folder", "patient"
    unknown = [path for path in others if not _DOCUMENT.fullmatch(Path(path).name)]
    for kind, paths, what in (
        ("unlabelled", unlabelled, "images lie outside the class folders"),
        ("other_part", repeats, f"images lie in {listing(sorted(aside))}, which is none of the split's own folders"),
        ("masks", masks, "images are masks, by their name or their folder's"),
        ("not_images", unknown, "files are in no image format that medlt reads"),
    ):
        if paths:
            draft.warn(kind, f"{len(paths):,} {what}, and are not used.", examples=tuple(paths))
    if nested and settings.subfolders == "auto":
        draft.note(
            "subfolders",
            f"{nested:,} images lie in folders inside their class folder, and are taken one by one.",
            "If each is a patient's folder, add --set data.subfolders=patients and if each holds a volume's slices, "
            "add --set data.subfolders=volumes",
        )
    return draft


def _require_classes(root: Path, folders: Folders, depth: int, is_certain: bool) -> None:
    within: dict[str, list[str]] = {}  # the names of the files or folders in each class folder
    for parts, files in folders.items():
        if len(parts) >= depth:
            within.setdefault(parts[depth - 1], []).extend(parts[depth : depth + 1] or files)
    names = sorted(within)
    if wrong := [name for name in names if _NOT_A_CLASS.fullmatch(name_key(name))]:
        found = f"{'only ' if wrong == names else ''}{listing(map(repr, wrong))}, which is no name for a class."
        raise NotClassFoldersError(root, f"{found} A published dataset goes by its name, with --data.")
    if is_certain:
        return
    found = listing(names, 4)
    if names and all(_is_shard(name, within[name]) for name in names):
        raise NotClassFoldersError(root, f"{found}, which only begin the names inside them. {KEEP_FOLDERS}")
    numbered = [name for name in names if _ARCHIVE_PART.fullmatch(name_key(name))]
    if len(numbered) > 1 or len(set(map(part_named, names)) - {""}) > 1:
        raise NotClassFoldersError(root, f"{found}, which look like the parts of a download. {KEEP_FOLDERS}")


def _is_shard(name: str, within: list[str]) -> bool:
    """Large archives file `p10000032` under `p10`, and a hash under its first digits."""
    is_start = len(name) > 1 and re.fullmatch(r"[a-z]*\d+|[0-9a-f]+", name, re.IGNORECASE)
    return bool(is_start) and all(re.match(rf"{name}[0-9a-f]{{3}}", each) for each in within)


def _masks_beside_their_images(names: list[str]) -> set[str]:
    stems = set(map(without_suffix, names))
    return {name for name in names if (found := _MASK_FILE.fullmatch(without_suffix(name))) and found[1] in stems}


def _image_folders(root: Path, walked: Walked) -> tuple[Folders, list[str]]:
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
