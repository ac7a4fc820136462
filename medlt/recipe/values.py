"""A recipe's settings before they are validated: read from a file, merged, and divided for storing."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from medlt.errors import MedltError, nearest
from medlt.files import read_yaml, shipped
from medlt.recipe.migrations import migrated, without_removed

# These can name a person, a site or a local path, so a run keeps them out of recipe.yaml.
_LOCAL = ("weights", "init", "data.corrections", "data.second_table", "split.hold_out", "split.from_run")


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("recipes").glob("*.yaml"))}


def read_recipe_values(name_or_file: str | Path) -> dict[str, Any]:
    """The settings that a shipped recipe or a recipe file states, not yet validated."""
    names = shipped_recipes()
    path = names.get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise MedltError(f"'{name_or_file}' is neither a recipe's name nor a file. {nearest(str(name_or_file), names)}")
    values, local = read_yaml(path), {}
    if other := values.pop("local_settings", None):
        if not (file := path.parent / str(other)).is_file():
            raise MedltError(
                f"{path} needs {other} beside it. To do without those settings, delete the line that names it."
            )
        local = dict(flatten_values(read_yaml(file)))
        if corrections := local.get("data.corrections"):
            local["data.corrections"] = str((path.parent / corrections).resolve())
    return merge_values({"name": path.stem}, migrated(dict(flatten_values(values)) | local, path))


def card_settings(block: Mapping[str, Any]) -> dict[str, Any]:
    """A data card's `recipe` block as nested settings of today's format. It has no version of its own."""
    flat = {name: value for name, value in flatten_values(block) if name != "format_version"}
    return merge_values(without_removed(flat, "The data card"))


def split_local(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that can be shared, and those that cannot."""
    flat = dict(flatten_values(values))
    names = [*_LOCAL, *(["backbone"] if is_folder_name(flat.get("backbone", "")) else [])]
    if any(is_folder_name(member.get("backbone", "")) for member in flat.get("members") or ()):
        names.append("members")
    local = {name: flat.pop(name) for name in names if flat.get(name)}
    return merge_values(flat), merge_values(local)


def is_folder_name(backbone: str) -> bool:
    return (
        backbone.startswith((".", "~")) or Path(backbone).is_absolute() or ("/" in backbone and Path(backbone).is_dir())
    )


def merge_values(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings in which later layers win. A dotted name reaches into a block."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in layer.items():
            name, _, rest = str(dotted).partition(".")
            value = {rest: value} if rest else value
            if isinstance(value, Mapping):
                value = merge_values(merged[name] if isinstance(merged.get(name), dict) else {}, value)
            merged[name] = value
    return merged


def flatten_values(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        dotted = f"{prefix}{name}"
        yield from flatten_values(value, f"{dotted}.") if isinstance(value, Mapping) else [(dotted, value)]
