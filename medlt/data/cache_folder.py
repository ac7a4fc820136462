"""Where medlt keeps what it can make again."""

import os
from pathlib import Path

from platformdirs import user_cache_path

DATA_NOTE = "data-folder.txt"  # in an entry of the cache, it names the data that the entry was made from


def cache_folder() -> Path:
    """`MEDLT_CACHE`, or the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("MEDLT_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("medlt")
