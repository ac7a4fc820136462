"""Where medlt keeps what it can make again, and which parts of it running jobs need."""

import os
import uuid
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, Timeout
from platformdirs import user_cache_path

from medlt.files import file_lock

DATA_NOTE = "data-folder.txt"  # in an entry of the cache, it names the data that the entry was made from


def cache_folder() -> Path:
    """`MEDLT_CACHE`, or the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("MEDLT_CACHE")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("medlt")


class Claim:
    """Marks the image cache `name` as in use, until this object or its process is gone."""

    def __init__(self, name: str) -> None:
        with _gate() as folder:
            lock = file_lock(folder / f"{name}-{uuid.uuid4().hex}.claim", thread_local=False)
            lock.acquire()
        weakref.finalize(self, _give_up, lock)


@contextmanager
def claimed() -> Iterator[set[str]]:
    """Yield the names of the caches in use. No job can claim one until the block ends."""
    with _gate() as folder:
        names = set()
        for path in folder.glob("*.claim"):
            lock = file_lock(path)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                names.add(path.name.partition("-")[0])
            else:
                _give_up(lock)  # its job was killed
        yield names


@contextmanager
def _gate() -> Iterator[Path]:
    folder = cache_folder() / ".medlt-in-use"
    folder.mkdir(parents=True, exist_ok=True)
    with file_lock(folder / "gate.lock"):
        yield folder


def _give_up(lock: BaseFileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
