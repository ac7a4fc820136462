"""A manuscript as a Word file, with real tables and captions that Word can renumber."""

import io
import re
from datetime import UTC, datetime
from typing import Any

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH as Align
from docx.enum.text import WD_COLOR_INDEX
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn

from medlt.reporting.blocks import Heading, Paragraph, Table, pieces
from medlt.reporting.charts import Figure
from medlt.reporting.drawing import draw
from medlt.reporting.formats.table_layout import FittedTable, laid_out
from medlt.reporting.manuscript import Manuscript, Numbered

_MM, _POINT = 36_000, 12_700  # in Word's own unit
_PAGE, _MARGIN = (210 * _MM, 297 * _MM), 20 * _MM
_WIDTH, _TALLEST_FIGURE = _PAGE[0] - 2 * _MARGIN, 215 * _MM
_CHARACTERS_IN_A_ROW = 112
_ROWS_KEPT_TOGETHER = 25
_FONT = "Arial"
_STYLES = {  # size, bold, and the space above and below, in points
    "Normal": (10, False, 0, 6),
    "Title": (16, True, 0, 8),
    "Heading 1": (13, True, 16, 6),
    "Heading 2": (11, True, 12, 4),
    "Caption": (9, False, 8, 4),
    "Note": (8, False, 4, 6),
    "Table Text": (8, False, 2, 2),
    "Table Small": (6.5, False, 2, 2),
}
_NOT_IN_XML = re.compile("[\ufffe\uffff]")


def to_docx(manuscript: Manuscript) -> bytes:
    file = _blank(manuscript.title)
    after_table = False
    for part in manuscript.parts:
        if isinstance(part, Numbered):
            _add_numbered(file, part, manuscript.stamp)
        elif isinstance(part, Table):
            _add_table(file, part)
        elif isinstance(part, Heading):
            _write(file.add_heading(level=1 if part.look == "section" else 2), part.text)
        else:
            _add_paragraph(file, part, after_table)
        after_table = isinstance(part.content if isinstance(part, Numbered) else part, Table)
    file.save(content := io.BytesIO())
    return content.getvalue()


def _blank(title: str) -> Any:
    file: Any = docx.Document()
    page, about = file.sections[0], file.core_properties
    page.page_width, page.page_height = _PAGE
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = _MARGIN
    about.created = about.modified = datetime.now(UTC)
    about.author, about.last_modified_by, about.comments = "", "medlt", ""
    for name, (size, bold, above, below) in _STYLES.items():
        style = file.styles[name] if name in file.styles else file.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        for inherited in style.element.xpath("w:rPr | w:pPr/w:pBdr"):  # the template's colours and fonts
            inherited.getparent().remove(inherited)
        style.font.name, style.font.size, style.font.bold = _FONT, int(size * _POINT), bold
        layout = style.paragraph_format
        layout.space_before, layout.space_after = above * _POINT, below * _POINT
        layout.line_spacing = 1.15 if name == "Normal" else 1.0
    footer = page.footer.paragraphs[0]
    footer.alignment = Align.CENTER
    _add_field(footer, "PAGE", "1")
    _write(file.add_paragraph(style="Title"), title)
    return file


def _add_paragraph(file: Any, block: Paragraph, after_table: bool) -> None:
    paragraph = file.add_paragraph(style="Note" if "note" in block.look.split() else "Normal")
    if after_table:
        paragraph.paragraph_format.space_before = 6 * _POINT
    _write(paragraph, block.text, bold=block.look == "warning")


def _add_numbered(file: Any, part: Numbered, stamp: str) -> None:
    """The caption lies beneath a figure and above a table. Its number is a field, which Word renumbers."""
    if isinstance(part.content, Figure):
        _add_figure(file, part.content, stamp)
    paragraph = file.add_paragraph(style="Caption")
    _write(paragraph, f"{part.kind} ", bold=True)
    _add_field(paragraph, f"SEQ {part.kind} \\* ARABIC", str(part.number), bold=True)
    _write(paragraph, ". ", bold=True)
    _write(paragraph, part.caption)
    if isinstance(part.content, Table):
        paragraph.paragraph_format.keep_with_next = True
        _add_table(file, part.content)


