"""LaTeX. Compiled by itself, the file gives the methods and every table; put into a paper, its main table."""

import unicodedata
from collections.abc import Iterable, Iterator

from medlt.reporting.blocks import Heading, Paragraph, Table, plain
from medlt.reporting.document import Document
from medlt.reporting.formats.table_layout import FittedTable, laid_out
from medlt.reporting.manuscript import Manuscript, Numbered, Part, of_report

_CHARACTERS_IN_A_ROW = 116
_ROWS_KEPT_TOGETHER = 25
_MATHS = {"∞": "infty", "●": "bullet", "◇": "diamond", "≥": "geq", "≤": "leq", "×": "times", "±": "pm", "≈": "approx"}
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": "--", "−": "$-$"}
    | {character: f"$\\{name}$" for character, name in _MATHS.items()}
    | {
        letter: f"$\\{name.title() if letter.isupper() else name.lower()}$"
        for letter in _GREEK
        for name in [unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")]
    }
)
# \@nodocument is \relax only once a document has begun.
_STANDALONE = r"""% Compile this file by itself, or \input it into a paper.
% The paper then needs \usepackage{booktabs,graphicx} and, for more than one table, \usepackage{longtable,array}.
\expandafter\ifx\csname @nodocument\endcsname\relax\def\medltend{}\else
\documentclass[a4paper]{article}
\usepackage[margin=2cm]{geometry}
\usepackage[T1]{fontenc}
\usepackage{lmodern,booktabs,graphicx,longtable,array}
\setlength{\parindent}{0pt}\setlength{\parskip}{5pt}\setlength{\emergencystretch}{3em}\raggedbottom
% A character that this font lacks shows as a box. For other alphabets, load a font that has them.
\expandafter\def\csname UTFviii@undefined@err\endcsname#1{\fbox{?}}
\def\medltalone{}\def\medltsections{}\def\medltend{\end{document}}
\begin{document}
\fi"""


def render(document: Document) -> bytes:
    top, table, overall, notes = document.abstract()
    notes = ["; ".join(map(" ".join, overall.rows)) + ".", *notes]
    main_table = [
        r"% A paper gets this table alone, unless it has \def\medltsections{} before the \input.",
        r"\ifdefined\medltalone\else",
        r"\begin{table*}",
        rf"\caption{{{_text(' '.join(top))}}}",
        r"\resizebox{\linewidth}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        *(r"\toprule", " & ".join(map(_text, table.header)) + r" \\", r"\midrule"),
        *(" & ".join(map(_text, row)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip{{\footnotesize {_text(' '.join(notes))}\par}}",
        r"\end{table*}",
        r"\fi",
        r"\ifdefined\medltsections\else\endinput\fi",
    ]
    return to_latex(of_report(document, with_figures=False), main_table)


def to_latex(manuscript: Manuscript, opening: Iterable[str] = ()) -> bytes:
    """The manuscript must have no figures: they are files of their own."""
    title = rf"\ifdefined\medltalone{{\Large\bfseries {_text(manuscript.title)}\par}}\fi"
    parts = (line for part in manuscript.parts for line in _lines(part))
    return "\n".join([_STANDALONE, *opening, title, *parts, r"\medltend", ""]).encode()


def _lines(part: Part) -> Iterator[str]:
    if isinstance(part, Heading):
        yield rf"\{'' if part.look == 'section' else 'sub'}section*{{{_text(part.text)}}}"
    elif isinstance(part, Paragraph):
        face = r"\footnotesize " if "note" in part.look.split() else r"\bfseries " if part.look == "warning" else ""
        yield rf"{{{face}{_text(part.text)}\par}}"
    else:
        table, caption = (part.content, part.caption) if isinstance(part, Numbered) else (part, "")
        assert isinstance(table, Table)
        for number, layout in enumerate(laid_out(table, _CHARACTERS_IN_A_ROW)):
            yield from _table(table, layout, "" if number else caption)


def _table(table: Table, layout: FittedTable, caption: str) -> Iterator[str]:
    (titles, *rows), shares, size = layout.rows, layout.shares, "scriptsize" if layout.is_small else "footnotesize"

    def column(share: float, is_text: bool) -> str:
        side = "right" if is_text else "left"
        return rf">{{\ragged{side}\arraybackslash}}p{{\dimexpr{share - 0.0005:.3f}\linewidth-2\tabcolsep}}"

    def row(lines: list[list[str]], may_break: bool = False) -> str:
        cells = [r"\endgraf ".join(map(_text, own)) for own in lines]
        if spare := len(shares) - len(cells):
            last = cells[-1] if cells[1:] else rf"\textbf{{{cells[-1]}}}"
            cells[-1] = rf"\multicolumn{{{spare + 1}}}{{{column(sum(shares[-spare - 1 :]), True)}}}{{{last}}}"
        return " & ".join(cells) + (r" \\" if may_break and cells[1:] else r" \\*")

    columns = "".join(column(share, place < table.text_columns) for place, share in enumerate(shares))
    yield "{\\" + size + r"\setlength{\tabcolsep}{3pt}\setlength{\LTcapwidth}{\linewidth}"
    yield rf"\renewcommand{{\arraystretch}}{{1.2}}\begin{{longtable}}{{{columns}}}"
    if caption:
        yield rf"\caption{{{_text(caption)}}}\\"
    header = [r"\toprule", *([row(titles), r"\midrule"] if any(titles) else [])]
    yield from (*header, r"\endfirsthead", *header, r"\endhead")
    yield from (row(own, len(rows) > _ROWS_KEPT_TOGETHER) for own in rows)
    yield from (r"\bottomrule", r"\end{longtable}" + ("}" if caption else r"\addtocounter{table}{-1}}"))


def _text(raw: str) -> str:
    return " ".join(plain(raw).split()).replace("--", "-\0-").translate(_ESCAPES).replace("\0", "{}")  # as in --unit
