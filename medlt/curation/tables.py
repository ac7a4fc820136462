"""The tables of `audit`, `find` and `shortcuts`, and the file beside each that tells the review page the rest."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
from pydantic import BaseModel, ValidationError

from medlt.data.verdicts import STACKED
from medlt.errors import MedltError
from medlt.files import require_outside, write_csv, write_text
from medlt.recipe.card import Card
from medlt.recipe.image_settings import Window
from medlt.run.schema import Mistake

AUDIT_COLUMNS = ["id", "path", "label", "kind", "score", "suggested", "related"]
FIND_COLUMNS = ["path", "score"]
SHORTCUT_COLUMNS = ["id", "path", "label", "environment", "score"]
KINDS = ("label", "twin", "off_topic")
SETS = ("A", "B")  # the environments: with what goes with a class, and without


class Context(BaseModel):
    card: Card
    window: Window = "auto"
    data_folders: list[str] = []
    images: dict[str, list[str]] = {}  # the columns `id`, `path`, `label` and `group`, and then any metadata
    nearest: dict[str, list[str]] = {}  # by id, the ids of the most similar images
    run: str | None = None  # whose training cases are shown beside a found image
    wanted: str = ""  # the class that was looked for, or that set A goes with
    summary: str = ""  # what `shortcuts` found
    maps: list[Mistake] = []  # its saliency maps


def path_cell(paths: Iterable[str]) -> str:
    return os.fsencode(STACKED.join(paths)).decode(errors="backslashreplace")


def check_request(top: int, out: str | Path | None, columns: Sequence[str], data_folders: Iterable[Path]) -> None:
    """Refuse before the long work. Only an earlier table of the same kind may be replaced."""
    if top < 1:
        raise MedltError(f"--top: expected at least 1, found {top}.")
    if out is None:
        return
    if (out := Path(out)).suffix.lower() != ".csv" or out.is_dir():
        raise MedltError(f"--out: expected a file name that ends in .csv, found {out}.")
    require_outside(out, data_folders)
    if out.exists():
        with out.open("rb") as file:
            if file.readline().strip() not in (b"", ",".join(columns).encode()):
                raise MedltError(f"--out {out} would replace a file that holds something else. Choose another name.")


def write_table(out: Path, table: pd.DataFrame, context: Context) -> None:
    write_text(context_file(out), context.model_dump_json())
    write_csv(out, table)


def context_file(table: Path) -> Path:
    return table.with_suffix(".review.json")


def read_context(table: Path) -> Context | None:
    if not (file := context_file(table)).exists():
        return None
    try:
        return Context.model_validate_json(file.read_bytes())
    except ValidationError:
        raise MedltError(f"{file} is damaged. Make the table again, which writes it anew.") from None
