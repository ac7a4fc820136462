"""Word: the methods, every table and the figures, laid out for a journal."""

from medlt.reporting.document import Document
from medlt.reporting.manuscript import of_report

NAMES, POSITION = ("docx", "word"), 6


def render(document: Document) -> bytes:
    from medlt.reporting.word import to_docx

    return to_docx(of_report(document))
