"""The reporting checklists, in Word and in Markdown."""

from medlt.reporting.document import Document
from medlt.reporting.formats.markdown import to_markdown

NAMES, POSITION = ("checklist",), 8


def render(document: Document) -> dict[str, bytes]:
    from medlt.reporting.checklist import checklists
    from medlt.reporting.word import to_docx

    manuscript = checklists(document)
    return {"checklist.docx": to_docx(manuscript), "checklist.md": to_markdown(manuscript)}
