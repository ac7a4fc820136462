"""Older recipes, brought to today's format as they are read. No stored file is changed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from medlt.errors import MedltError
from medlt.recipe.schema import FORMAT_VERSION

Values = dict[str, Any]
_STEPS: dict[int, Callable[[Values], Values]] = {}  # from each older format to the next


def migrated(values: Values, path: Path) -> Values:
    return upgrade({"format_version": FORMAT_VERSION} | values, _STEPS, FORMAT_VERSION, f"{path} has recipe")


def upgrade(values: Values, steps: Mapping[int, Callable[[Values], Values]], current: int, subject: str) -> Values:
    while (version := values["format_version"]) != current:
        if not isinstance(version, int) or version not in steps:
            raise MedltError(
                f"{subject} format version {version}, and this medlt reads up to version {current}. "
                "Upgrade medlt to open it."
            )
        values = steps[version](values) | {"format_version": version + 1}
    return values
