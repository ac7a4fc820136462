"""One file for each way to render a report.

One that writes files has `render(document)`, its `NAMES` with the extension first, and its `POSITION` among them.
`render` gives the content of `report.EXTENSION`, or that of several files by their paths in the report's folder.
"""

from collections.abc import Iterable
from types import ModuleType

from medlt.errors import MedltError, nearest
from medlt.reporting.document import modules_in


def find_formats(names: Iterable[str]) -> list[ModuleType]:
    """`csv` is accepted too, though metrics.csv is always written."""
    formats = sorted((own for own in modules_in(__name__) if hasattr(own, "NAMES")), key=lambda own: own.POSITION)
    wanted, extensions = {name.lower() for name in names}, [*(own.NAMES[0] for own in formats), "csv"]
    if unknown := sorted(wanted.difference(extensions, *(own.NAMES for own in formats))):
        advice = "For a PDF, print the HTML from a browser." if unknown[0] == "pdf" else nearest(unknown[0], extensions)
        raise MedltError(f"Unknown --format '{unknown[0]}'. {advice}")
    return [own for own in formats if wanted.intersection(own.NAMES)]
