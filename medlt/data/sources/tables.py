"""The one reader of tables that people save: CSV, TSV, xlsx and JSON lines, with every cell kept as text."""

import csv
import gzip
import io
import json
import re
import unicodedata
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from medlt.data.sources.headers import HeaderRow, HeaderTest, Row, best_header, rejoined, require_header
from medlt.data.sources.merged_cells import fill_merged
from medlt.errors import MedltError, listing, nearest
from medlt.files import unguarded
from medlt.recipe.data_settings import DataSettings, as_flag

MAX_BYTES = 256 * 2**20  # once unpacked
MAX_ROWS = 2_000_000
MAX_CELLS = 50_000_000
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".jsonl", ".csv.gz")
UNREAD_SUFFIXES = (".xls", ".ods", ".numbers", ".parquet", ".feather", ".sav", ".dta", ".json", ".xml")
_BINARY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".pkl", ".pickle", ".pt", ".rds", ".arrow")
_HEADER_WITHIN = 50  # rows
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060")) | {0xA0: " ", 0x202F: " "}
_FAILED_FORMULAS = {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"}  # never a class or a patient

_Opened = tuple[HeaderRow, Iterable[Row]]  # and the rows under it


class NoRowsError(MedltError):
    """The table has its header and nothing else."""


@lru_cache(2**16)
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
    path: Path,
    settings: DataSettings | None = None,
    *,
    is_header: HeaderTest,
    expected: str,
    any_header: bool = False,
) -> pd.DataFrame:
    """The rows under the header, as trimmed text, indexed by their line in the file.

    `is_header` scores the cells of a row, with 0 or False for no header. The best of the first rows wins, and with it
    the separator or the sheet. If none scores, `any_header` takes the widest; otherwise the refusal says what was
    `expected`. Empty rows and columns are left out, and a column with no name is called `column N`.
    """
    try:
        if path.name.lower().endswith(UNREAD_SUFFIXES + _BINARY_SUFFIXES):
            raise MedltError(
                f"{path}: expected CSV, TSV, xlsx or JSON lines, found {path.suffix[1:].upper()}, which medlt does "
                "not read. Save it in one of those forms, with a row for each image."
            )
        readers = {".xlsx": _read_workbook, ".xlsm": _read_workbook, ".jsonl": _read_json_lines}
        read = readers.get(path.suffix.lower(), _read_text)
        with read(path, settings or DataSettings(), is_header) as (header, body):
            require_header(path, header, expected, any_header)
            return _frame(path, header, body)
    except (OSError, EOFError, zlib.error) as error:
        raise MedltError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    except MemoryError:
        raise MedltError(f"{path} is too large for this computer's memory. Remove the columns not needed.") from None


@contextmanager
def _read_text(path: Path, settings: DataSettings, is_header: HeaderTest) -> Iterator[_Opened]:
    text = _decoded(path, settings.encoding)
    lines = (found[0] for found in re.finditer(r".*\n|.+", text))
    top = list(islice(lines, _HEADER_WITHIN))
    headers = {
        separator: best_header(((n, _split(line, separator)) for n, line in enumerate(top, 1)), is_header)
        for separator in ",;\t|"
    }
    separator = max(headers, key=lambda separator: (headers[separator].score, len(headers[separator].cells)))
    header = headers[separator]
    _require_below(path, text.count("\n"), MAX_ROWS, "rows")  # before any cell is kept, which takes far more memory
    _require_below(path, text.count(separator), MAX_CELLS, "cells")
    yield header, _text_rows(path, chain(top[header.line :], lines), separator, header.line)


def _decoded(path: Path, encoding: str) -> str:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    _require_below(path, len(data), MAX_BYTES, "bytes")
    with suppress(UnicodeError):
        if "\0" not in (text := io.TextIOWrapper(io.BytesIO(data), encoding).read()):
            return text.removeprefix("\ufeff")
    example = "utf-16" if b"\0" in data[:64] else "cp1252"  # the two that spreadsheets write
    raise MedltError(
        f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding, as in --set data.encoding={example}"
    )


@contextmanager
def _read_json_lines(path: Path, settings: DataSettings, is_header: HeaderTest) -> Iterator[_Opened]:
    """An object on each line, as in Hugging Face's `metadata.jsonl`. A nested value stays JSON."""
    records = {}
    for line, text in enumerate(_decoded(path, settings.encoding).split("\n"), 1):
        try:
            records[line] = {
                key: json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
                for key, value in json.loads(text.strip() or "{}", parse_float=str).items()
            }
        except (ValueError, AttributeError, RecursionError):
            raise MedltError(f"{path}, line {line}: expected one JSON object, found '{text[:40]}'.") from None
    keys = list(dict.fromkeys(key for record in records.values() for key in record))
    rows = ((line, [_clean(record.get(key)) for key in keys]) for line, record in records.items())
    yield HeaderRow(is_header(keys), 0, keys), rows


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True), [])
    return [_clean(cell) for cell in cells]


