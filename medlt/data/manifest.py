"""The list of a dataset's labelled images."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from medlt.recipe.card import Card
from medlt.run.findings import Finding, FlowStep


class Source(NamedTuple):
    """Where one sample's pixels are. Several paths are stacked as channels.

    A path is one file of any supported format, or a folder that holds one volume as slices.
    """

    paths: tuple[str, ...]


@dataclass(frozen=True)
class Manifest:
    """`rows` has one row per sample, sorted by id, with a default index.

    Its columns are `id`, `label` (a class code), `group`, `given_split` (`train`, `val`, `test` or empty), `source`
    and then `metadata`. All but `source` are text, and empty text is unknown.
    """

    card: Card
    rows: pd.DataFrame
    root: Path  # the data folder, never written to
    metadata: list[str] = field(default_factory=list)
    has_groups: bool = False  # when false, each image is its own group and the split may leak
    findings: list[Finding] = field(default_factory=list)
    flow: list[FlowStep] = field(default_factory=list)
    projections: tuple[str, ...] = ()  # OCTA-500's projection maps or volumes, in the order of the channels
