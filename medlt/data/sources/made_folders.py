"""Datasets that medlt writes into its cache folder on first use."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from medlt.data.cache_folder import cache_folder
from medlt.errors import MedltError

TABLE = "labels.csv"


def made_folder(name: str, kind: str, write: Callable[[Path], None]) -> Path:
    """The cache's folder of this name. If it is missing, `write` fills it, and it appears whole or not at all."""
    folder = cache_folder() / name
    if (folder / TABLE).is_file():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".partial-{kind}-", dir=folder.parent) as scratch:
            Path(scratch, kind).mkdir(mode=0o700)  # these may be patients' images
            write(Path(scratch, kind))
            if not (folder / TABLE).is_file():
                shutil.rmtree(folder, ignore_errors=True)  # what a cache cleaner left
            Path(scratch, kind).rename(folder)
    except OSError as error:
        if not (folder / TABLE).is_file():  # else another process was first, with the same files
            raise MedltError(f"Cannot write {folder}: {error.strerror}. MEDLT_CACHE names another place.") from error
    return folder
