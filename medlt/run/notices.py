"""What the checks on a dataset report."""

from collections.abc import Sequence
from typing import Literal

from medlt.settings import Settings


class Notice(Settings):
    """An error stops training, a warning heads the report, and a note is for the record.

    `message` and `advice` hold no image or patient id and no path, so they can stand in a report that is shared.
    """

    kind: str
    level: Literal["error", "warning", "note"]
    message: str
    advice: str = ""
    examples: tuple[str, ...] = ()  # the ids or files concerned, each with its cause where that differs


class FlowStep(Settings):
    """One line of the count of images from the label table to the splits."""

    step: str
    images: int
    left_out: str = ""  # why there are fewer than in the step before


def describe_projections(names: Sequence[str], volumes: bool) -> str:
    return f"The input is the {'volumes' if volumes else 'projection maps'} {', '.join(names)}." if names else ""
