"""Optional logging of each epoch's figures to accelerate's trackers. They get no image, id or path."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from medlt import distributed
from medlt.errors import MedltError, missing_extra, nearest


def check_trackers(names: Sequence[str]) -> None:
    if not names:
        return
    try:
        from accelerate import tracking
    except ImportError:
        raise missing_extra("Logging to a tracker", "tracking") from None
    for name in names:
        if name not in tracking.LOGGER_TYPE_TO_CLASS:
            raise MedltError(f"Unknown tracker '{name}'. {nearest(name, tracking.LOGGER_TYPE_TO_CLASS)}")
        if name not in map(str, tracking.get_available_trackers()):
            raise MedltError(f"The tracker '{name}' is not installed. Run: pip install {name}")


@contextmanager
def trackers(names: Sequence[str], folder: Path) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yield a function that logs one row of the history."""
    opened = []
    if names:
        from accelerate import PartialState, tracking

        PartialState()  # trackers refuse to start without it
    for name in names if distributed.rank() == 0 else ():
        kind = tracking.LOGGER_TYPE_TO_CLASS[name]
        opened.append(kind("medlt", str(folder)) if kind.requires_logging_directory else kind("medlt"))
        opened[-1].start()

    def log(row: dict[str, Any]) -> None:
        prefix = f"fold{row['fold']}/" if "fold" in row else ""
        known = {name: value for name, value in row.items() if value is not None}
        figures = {prefix + name: value for name, value in known.items() if name not in ("fold", "epoch")}
        for tracker in opened:
            tracker.log(figures, step=row["epoch"])

    try:
        yield log
    finally:
        for tracker in opened:
            tracker.finish()
