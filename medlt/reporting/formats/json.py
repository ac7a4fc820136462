"""JSON: the run, every section's unrounded figures, and its sentences and tables as shown."""

import json

from medlt.reporting.blocks import Heading, Paragraph, Table, plain
from medlt.reporting.cautions import caveats, warnings
from medlt.reporting.document import Document
from medlt.reporting.sections._paragraph import FOR_THE_AUTHORS, citations, methods_paragraph
from medlt.reporting.wording import DISCLAIMER


def render(document: Document) -> bytes:
    results = document.results
    content = {
        "format_version": 1,
        "dataset": results.title,
        "method": results.method,
        "synthetic": results.info.card.synthetic,
        "split": results.part,
        "unit": results.unit,
        "group_noun": results.group_noun,
        "target_sensitivity": document.analysis.sensitivity,
        "disclaimer": DISCLAIMER,
        "warnings": [{"kind": warning.kind, "message": warning.message} for warning in warnings(results)],
        "notes": caveats(results),
        "methods": methods_paragraph(document.analysis),
        "for_the_authors": FOR_THE_AUTHORS,
        "citations": citations(results),
        "versions": results.info.versions,
        **document.data,
        "sections": {section.name: list(map(_shown, blocks)) for section, blocks in document.text.items()},
    }
    return json.dumps(content, indent=1, allow_nan=False).encode() + b"\n"


def _shown(block: Heading | Paragraph | Table) -> dict[str, object]:
    if isinstance(block, Table):
        return {"table": [list(map(plain, row)) for row in [block.header, *block.rows]]}
    return {type(block).__name__.lower(): plain(block.text)}
