"""A data card that says what was taken from a dataset, for its user to edit."""

import os
from pathlib import Path
from typing import Any

import yaml

from medlt.data.manifest import Manifest
from medlt.errors import MedltError
from medlt.files import require_outside, write_text
from medlt.recipe.card import Card, Columns
from medlt.recipe.data_settings import DataSettings

_HEADING = """\
# A medlt data card. Paths are relative to this file. Give each class its full name, and other spellings as
# `aliases: [a, b]`. For grades, put the classes in order and add `ordinal: true`.
"""


def require_new_card(path: Path, manifest: Manifest) -> None:
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise MedltError(f"--write-card: expected a file name that ends in .yaml, found {path}.")
    require_outside(path, [manifest.root], "--write-card")
    if path.exists():
        raise MedltError(f"--write-card: {path} exists, and may hold your edits. Remove it, or choose another name.")


def write_card(path: Path, manifest: Manifest, given: Card | None, settings: DataSettings) -> None:
    """`given` is the card that the dataset was read with, if any. Its names, questions and recipe are kept."""
    card, reading = (given or manifest.card).model_copy(update={"task": manifest.card.task}), manifest.reading
    data = settings.model_dump(mode="json", exclude_defaults=True, exclude={"corrections", "correct_test_labels"})
    if card.task == "multi-label":
        data.pop("task", None)
    if card.ordinal and not given:  # the card now gives the order
        data = {name: value for name, value in data.items() if name not in ("ordinal", "grades")}
    values: dict[str, Any] = {"name": card.name} | card.model_dump(mode="json", exclude_defaults=True)
    if card.layout != "demo" and not any(table.suffix.lower() == ".npz" for table in reading.tables):
        values["images"] = _relative(manifest.root, path)
    if reading.tables and card.layout in (None, "tables"):
        values.pop("layout", None)
        values |= {"table": _relative(reading.tables[0], path)} if len(reading.tables) == 1 else {"layout": "tables"}
        named = {role: data.pop(f"{role}_column", getattr(card.columns, role)) for role in Columns.model_fields}
        values["columns"] = {role: name for role, name in (named | reading.columns).items() if name}
        if reading.finding_columns:
            data["finding_columns"] = list(reading.finding_columns)
        values["metadata"] = list(reading.kept.values())
        data.pop("metadata_columns", None)
    if reading.second_table:
        home = reading.tables[0].parent if len(reading.tables) == 1 else manifest.root
        data["second_table"] = Path(os.path.relpath(reading.second_table.resolve(), home.resolve())).as_posix()
    if not (reading.tables or card.layout):
        values.pop("metadata", None)  # class folders take theirs from the second table
    values |= {name: values.pop(name) for name in ("metadata", "classes", "questions", "recipe") if name in values}
    if data:
        values["recipe"] = card.recipe | {"data": data}
    text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)
    write_text(path, _HEADING + text)


def _relative(target: Path, card: Path) -> str:
    """The path relative to the card, or the absolute path if the two share only the file system's root."""
    shared = Path(os.path.commonpath([target, card])) if target.anchor == card.anchor else Path(target.anchor)
    return (target if shared == Path(target.anchor) else Path(os.path.relpath(target, card.parent))).as_posix()
