"""A recipe's settings before they are validated: read from a file, merged and flattened."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from medlt.errors import MedltError, nearest
from medlt.files import read_yaml, shipped
from medlt.recipe.migrations import migrated


def read_recipe_values(name_or_file: str | Path) -> dict[str, Any]:
    """The settings that a shipped recipe or a recipe file states, not yet validated."""
    names = {path.stem: path for path in sorted(shipped("recipes").glob("*.yaml"))}
    path = names.get(str(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise MedltError(f"'{name_or_file}' is neither a recipe's name nor a file. {nearest(str(name_or_file), names)}")
    return {"name": path.stem} | migrated(read_yaml(path), path)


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
        yield from flatten_values(value, f"{prefix}{name}.") if isinstance(value, Mapping) else [(prefix + name, value)]
