"""An older `run.json`, brought to today's format as it is read. No stored file is changed."""

import re
from pathlib import Path

from medlt.recipe.migrations import Values, upgrade
from medlt.run.schema import FORMAT_VERSION


def _from_version_1(values: Values) -> Values:
    """It named its projections only in a finding's sentence, and stored pictures without looking for burned-in text."""
    sentence = "".join(found["message"] for found in values.get("findings", []) if found["kind"] == "projections")
    names = re.fullmatch(r"The input is the (?:projection maps|volumes) (.+?)(?:, stacked as channels)?\.", sentence)
    return values | {"projections": names[1].split(", ") if names else [], "pictures_screened": False}


def migrated(values: Values, path: Path) -> Values:
    return upgrade(values, {1: _from_version_1}, FORMAT_VERSION, f"{path} has run")
