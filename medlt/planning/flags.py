"""The flags that `train` and `plan` share, as settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from medlt.data.sources.frames import with_files
from medlt.data.splits.stored import inherited_split_settings
from medlt.methods.registry import method_name

_SETTINGS = {name: name for name in ("method", "ifl", "backbone", "epochs", "seed", "refit", "init")}
_SETTINGS |= {name: f"split.{name}" for name in ("folds", "protocol", "hold_out")}
_SETTINGS |= {name: f"data.{name}" for name in ("task", "corrections", "ordinal")}
_SETTINGS |= {"split_seed": "split.seed", "case": "data.case_column"}


def overrides_from(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Of a job's arguments, by name. One that is None keeps the recipe's value."""
    flags = {setting: arguments[name] for name, setting in _SETTINGS.items() if arguments.get(name) is not None}
    overrides = with_files({**(arguments["settings"] or {}), **flags})
    overrides |= {"score_test": False} if arguments.get("no_test") else {}
    if "method" in overrides:
        overrides["method"] = method_name(overrides["method"])
    for name in ("data.corrections", "init"):
        if overrides.get(name):
            overrides[name] = str(Path(overrides[name]).expanduser().resolve())
    if split_from := arguments.get("split_from") or overrides.get("split.from_run"):
        return inherited_split_settings(split_from, overrides)
    return overrides
