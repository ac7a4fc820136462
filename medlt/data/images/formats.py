"""Which reader a file needs."""

from pathlib import Path
from types import ModuleType

from medlt.data.images import pictures
from medlt.data.images.decoded import UnreadableImage


def format_of(path: Path) -> ModuleType:
    """The module whose `read_header` and `decode` suit this path."""
    if not path.stat().st_size:
        raise UnreadableImage("the file is empty")
    return pictures
