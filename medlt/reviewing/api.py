"""What the page can ask for. Images go by their case's number, so no request can name a file."""

from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, StringConstraints

from medlt.errors import MedltError
from medlt.reviewing.casebook import Casebook
from medlt.reviewing.neighbours import Neighbours
from medlt.reviewing.pictures import Layer, read_layers
from medlt.reviewing.verdicts import Verdicts

_IMAGES_KEPT_DECODED = 3  # two twins, and one more for another tab
_ONE_LINE = r"^[^\x00-\x1f\x7f]*$"


class Verdict(BaseModel):
    case: int
    verdict: Literal["confirm", "relabel", "exclude", "unsure"]
    label: Annotated[str, StringConstraints(strip_whitespace=True, pattern=_ONE_LINE)] = ""
    reviewer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=_ONE_LINE)]
    note: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000, pattern=_ONE_LINE)] = ""


def case_routes(book: Casebook, verdicts: Verdicts, neighbours: Neighbours) -> APIRouter:
    router = APIRouter()

    def states() -> dict[str, np.ndarray]:
        verdict = book.keys.map(verdicts.standing()["verdict"])
        found = {"open": verdict.isna(), "done": verdict.notna(), "unsure": verdict == "unsure"}
        found["disputed"] = book.keys.isin(verdicts.disputed())
        return {name: matches.to_numpy() for name, matches in found.items()}

    @router.get("/about")
    def about() -> dict[str, Any]:
        card = book.card
        return {
            "source": book.source,
            "title": card.title or card.name,
            "synthetic": card.synthetic,
            "classes": [(disease.code, disease.name) for disease in card.classes],
            "exclusive": book.task.exclusive,
            "noun": card.group_noun if card.group_noun != "group" else "patient",
            "kinds": book.kinds,
            "wanted": book.wanted,
            "subgroups": [
                (name, card.plain_name(name), [(level, card.plain_value(name, level)) for level in levels.categories])
                for name, levels in book.subgroups.items()
            ],
            "file": str(verdicts.path),
        }

    @router.get("/counts")
    def counts(request: Request) -> dict[str, Any]:
        matches, by_state, found = book.chosen(request.query_params), states(), {}
        for kind in book.kinds:
            own = matches & (book.rows["kind"] == kind).to_numpy()
            found[kind] = {"all": int(own.sum())} | {name: int((own & state).sum()) for name, state in by_state.items()}
        return {"kinds": found} | book.counts(matches)

    @router.get("/list")
    def numbers(request: Request, state: Literal["open", "done", "unsure", "disputed"] | None = None) -> Response:
        """The whole list at once, so that verdicts do not shift the pages of whoever is working through it."""
        matches = book.chosen(request.query_params) & (states()[state] if state else True)
        ordered = pd.Series(book.ordered(matches, request.query_params))
        return Response(ordered.to_json(orient="values"), media_type="application/json")

    @router.get("/cards")
    def cards(case: Annotated[list[int], Query(max_length=200)]) -> list[dict[str, Any]]:
        briefs, rows = [book.brief(number) for number in case], verdicts.rows()
        rows = rows[rows["id"].isin(book.keys[case])]
        return [brief | {"verdicts": _about(rows, book.keys[brief["number"]])} for brief in briefs]

    @router.get("/cases/{number}")
    def details(number: int) -> dict[str, Any]:
        return book.details(number) | {"verdicts": _about(verdicts.rows(), book.keys[number])}

    @router.get("/cases/{number}/nearest")
    def nearest(number: int) -> dict[str, Any]:
        found = neighbours.of(number)
        return found | {"cases": [book.brief(other) for other in found["cases"]]}

    @router.post("/verdicts")
    def give(given: Verdict) -> dict[str, str]:
        verdict, label = _settled(book, given)
        return verdicts.add(book.keys[given.case], verdict, label, given.reviewer, given.note)

    @router.post("/undo")
    def undo(row: dict[str, str]) -> None:
        verdicts.remove(row)

    return router


def image_routes(book: Casebook) -> APIRouter:
    router = APIRouter()

    def read(number: int) -> list[Layer]:
        return read_layers(book.paths(number), book.window)

    kept = lru_cache(_IMAGES_KEPT_DECODED)(read)

    @router.get("/images/{number}")
    def describe(number: int) -> list[dict[str, Any]]:
        return [layer.describe() for layer in kept(number)]

    @router.get("/images/{number}/thumbnail")
    def thumbnail(number: int) -> Response:
        return Response(read(number)[0].thumbnail(), media_type="image/jpeg")

    @router.get("/images/{number}/{channel}/{index}")
    def picture(number: int, channel: int, index: int, low: float = 0, high: float = 0) -> Response:
        if not 0 <= channel < len(layers := kept(number)):
            raise MedltError(f"There is no channel {channel + 1}.")
        return Response(layers[channel].png(index, (low, high) if low < high else None), media_type="image/png")

    return router


def _about(rows: pd.DataFrame, key: str) -> list[Any]:
    return rows[rows["id"] == key].to_dict("records")


def _settled(book: Casebook, given: Verdict) -> tuple[str, str]:
    """The verdict and label to store. Choosing the label that a case has already is a confirmation."""
    case = book.brief(given.case)
    if case["twin"] and given.verdict == "relabel":
        raise MedltError("A pair has no label. Open one of its images to change that image's label.")
    if case["twin"] or given.verdict in ("exclude", "unsure"):
        return given.verdict, ""
    label = case["label"] if given.verdict == "confirm" else given.label
    if label is None or (book.task.exclusive and not label):
        raise MedltError("Choose a disease for this image.")
    if label and np.isnan(book.task.truths([label])).all() and not book.task.exclusive:
        raise MedltError("At least one finding must be marked as present or absent.")
    if label != case["label"]:
        return "relabel", label
    return "confirm", label or "No Finding"  # left empty, it would confirm the source's label, not a corrected one
