"""What the page can ask for. Images go by their case's number, so no request can name a file."""

from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, StringConstraints

from medlt.data.checks.classes import POOLED
from medlt.data.corrections import can_be_new_class
from medlt.errors import MedltError, nearest
from medlt.reviewing.casebook import Casebook
from medlt.reviewing.neighbours import Neighbours
from medlt.reviewing.pictures import Layer, read_layers
from medlt.reviewing.verdicts import Verdicts

_IMAGES_KEPT_DECODED = 3  # two twins, and one more for another tab
_MOST_OF_A_GROUP = 24  # shown beside a case
_ONE_LINE = r"^[^\x00-\x1f\x7f]*$"

State = Literal["open", "done", "unsure", "disputed"]


class Verdict(BaseModel):
    case: int
    verdict: Literal["confirm", "relabel", "exclude", "unsure", "note"]
    label: Annotated[str, StringConstraints(strip_whitespace=True, pattern=_ONE_LINE)] = ""
    reviewer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=_ONE_LINE)]
    note: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2000, pattern=_ONE_LINE)] = ""
    whole_group: bool = False  # the label is also for the group's other images that are labelled as this one is
    settles: bool = False  # the reviewer knew that the case was disputed
    new_disease: bool = False  # the reviewer has confirmed a disease that the dataset lacks


class Undo(BaseModel):
    reviewer: str
    time: str


def case_routes(book: Casebook, verdicts: Verdicts, neighbours: Neighbours) -> APIRouter:
    router = APIRouter()

    def states(reviewer: str | None) -> dict[str, np.ndarray]:
        """A case is done once `reviewer` has given a verdict, or anybody if that is None."""
        last = verdicts.last_of_each_reader()
        own = last if reviewer is None else last[verdicts.are_by(last, reviewer)]
        found = {"done": own, "unsure": last[last["verdict"] == "unsure"], "disputed": last[last["disputed"]]}
        matches = {name: book.keys.isin(rows["subject"]).to_numpy() for name, rows in found.items()}
        return matches | {"open": ~matches["done"]}

    def with_verdicts(numbers: list[int], reviewer: str) -> list[dict[str, Any]]:
        briefs, rows = [book.brief(number) for number in numbers], verdicts.rows()
        rows = rows[rows["subject"].isin(book.keys[numbers])]
        found = rows.assign(mine=verdicts.are_by(rows, reviewer)).to_dict("records")
        keys = book.keys[numbers]
        return [
            brief | {"verdicts": [row for row in found if row["subject"] == key]}
            for brief, key in zip(briefs, keys, strict=True)
        ]

    @router.get("/about")
    def about() -> dict[str, Any]:
        card, rows = book.card, verdicts.rows()
        added = rows["label"][rows["in_force"] & (rows["verdict"] == "relabel")].unique()
        return {
            "source": book.source,
            "title": card.title or card.name,
            "synthetic": card.synthetic,
            "classes": [(disease.code, disease.name) for disease in card.classes],
            "added": [name for name in added if can_be_new_class(name, card)],
            "by_group": book.is_labelled_by_group,
            "exclusive": book.task.exclusive,
            "noun": card.group_noun if card.group_noun != "group" else "patient",
            "unit": "case" if book.files else "image",
            "kinds": book.kinds,
            "wanted": book.wanted,
            "summary": book.summary,
            "subgroups": [
                (name, card.plain_name(name), [(level, card.plain_value(name, level)) for level in levels.categories])
                for name, levels in book.subgroups.items()
            ],
            "file": str(verdicts.path),
        }

    @router.get("/counts")
    def counts(request: Request, reviewer: str | None = None) -> dict[str, Any]:
        matches, by_state, found = book.chosen(request.query_params), states(reviewer), {}
        for kind in book.kinds:
            own = matches & (book.rows["kind"] == kind).to_numpy()
            found[kind] = {"all": int(own.sum())} | {name: int((own & state).sum()) for name, state in by_state.items()}
        worst = book.chosen({**request.query_params, "worst": ""})
        return {"kinds": found, "worst": int(worst.sum())} | book.counts(matches)

    @router.get("/list")
    def numbers(request: Request, state: State | None = None, reviewer: str | None = None) -> Response:
        """The whole list at once, so that verdicts do not shift the pages of whoever is working through it."""
        matches = book.chosen(request.query_params) & (states(reviewer)[state] if state else True)
        ordered = pd.Series(book.ordered(matches, request.query_params))
        return Response(ordered.to_json(orient="values"), media_type="application/json")

    @router.get("/cards")
    def cards(case: Annotated[list[int], Query(max_length=200)], reviewer: str = "") -> list[dict[str, Any]]:
        return with_verdicts(case, reviewer)

    @router.get("/cases/{number}")
    def details(number: int, reviewer: str = "") -> dict[str, Any]:
        case, *others = with_verdicts([number, *book.others(number)[:_MOST_OF_A_GROUP]], reviewer)
        return case | book.details(number) | {"others": others}

    @router.get("/cases/{number}/nearest")
    def similar(number: int) -> dict[str, Any]:
        found = neighbours.of(number)
        return found | {"cases": [book.brief(other) for other in found["cases"]]}

    @router.post("/verdicts")
    def give(given: Verdict) -> dict[str, Any]:
        """The row that was saved for the case, and all the `cases` that took the verdict."""
        verdict, label = _verdict_and_label(book, given)
        is_for_group = given.whole_group and verdict in ("confirm", "relabel")
        others = book.keys[book.others_labelled_alike(given.case) if is_for_group else []].tolist()
        rows = verdicts.add(book.keys[given.case], verdict, label, given.reviewer, given.note, given.settles, others)
        return rows[0] | {"cases": np.flatnonzero(book.keys.isin([row["id"] for row in rows])).tolist()}

    @router.post("/undo")
    def undo(given: Undo) -> None:
        verdicts.remove(given.reviewer, given.time)

    return router


