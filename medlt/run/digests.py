"""The SHA-256 of each of a run's files, kept in its `run.json`, so that damage is refused and never scored."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from medlt.errors import MedltError
from medlt.files import write_text

# A run does without these, so deleting one mends it.
_DISPENSABLE = {
    "history.csv": "training curves",
    "mistakes.json": "pictures",
    "attributes.json": "measures of shortcuts",
    "attention.csv": "weights of each case's images",
    "feature_map.csv": "feature map",
    "internal.csv": "internal results",
    "before.csv": "figures from before recalibration",
}


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Say which file cannot be read or parsed, and what to do about it."""
    try:
        yield
    except FileNotFoundError:
        raise MedltError(f"The run {path.parent} lacks its {path.name}.") from None
    except OSError as error:
        advice = " Ask its owner for permission to read it." if isinstance(error, PermissionError) else ""
        raise MedltError(f"Cannot read {path}: {error.strerror or error}.{advice}") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(path, " ".join(str(error).split("\n")[:3])[:200].strip(" .")) from error


def damaged(path: Path, cause: str) -> MedltError:
    loss = _DISPENSABLE.get(path.name)
    otherwise = f"delete it and do without the run's {loss}" if loss else "make the run again"
    return MedltError(f"{path} is damaged: {cause}. Restore it from a copy, or {otherwise}.")


def digest_of(path: Path) -> str:
    with explained(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Digests:
    """A file with no entry is not checked: format 1 stored none."""

    holder: Path

    def recorded(self) -> dict[str, str]:
        if not self.holder.exists():
            return {}
        with explained(self.holder):
            return dict(json.loads(self.holder.read_bytes()).get("digests", {}))

    def verified(self, path: Path) -> Path:
        expected, found = self.recorded().get(path.name), digest_of(path)
        # Looking twice lets a run be read while it trains and replaces its files.
        if expected not in (None, found) and self.recorded().get(path.name) == expected:
            raise damaged(path, "its content has changed since medlt wrote it")
        return path

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        """The entry goes first, so that no kill can leave a new file under the old digest."""
        others = self.recorded()
        if others.pop(path.name, None):
            self.store(json.loads(self.holder.read_bytes()), others)
        yield path
        if self.holder.exists():
            self.store(json.loads(self.holder.read_bytes()), others | {path.name: digest_of(path)})

    def store(self, values: dict[str, Any], digests: dict[str, str]) -> None:
        write_text(self.holder, json.dumps(values | {"digests": digests}, indent=2, ensure_ascii=False) + "\n")
