"""Writing a report's folder so that it can be sent as it is, and so that nothing an author wrote there is lost."""

import json
import re
from hashlib import sha256
from itertools import count
from pathlib import Path

from medlt import console
from medlt.errors import listing
from medlt.files import write_bytes, write_text

# Both lie beside the folder, which thus holds only what can be sent.
_DIGESTS, _EARLIER = ".report-digests.json", "earlier-reports"
_OWN_NAMES = re.compile(r"(report|checklist|metrics)\.\w+|figures/.+")
_PRIVATE = (b"<img ", b"<dt>Run</dt>")  # on a page with pictures, or with ids and paths


def write_report(folder: Path, contents: dict[str, bytes], images: bool) -> list[Path]:
    """`contents` is by path within `folder`. An edited file is kept as a copy before it is replaced.

    A page with pictures leaves the folder unless `images` is set. So does a report file that medlt has no record of,
    such as an earlier release's, since it may hold paths, names or small counts.
    """
    record, moved = folder.with_name(_DIGESTS), []
    digests = _read_digests(record)
    for path in sorted(own for own in folder.rglob("[!.]*") if own.is_file()):
        name, content = path.relative_to(folder).as_posix(), path.read_bytes()
        if name in contents and digests.get(name) == sha256(content).hexdigest():
            continue
        is_private = path.suffix.lower() in (".html", ".htm") and any(mark in content for mark in _PRIVATE)
        if (is_private and not images) or (name not in digests and _OWN_NAMES.fullmatch(name)):
            write_bytes(_unused(folder.with_name(_EARLIER) / name, ""), content)
            path.unlink()
            moved.append(name)
        elif name in contents:
            write_bytes(kept := _unused(path, "-edited"), content)
            console.warn(f"{name} had been edited. That version is kept as {kept}.")
    if moved:
        console.warn(f"Moved to {folder.with_name(_EARLIER)}, as they may hold patients' details: {listing(moved, 4)}.")
    for name, content in contents.items():
        write_bytes(folder / name, content)
    write_text(record, json.dumps(digests | {name: sha256(content).hexdigest() for name, content in contents.items()}))
    files = [folder / name for name in contents]
    for place in dict.fromkeys(path if path.parent == folder else path.parent for path in files):
        console.say(f"Wrote {place}")
        if older := sorted(path.name for path in place.glob("[!.]*") if path.is_file() and path not in files):
            console.warn(f"{place} also holds files that this report did not write: {listing(older, 4)}.")
    return files


def _read_digests(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):  # every file then counts as unrecorded, and is kept
        return {}


def _unused(path: Path, mark: str) -> Path:
    return next(own for number in count(1) if not (own := path.with_stem(f"{path.stem}{mark}-{number}")).exists())