def _add_figure(file: Any, figure: Figure, stamp: str) -> None:
    paragraph = file.add_paragraph()
    paragraph.paragraph_format.space_before, paragraph.paragraph_format.keep_with_next = 10 * _POINT, True
    picture = paragraph.add_run().add_picture(io.BytesIO(draw(figure, ["png"], stamp)["png"]))
    picture._inline.attrib.update({"distL": "0", "distR": "0"})  # or LibreOffice indents it
    scale = min(_WIDTH / picture.width, _TALLEST_FIGURE / picture.height, 1)
    picture.width, picture.height = int(scale * picture.width), int(scale * picture.height)


def _add_table(file: Any, block: Table) -> None:
    for number, layout in enumerate(laid_out(block, _CHARACTERS_IN_A_ROW)):
        if number:
            file.add_paragraph("Continued", style="Note").paragraph_format.keep_with_next = True
        _add_grid(file, block, layout)


def _add_grid(file: Any, block: Table, layout: FittedTable) -> None:
    """With rules above and below, and under a header that repeats on each page."""
    widths = [int(_WIDTH * share) for share in layout.shares]
    table = file.add_table(0, len(widths))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = width
    margins = "".join(f'<w:{side} w:w="60" w:type="dxa"/>' for side in ("left", "right"))
    table._tbl.tblPr.xpath("w:tblLook")[0].addprevious(_xml("tblCellMar", margins))
    has_header, style = any(block.header), file.styles["Table Small" if layout.is_small else "Table Text"].style_id
    is_form = block.look == "ruled"  # its cells keep their highlights, and may run over pages
    rows = [block.header, *block.rows] if is_form else [["\n".join(cell) for cell in row] for row in layout.rows]
    rows = rows if has_header else rows[1:]
    for number, texts in enumerate(rows):
        row, is_header, is_last = table.add_row(), has_header and not number, number == len(rows) - 1
        row._tr.get_or_add_trPr().extend([_xml("cantSplit"), *([_xml("tblHeader")] if is_header else [])])
        cells = row.cells
        if len(texts) < len(cells):
            cells[len(texts) - 1].merge(cells[-1])
        ruled = {"top": not number, "bottom": is_header or is_last or is_form}
        rules = "".join(f'<w:{side} w:val="single" w:sz="4"/>' for side, is_ruled in ruled.items() if is_ruled)
        for column, (cell, text) in enumerate(zip(cells, texts, strict=False)):
            if rules:
                cell._tc.get_or_add_tcPr().append(_xml("tcBorders", rules))
            paragraph = cell.paragraphs[0]
            paragraph._p.style = style  # by its id: a look-up by name for each cell takes seconds
            paragraph.alignment = Align.LEFT if column < block.text_columns or len(texts) < len(cells) else Align.RIGHT
            together = len(rows) <= _ROWS_KEPT_TOGETHER and not is_form
            paragraph.paragraph_format.keep_with_next = not is_last and (together or is_header or len(texts) == 1)
            _write(paragraph, text, bold=is_header or len(texts) == 1)


def _write(paragraph: Any, text: str, bold: bool = False) -> None:
    for piece, looks in pieces(_NOT_IN_XML.sub("", text)):
        run = paragraph.add_run(piece)
        if bold or "b" in looks:
            run.bold = True
        if "mark" in looks:
            run.font.highlight_color = WD_COLOR_INDEX.YELLOW


def _add_field(paragraph: Any, instruction: str, shown: str, bold: bool = False) -> None:
    field = _xml("fldSimple", f"<w:r>{'<w:rPr><w:b/></w:rPr>' if bold else ''}<w:t>{shown}</w:t></w:r>")
    field.set(qn("w:instr"), instruction)
    paragraph._p.append(field)


def _xml(tag: str, content: str = "") -> Any:
    return parse_xml(f"<w:{tag} {nsdecls('w')}>{content}</w:{tag}>")
