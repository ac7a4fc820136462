"""All sections of one report, worked out once for every format."""

from functools import cached_property
from importlib import import_module
from math import isfinite
from pkgutil import iter_modules

import pandas as pd

from medlt.reporting import sections
from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Block, Heading, Paragraph, Table, text_of, without_private
from medlt.reporting.cautions import caveats, warning_lines
from medlt.reporting.charts import Figure
from medlt.reporting.sections import Row, Section
from medlt.reporting.sections.figures import footnotes, headline_table, main_table
from medlt.reporting.wording import DISCLAIMER


class Document:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.results = analysis, analysis.results
        self.sections = [kind(analysis) for kind in section_kinds() if kind.task in (None, self.results.info.card.task)]

    @cached_property
    def contents(self) -> dict[Section, list[Block]]:
        """With pictures, ids and paths, unless the report is to have none."""
        shown = list if self.analysis.images else without_private
        return {section: blocks for section in self.sections if (blocks := shown(section.blocks()))}

    @cached_property
    def text(self) -> dict[Section, list[Heading | Paragraph | Table]]:
        return {section: kept for section, blocks in self.contents.items() if (kept := list(text_of(blocks)))}

    @cached_property
    def data(self) -> dict[str, list[Row]]:
        """What is undefined or infinite becomes empty, and a table with no rows is left out."""
        tables = {name: pd.DataFrame(list(rows)) for section in self.sections for name, rows in section.data().items()}
        return {name: list(map(_finite, table.to_dict("records"))) for name, table in tables.items() if len(table)}

    @cached_property
    def figures(self) -> list[Figure]:
        return [figure for section in self.sections for figure in section.figures()]

    def abstract(self) -> tuple[list[str], Table, Table, list[str]]:
        """What a file for a paper begins with: a caption and warnings, the main and overall tables, and notes."""
        results = self.results
        top = f"{results.title}: {results.method}. {results.size}; figures per {results.unit_noun}, with 95% intervals."
        notes = [*footnotes(results), *caveats(results), DISCLAIMER]
        return [top, *warning_lines(results)], main_table(results), headline_table(results), notes


def section_kinds() -> list[type[Section]]:
    for module in iter_modules(sections.__path__):
        import_module(f"{sections.__name__}.{module.name}")
    return sorted(Section.__subclasses__(), key=lambda kind: kind.position)


def _finite(row: Row) -> Row:
    return {name: None if isinstance(value, float) and not isfinite(value) else value for name, value in row.items()}