def _text_rows(path: Path, lines: Iterable[str], separator: str, header_line: int) -> Iterator[Row]:
    # Strict, because a lenient reader lets one stray quotation mark swallow the rows after it. Spaces after a closing
    # mark are harmless, so they are taken out first.
    spaces = re.compile(rf'(?<=[^\s"{separator}]") +(?=[{separator}\n]|\Z)')
    lines = (spaces.sub("", text) if '" ' in text else text for text in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    clean = lru_cache(2**16)(_clean)  # equal cells share their text, which saves most of a large table's memory
    line = header_line + 1
    try:
        for cells in reader:
            yield line, list(map(clean, cells))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise MedltError(f"{path}, line {line}: {error}. Look for a quotation mark that is not closed.") from None


@contextmanager
def _read_workbook(path: Path, settings: DataSettings, is_header: HeaderTest) -> Iterator[_Opened]:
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
                header = best_header(top, is_header)
                found[name] = header, chain(top[header.line :], rows)
            best = max(found, key=lambda name: (found[name][0].score, len(found[name][0].cells)))
            header, body = found[best]
            if len(rivals := [name for name in found if _is_rival(found[name][0], header)]) > 1:
                raise MedltError(
                    f"{path}: expected one sheet with the table, found {listing(rivals)}. "
                    f"Choose one, as in {as_flag('sheet', best)}"
                )
            with sheets[best]._get_source() as source:
                yield header, fill_merged(body, source.read())
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:  # XML errors are SyntaxErrors
        raise MedltError(f"{path} is damaged, protected by a password, or not an xlsx workbook: {error}") from error


def _is_rival(other: HeaderRow, best: HeaderRow) -> bool:
    shared = {name_key(cell) for cell in other.cells if cell} & {name_key(cell) for cell in best.cells}
    return other.score > 0 and (other.score == best.score or len(shared) > 1)


def _clean(cell: object) -> str:
    text = "" if cell is None or cell in _FAILED_FORMULAS else str(cell)
    text = text[2:-1] if text.startswith('="') and text.endswith('"') else text  # how exports keep leading zeros
    return (text if text.isascii() else unicodedata.normalize("NFC", text.translate(_INVISIBLE))).strip()


def _frame(path: Path, header: HeaderRow, body: Iterable[Row]) -> pd.DataFrame:
    width, lines = len(header.cells), []
    rows: list[list[str]] = []
    for line, cells in body:
        _require_below(path, line - header.line, MAX_ROWS, "rows")
        if not any(cells) or cells == header.cells:  # joined files repeat their header
            continue
        if any(cells[width:]):
            raise MedltError(
                f"{path}, line {line}: expected {width} cells, as in the header, found {len(cells)}. "
                "Name every column, and put quotation marks around text that holds the separator."
            )
        lines.append(line)
        rows.append([unguarded(cell) if cell[:1] == "'" else cell for cell in cells[:width]])  # as medlt marks `-ve`
        _require_below(path, len(rows) * width, MAX_CELLS, "cells")
    if not rows:
        raise NoRowsError(f"{path}: expected rows under the header on line {header.line}, found none.")

    headings = rejoined(header.cells)
    if headings != header.cells and any(headings[max(map(len, rows)) :]):
        cut = next(old for old, new in zip(header.cells, headings, strict=True) if old != new)
        raise MedltError(
            f"{path}: the heading that starts with '{cut}' holds the separator. Put it in quotation marks."
        )
    for cells in rows:
        cells += [""] * (width - len(cells))
    table = pd.DataFrame(rows, index=lines, dtype=object)
    kept = [position for position, name in enumerate(headings) if name or table[position].any()]
    names = [headings[position] or f"column {position + 1}" for position in kept]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise MedltError(f"{path}: expected each column once, found '{repeated[0]}' twice. Rename one.")
    return table[kept].set_axis(names, axis="columns")


def _require_below(path: Path, found: int, limit: int, unit: str) -> None:
    if found > limit:
        raise MedltError(f"{path} is too large: expected at most {limit:,} {unit}, found {found:,} or more.")
