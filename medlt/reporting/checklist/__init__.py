"""TRIPOD+AI and CLAIM, with each item answered from the run or marked as the authors' to answer."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from medlt.files import read_yaml
from medlt.reporting.blocks import Heading, Paragraph, Table, marked, note
from medlt.reporting.cautions import warning_lines
from medlt.reporting.checklist.facts import Facts, facts_of, reference_to
from medlt.reporting.document import Document
from medlt.reporting.manuscript import Manuscript, of_report

GUIDELINES = ("tripod_ai", "claim_2024")
_INTRODUCTION = (
    "Each answer states what medlt recorded, and names tables and figures as report.docx numbers them. Gaps in "
    "square brackets are for the authors: medlt cannot know them. The last column is for the page of your paper."
)


def checklists(document: Document) -> Manuscript:
    results = document.results
    facts = facts_of(document.analysis, partial(reference_to, of_report(document).numbered))
    return filled_checklists(
        f"{results.title}: {results.method}", warning_lines(results), facts, results.info.kind == "training"
    )


def filled_checklists(title: str, warnings: list[str], facts: Facts, developed: bool) -> Manuscript:
    manuscript = Manuscript(f"Reporting checklists. {title}")
    manuscript.parts += [Paragraph(line, look="warning") for line in warnings]
    manuscript.parts.append(Paragraph(_INTRODUCTION))
    for name in GUIDELINES:
        guideline, rows = read_yaml(Path(__file__).with_name(f"{name}.yaml")), []
        for section, items in guideline["sections"].items():
            rows.append([section])
            for number, entry in items.items():
                item = {"text": entry} if isinstance(entry, str) else entry
                rows.append([number, item["text"], _answer(item, facts, developed), ""])
        table = Table(["Item", "What to report", "Answer", "Page"], rows, text_columns=4, look="ruled")
        manuscript.parts += [Heading(guideline["title"], look="section"), note(guideline["source"]), table]
    return manuscript


def _answer(item: Mapping[str, Any], facts: Facts, developed: bool) -> str:
    if item.get("only") == "development" and not developed:
        return marked("mark", "[Authors: answer from the model's development, or report that run with this one.]")
    found = [facts.get(name) for name in item.get("facts", ())]
    known = " ".join(dict.fromkeys(fact.strip() for fact in found if fact))
    left = item.get("authors") or ("complete this" if None in found else "")
    if not known:
        return marked("mark", "[Authors to answer.]")
    return f"{known} {marked('mark', f'[Authors: {left}.]')}" if left else known
