"""Older recipes, brought to today's format as they are read. No stored file is changed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from medlt import console
from medlt.errors import MedltError, listing

Values = dict[str, Any]
FORMAT_VERSION = 2

# The settings that only format 1 had, each with the values at which its loss changes nothing.
_REMOVED: dict[str, list[Any]] = {
    "views_by_image": [True, False],
    "data.exact_labels": [False],
    "data.joined_labels": ["refuse"],
    "data.unlabelled": ["refuse", "skip"],
    "freeze_batch_norm": [False],
    "image.size_for_many": [None],
    "ifl_options.rebuild_at": [[0.6, 0.8]],
    "ifl_options.centre_rate": [0.5],
    "augment.randaugment_operations": [2],
    "augment.randaugment_magnitude": [10],
}
_REMOVED_BLOCK = "unless_pretrained_transformer."
# How the recipe `accurate`, which 0.2 shipped and a file may extend, differed from `quick`.
_ACCURATE = {"method": "balanced-softmax", "image.size": 224, "patch_dropout": 0.65, "epochs": 10, "min_steps": 60}
_ACCURATE |= {"validate_every": 5, "max_images_per_class": 1000}
_DEFAULTS_OF_VERSION_1 = {"extends": None, "ifl_options.relative": False, "ifl_options.weights": [0.001, 0.005]}


def migrated(flat: Values, path: Path) -> Values:
    """Of settings by dotted name. A file with no version is today's, unless it has a setting that only format 1 had."""
    flat.setdefault("format_version", 1 if any(map(_is_removed, flat)) else FORMAT_VERSION)
    if flat.get("extends") == "accurate":
        flat = _ACCURATE | flat | {"extends": "quick"}
    return upgrade(flat, {1: lambda old: _from_version_1(old, path)}, FORMAT_VERSION, f"{path} has recipe")


def _from_version_1(old: Values, path: Path) -> Values:
    folds = {"split.folds": 1} if old.get("split.protocol") else {}  # it kept folds that a protocol never made
    return _DEFAULTS_OF_VERSION_1 | without_removed(old, str(path)) | folds


def upgrade(values: Values, steps: Mapping[int, Callable[[Values], Values]], current: int, subject: str) -> Values:
    while (version := values["format_version"]) != current:
        if not isinstance(version, int) or version not in steps:
            raise MedltError(
                f"{subject} format version {version}, and this medlt reads up to version {current}. "
                "Upgrade medlt to open it."
            )
        values = steps[version](values) | {"format_version": version + 1}
    return values


def _is_removed(name: str) -> bool:
    return name in _REMOVED or name.startswith(_REMOVED_BLOCK)


def without_removed(values: Values, source: str) -> Values:
    if lost := [name for name, value in values.items() if _is_removed(name) and value not in _REMOVED.get(name, [])]:
        console.warn(f"{source} has settings that medlt 0.2 no longer takes: {listing(lost, 4)}. See CHANGELOG.md.")
    kept = {name: value for name, value in values.items() if not _is_removed(name)}
    if isinstance(weights := kept.get("ifl_options.weights"), list) and weights:  # it had one for each `rebuild_at`
        kept["ifl_options.weights"] = [weights[0], weights[-1]]
    return kept
