"""A folder for each class, with or without `train`, `val` and `test` folders above."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd

from medlt.data.images.dicom_stacks import holds_slices
from medlt.data.manifest import Source
from medlt.data.sources.assembly import SPLIT_NAMES, Draft
from medlt.data.sources.tables import TABLE_SUFFIXES, name_key
from medlt.data.sources.walking import as_text, inside, is_dicom, is_image, walk, without_suffix
from medlt.errors import MedltError, listing
from medlt.recipe.data_settings import DataSettings
from medlt.run.findings import Finding

Folders = dict[tuple[str, ...], list[str]]  # the image files in each folder, by its path below the root

_MASKS = re.compile(r"masks?|segmentations?|groundtruth")
_MASK_FILE = re.compile(r"(.+)[-_ .](?:mask|seg|segmentation)(?:[-_ ]?\d+)?", re.IGNORECASE)
_NOT_A_CLASS = re.compile(
    r"(train|training|val|valid|validation|test|colored)?(images|imgs|masks|labels)(tr|ts)?"
    r"|isic2018task.*|ham10000images.*|octa[36]mm?(part\d+)?|projectionmaps"
)
_DOCUMENT = re.compile(r"(readme|licen[cs]e|attribution).*|.*\.(txt|md|csv|tsv|xlsx?|json|ya?ml|xml)", re.IGNORECASE)
_EXPECTED = "a folder for each class, with images inside"


def read(root: Path, settings: DataSettings) -> Draft:
    findings: list[Finding] = []
    folders, others = _image_folders(root)
    if not any(folders):
        found = f"{len(folders[()]):,} images and no class folders" if folders else "no images"
        raise MedltError(f"{root}: expected {_EXPECTED}, found {found}.{_table_hint(others)}")
    top = _below_wrappers(folders)
    has_splits = _has_split_folders(root, {parts[top] for parts in folders if len(parts) > top})
    depth = top + has_splits + 1  # of a class folder
    if wrong := sorted(
        {p[depth - 1] for p in folders if len(p) >= depth and _NOT_A_CLASS.fullmatch(name_key(p[depth - 1]))}
    ):
        raise MedltError(
            f"{root}: expected {_EXPECTED}, found {listing(wrong)}.{_table_hint(others)} "
            f"For a published dataset, name it, as in: medlt train isic2018 --data {root}"
        )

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
            "given_split": SPLIT_NAMES[name_key(parts[top])] if has_splits else "",
            "group": as_text(parts[depth]) if is_nested and settings.subfolders == "patients" else "",
        }
        prefix = as_text("/".join(parts[top:]))
        if is_nested and _is_volume(folder, names, settings):
            rows.append({"id": prefix, "source": Source((folder,))} | shared)
        else:
            nested += len(names) * is_nested
            rows += [{"id": f"{prefix}/{as_text(n)}", "source": Source((inside(folder, n),))} | shared for n in names]
    if not rows:
        raise MedltError(f"{root}: expected {_EXPECTED}, found images but no class folders.{_table_hint(others)}")

    unknown = [path for path in others if not _DOCUMENT.fullmatch(Path(path).name)]
    for kind, paths, what in (
        ("unlabelled", unlabelled, "images lie outside the class folders"),
        ("masks", masks, "images are masks, by their name or their folder's"),
        ("not_images", unknown, "files are in no image format that medlt reads"),
    ):
        if paths:
            message = f"{len(paths):,} {what}, and are not used."
            findings.append(Finding(kind=kind, level="warning", message=message, examples=tuple(paths)))
    if nested and settings.subfolders == "auto":
        message = f"{nested:,} images lie in folders inside their class folder, and are taken one by one."
        advice = "If each is a patient's folder, add --set data.subfolders=patients; if a volume's slices, =volumes."
        findings.append(Finding(kind="subfolders", level="note", message=message, advice=advice))

    table = pd.DataFrame(rows, dtype=object)
    table["id"] = shortest_ids(table["id"])
    return Draft(table, root, "patient" if settings.subfolders == "patients" else "group", findings)


def shortest_ids(names: pd.Series) -> pd.Series:
    """Names without their ending, except where only the ending tells two files apart."""
    uses = Counter(without_suffix(name) for name in set(names))
    return names.map(lambda name: without_suffix(name) if uses[without_suffix(name)] == 1 else name)


def _masks_beside_their_images(names: list[str]) -> set[str]:
    stems = set(map(without_suffix, names))
    return {name for name in names if (found := _MASK_FILE.fullmatch(without_suffix(name))) and found[1] in stems}


def _image_folders(root: Path) -> tuple[Folders, list[str]]:
    folders: Folders = {}
    others = []
    for folder, names in walk(root):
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
    splits = {name for name in names if name_key(name) in SPLIT_NAMES}
    if splits and splits != names:
        raise MedltError(
            f"{root}: expected class folders or train, val and test folders, found both: {listing(sorted(splits))} "
            f"beside {listing(sorted(names - splits))}. Name the folder that holds only one kind."
        )
    return bool(splits)


def _is_volume(folder: str, names: list[str], settings: DataSettings) -> bool:
    if settings.subfolders in ("images", "volumes"):
        return settings.subfolders == "volumes"
    return holds_slices([path for name in names if is_dicom(path := inside(folder, name))])


def _table_hint(others: list[str]) -> str:
    tables = [path for path in others if path.lower().endswith(TABLE_SUFFIXES) and not path.lower().endswith(".txt")]
    return f" If a table holds the labels, name it in place of the folder: {listing(tables, 3)}." if tables else ""
