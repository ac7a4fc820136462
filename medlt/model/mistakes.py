"""The most confident mistakes for each disease, with pictures for a reviewer."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw

from medlt.backbones.feed import Feed
from medlt.model.saliency import Saliency, as_png, draw
from medlt.model.scorer import Scorer
from medlt.run.notices import Notice
from medlt.run.schema import Mistake
from medlt.tasks.base import Task

MOST_MISTAKES = 60
_PICTURE_SIDE = 320
_MOST_OF_A_CASE = 9


def choose_mistakes(task: Task, predictions: pd.DataFrame, split: pd.DataFrame, per_class: int) -> pd.DataFrame:
    """Rows of `predictions`, with `probability` and the `position` of the image. Past the cap, classes share evenly."""
    part = "test" if (predictions["split"] == "test").any() else "val"
    images = split[["id", "group"]].assign(position=split.index).drop_duplicates("id")
    scored = predictions[predictions["split"] == part].merge(images, on="id").sort_values("id", kind="stable")
    probabilities = scored[task.probability_columns].to_numpy(float)
    errors = task.errors(task.stated_truths(scored), task.truths(scored["predicted"]) == 1, probabilities)
    wrong = scored.iloc[errors["row"]].reset_index(drop=True).assign(**{name: errors[name].array for name in errors})
    wrong = wrong.assign(probability=probabilities[errors["row"], errors["at_fault"]])
    wrong = wrong.drop_duplicates("group").groupby("against").head(per_class)
    turn = wrong.groupby("against").cumcount().sort_values(kind="stable")
    return wrong[wrong.index.isin(turn.index[:MOST_MISTAKES])]


def without_burned_in(chosen: pd.DataFrame, burned_in: Sequence[bool]) -> tuple[pd.DataFrame, list[Notice]]:
    """Such an image may show its patient's name. No other takes its place, so those shown are still the worst."""
    shown = chosen.loc[[not burned_in[position] for position in chosen["position"]]]
    message = (
        f"Pictures of {len(chosen) - len(shown):,} of the {len(chosen):,} most confident mistakes are left out: their "
        "files are marked BurnedInAnnotation=YES, so they may show a patient's name."
    )
    return shown, [Notice(kind="burned_in", level="note", message=message)] if len(shown) < len(chosen) else []


def picture_mistakes(chosen: pd.DataFrame, scorer: Scorer, feeds: Sequence[Feed]) -> list[Mistake]:
    """Each map shows the evidence for the wrong answer, or what little there was for a missed finding.

    A case's map is of its heaviest picture.
    """
    saliency, mistakes = Saliency(scorer), []
    for row in chosen.to_dict("records"):
        pictures = feeds[0].pictures(rows := torch.tensor([row["position"]]))
        weights = scorer.score_rows(feeds, rows).weights[0] if len(pictures) > 1 else np.ones(1)
        pixels = [feed(pictures[[weights.argmax()]])[0] for feed in feeds]
        heat = saliency(pixels, row["at_fault"])
        image, overlay = (as_png(picture, _PICTURE_SIDE) for picture in draw(pixels[0].cpu().numpy(), heat))
        if len(pictures) > 1:
            shown = np.sort(np.argsort(-weights, kind="stable")[:_MOST_OF_A_CASE])
            image = _side_by_side(feeds[0](pictures[shown]).cpu().numpy(), weights[shown])
        facts = {name: row[name] for name in ("id", "label", "predicted", "probability")}
        mistakes.append(Mistake(**facts, image=image, saliency=overlay if heat.any() else None))
    return mistakes


def _side_by_side(pictures: np.ndarray, weights: np.ndarray) -> bytes:
    """A grid of pictures, each with its weight. One that outweighs all the others is framed."""
    columns = math.ceil(len(pictures) ** 0.5)
    side, is_key = _PICTURE_SIDE // columns, (weights == weights.max()) & ((weights == weights.max()).sum() == 1)
    sheet = Image.new("RGB", (columns * side, math.ceil(len(pictures) / columns) * side))
    for place, (pixels, weight) in enumerate(zip(pictures, weights, strict=True)):
        tile = Image.fromarray(draw(pixels, np.zeros(pixels.shape[1:]))[0].astype(np.uint8)).resize((side, side))
        pen = ImageDraw.Draw(tile)
        pen.rectangle(
            (0, 0, side - 1, side - 1), outline="gold" if is_key[place] else "black", width=4 if is_key[place] else 1
        )
        pen.text((8, 6), f"{weight:.0%}", "white", font_size=20, stroke_width=2, stroke_fill="black")
        sheet.paste(tile, (place % columns * side, place // columns * side))
    return as_png(np.asarray(sheet))
