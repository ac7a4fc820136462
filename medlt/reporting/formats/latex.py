"""LaTeX: the main table, ready to be put into a paper, and then every section's sentences and tables."""

from collections.abc import Iterator

from medlt.reporting.blocks import Heading, Table, plain
from medlt.reporting.document import Document

NAMES, POSITION = ("tex", "latex"), 5
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be read as its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": "--", "∞": r"$\infty$", "●": r"$\bullet$", "◇": r"$\diamond$"}
)


def render(document: Document) -> bytes:
    top, table, overall, notes = document.abstract()
    notes = ["; ".join(map(" ".join, overall.rows)) + ".", *notes]
    lines = [
        r"% Needs \usepackage{booktabs} and \usepackage{graphicx}.",
        r"\begin{table*}",
        rf"\caption{{{_text(' '.join(top))}}}",
        r"\resizebox{\linewidth}{!}{%",
        *(rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}", *_rows(table), r"\end{tabular}}"),
        rf"\par\smallskip{{\footnotesize {_text(' '.join(notes))}\par}}",
        r"\end{table*}",
        r"% For the whole report, also \usepackage{longtable} and \def\medltsections{} before this file.",
        r"\ifdefined\medltsections\else\endinput\fi",
    ]
    for section, blocks in document.text.items():
        lines.append(rf"\section*{{{section.title or 'Summary'}}}")
        for block in blocks:
            if isinstance(block, Table):
                column = rf"p{{\dimexpr\linewidth/{len(block.header)}-2\tabcolsep}}"
                lines += [rf"{{\scriptsize\begin{{longtable}}{{*{{{len(block.header)}}}{{{column}}}}}", *_rows(block)]
                lines.append(r"\end{longtable}}")
            else:
                text = _text(block.text)
                lines.append(rf"\subsection*{{{text}}}" if isinstance(block, Heading) else rf"{text}\par")
    return ("\n".join(lines) + "\n").encode()


def _rows(table: Table) -> Iterator[str]:
    header, *rows = (" & ".join(map(_text, row)) + r" \\" for row in [table.header, *table.rows])
    yield from (r"\toprule", header, r"\midrule", *rows, r"\bottomrule")


def _text(raw: str) -> str:
    return " ".join(plain(raw).split()).translate(_ESCAPES)
