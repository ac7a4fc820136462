"""The one reader of tables that people save: CSV, TSV and xlsx, with every cell kept as text."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from medlt.errors import MedltError, listing, nearest
from medlt.recipe.data_settings import DataSettings

MAX_BYTES = 256 * 2**20  # for a workbook, once unpacked
MAX_ROWS = 2_000_000
MAX_CELLS = 50_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm")
_HEADER_WITHIN = 50  # rows
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060")) | {0xA0: " ", 0x202F: " "}
_FAILED_FORMULAS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}  # never a class or a patient

Row = tuple[int, list[str]]  # the line number and the cells
HeaderTest = Callable[[list[str]], int]


class NoHeaderError(MedltError):
    """The file has no row that the caller recognises as its header."""


class _Header(NamedTuple):
    score: int
    line: int
    cells: list[str]


def name_key(name: str) -> str:
    """A name without case, accents, spaces or punctuation: `Patient ID` and `patient_id` both give `patientid`."""
    return "".join(c for c in unicodedata.normalize("NFKD", name).casefold() if c.isalnum())


def whole_number(text: str) -> str:
    """`1` for `1.0`, `1,0` or `1.00e+00`, as spreadsheets, pandas and NumPy write it. Other text is unchanged."""
    if re.fullmatch(r"-?\d(\.\d+)?[eE][+-]0[0-2]", text) and float(text).is_integer():  # larger ones have lost digits
        return str(int(float(text)))
    found = re.fullmatch(r"(-?\d+)(?:\.0+|,00?)", text)
    return found[1] if found else text


def has_columns(*names: str) -> HeaderTest:
    """A header test that asks for all of these columns."""
    wanted = {name_key(name) for name in names}
    return lambda cells: wanted <= {name_key(cell) for cell in cells}


def read_table(
    path: Path, settings: DataSettings | None = None, *, is_header: HeaderTest, expected: str, rows: int | None = None
) -> pd.DataFrame:
    """The rows under the header, as trimmed text, indexed by their line in the file.

    `is_header` scores the cells of a row, with 0 or False for no header. The best of the first rows wins, and with it
    the separator or the sheet. `expected` describes the header for the message when there is none. Empty rows and
    columns are left out, and a column with no name is called `column N`.
    """
    settings = settings or DataSettings()
    try:
        _require_below(path, path.stat().st_size, MAX_BYTES, "bytes")
        if path.suffix.lower() in (".xls", ".ods", ".numbers"):
            raise MedltError(f"{path}: expected CSV, TSV or xlsx, found {path.suffix}. Save it in one of those forms.")
        read = _read_workbook if path.suffix.lower() in (".xlsx", ".xlsm") else _read_text
        return read(path, settings, is_header, expected)
    except OSError as error:
        raise MedltError(f"Cannot read {path}: {error.strerror or error}.") from error


def _read_text(path: Path, settings: DataSettings, is_header: HeaderTest, expected: str) -> pd.DataFrame:
    advice = "Name its encoding, as in --set data.encoding=cp1252 or utf-16, or save it as UTF-8."
    try:
        text = path.read_text(encoding=settings.encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise MedltError(f"{path} is not {settings.encoding} text ({error}). {advice}") from None
    if "\0" in text:
        raise MedltError(f"{path} is not {settings.encoding} text: it holds zero bytes. {advice}")
    _require_below(path, text.count("\n") - 1, MAX_ROWS, "rows")

    top = list(islice(io.StringIO(text), _HEADER_WITHIN))
    headers = {
        separator: _best_header(((n, _split(line, separator)) for n, line in enumerate(top, 1)), is_header)
        for separator in ",;\t|"
    }
    separator = max(headers, key=lambda separator: (headers[separator].score, len(headers[separator].cells)))
    header = headers[separator]
    if not header.score:
        raise _no_header(path, header, expected)
    return _frame(path, header, _text_rows(path, text, separator, header.line))


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
    return [_clean(cell) for cell in cells]


def _text_rows(path: Path, text: str, separator: str, header_line: int) -> Iterator[Row]:
    # Strict, because a lenient reader lets one stray quotation mark swallow the rows after it. Spaces after a closing
    # mark are harmless, so they are taken out first.
    text = re.sub(rf'(?<=[^\s"{separator}]") +(?=[{separator}\n]|\Z)', "", text)
    lines = islice(io.StringIO(text), header_line, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            yield line, [_clean(cell) for cell in cells]
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise MedltError(f"{path}, line {line}: {error}. Look for a quotation mark that is not closed.") from None


def _read_workbook(path: Path, settings: DataSettings, is_header: HeaderTest, expected: str) -> pd.DataFrame:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _require_below(path, sum(member.file_size for member in archive.infolist()), MAX_BYTES, "bytes unpacked")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: sheet for sheet in book.worksheets}
            if settings.sheet is not None and settings.sheet not in sheets:
                raise MedltError(f"{path} has no sheet '{settings.sheet}'. {nearest(settings.sheet, sheets)}")
            found = {}
            for name in sheets if settings.sheet is None else [settings.sheet]:
                sheets[name].reset_dimensions()  # some programs state too few rows
                rows = ((n, [_clean(cell) for cell in cells]) for n, cells in enumerate(sheets[name].values, 1))
                top = list(islice(rows, _HEADER_WITHIN))
                header = _best_header(top, is_header)
                found[name] = header, chain(top[header.line :], rows)
            header, body = max(found.values(), key=lambda sheet: (sheet[0].score, len(sheet[0].cells)))
            if not header.score:
                raise _no_header(path, header, expected)
            if len(rivals := [name for name in found if _is_rival(found[name][0], header)]) > 1:
                raise MedltError(
                    f"{path}: expected one sheet with the table, found {listing(rivals)}. "
                    "Choose one with --set data.sheet=NAME."
                )
            return _frame(path, header, body)
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:  # XML errors are SyntaxErrors
        raise MedltError(f"{path} is damaged, protected by a password, or not an xlsx workbook: {error}") from error


def _is_rival(other: _Header, best: _Header) -> bool:
    shared = {name_key(cell) for cell in other.cells if cell} & {name_key(cell) for cell in best.cells}
    return other.score == best.score or (other.score > 0 and len(shared) > 1)


def _clean(cell: object) -> str:
    text = "" if cell is None or cell in _FAILED_FORMULAS else str(cell)
    return (text if text.isascii() else unicodedata.normalize("NFC", text.translate(_INVISIBLE))).strip()


def _best_header(rows: Iterable[Row], is_header: HeaderTest) -> _Header:
    """The first row with the best score or, when none scores, the first of the fullest."""
    headers = [_Header(int(is_header(cells)), line, cells) for line, cells in rows if any(cells)]
    return max(headers, key=lambda h: (h.score, 0 if h.score else sum(map(bool, h.cells))), default=_Header(0, 0, []))


def _no_header(path: Path, guess: _Header, expected: str) -> NoHeaderError:
    columns = listing((f"'{cell[:40]}'" for cell in guess.cells if cell), 30)
    found = f"the columns {columns}" if columns else "an empty table"
    return NoHeaderError(f"{path}: found {found}. Expected {expected}.")


def _frame(path: Path, header: _Header, body: Iterable[Row]) -> pd.DataFrame:
    width, lines = len(header.cells), []
    rows: list[list[str]] = []
    for line, cells in body:
        _require_below(path, line - header.line, MAX_ROWS, "rows")
        _require_below(path, len(rows) * width, MAX_CELLS, "cells")
        if not any(cells) or cells == header.cells:  # joined files repeat their header
            continue
        if any(cells[width:]):
            raise MedltError(
                f"{path}, line {line}: expected {width} cells, as in the header, found {len(cells)}. "
                "Name every column, and put quotation marks around text that holds the separator."
            )
        lines.append(line)
        rows.append(cells[:width] + [""] * (width - len(cells)))
    if not rows:
        raise MedltError(f"{path}: expected rows under the header on line {header.line}, found none.")

    table = pd.DataFrame(rows, index=lines, dtype=object)
    kept = [position for position, name in enumerate(header.cells) if name or table[position].any()]
    names = [header.cells[position] or f"column {position + 1}" for position in kept]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise MedltError(f"{path}: expected each column once, found '{repeated[0]}' twice. Rename one.")
    return table[kept].set_axis(names, axis="columns")


def _require_below(path: Path, found: int, limit: int, unit: str) -> None:
    if found > limit:
        raise MedltError(f"{path} is too large: expected at most {limit:,} {unit}, found {found:,} or more.")