def image_routes(book: Casebook) -> APIRouter:
    router = APIRouter()

    def read(number: int, image: int) -> list[Layer]:
        return read_layers(book.paths(number, image), book.window)

    kept = lru_cache(_IMAGES_KEPT_DECODED)(read)

    @router.get("/images/{number}")
    def describe(number: int, image: int = 0) -> list[dict[str, Any]]:
        return [layer.describe() for layer in kept(number, image)]

    @router.get("/images/{number}/thumbnail")
    def thumbnail(number: int, image: int = 0, depth: Annotated[float, Query(ge=0, lt=1)] = 0.5) -> Response:
        layers = (read if depth == 0.5 else kept)(number, image)  # a volume's slices are asked for together
        return Response(layers[0].thumbnail(depth), media_type="image/jpeg")

    @router.get("/images/{number}/saliency")
    def saliency(number: int) -> Response:
        if not (mistake := book.mistakes.get(book.row(number)["id"])):
            raise MedltError("The run stored no saliency map for this image.")
        return Response(mistake.saliency, media_type="image/png")

    @router.get("/images/{number}/{channel}/{index}")
    def picture(number: int, channel: int, index: int, low: float = 0, high: float = 0, image: int = 0) -> Response:
        if not 0 <= channel < len(layers := kept(number, image)):
            raise MedltError(f"There is no channel {channel + 1}.")
        return Response(layers[channel].png(index, (low, high) if low < high else None), media_type="image/png")

    return router


def _verdict_and_label(book: Casebook, given: Verdict) -> tuple[str, str]:
    """Choosing the label that a case has is a confirmation. What training would refuse is refused."""
    case = book.brief(given.case)
    if case["twin"] and given.verdict == "relabel":
        raise MedltError("A pair has no label. Open one of its images to change that image's label.")
    if case["twin"] or given.verdict not in ("confirm", "relabel"):
        return given.verdict, ""
    label = case["label"] if given.verdict == "confirm" else given.label
    if label is None or np.isnan(book.task.truths([label])).all():
        if not (label and given.new_disease and case["label"] is None):
            raise MedltError("Choose one of the dataset's diseases, or mark a finding as present or absent.")
        if not can_be_new_class(label, book.card):
            hint = nearest(label, [disease.name for disease in book.card.classes])
            raise MedltError(f"'{label}' cannot be a new disease. {hint}")
    if label != case["label"]:
        if POOLED in label:
            raise MedltError(
                "The pool of rare diseases is no diagnosis. Choose Unsure, and name the disease in a note."
            )
        return "relabel", label
    return "confirm", label or "No Finding"  # left empty, it would confirm the source's label, not a corrected one
