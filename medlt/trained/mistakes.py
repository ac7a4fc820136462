"""The most confident mistakes for each disease, with pictures for the report."""

from collections.abc import Sequence

import pandas as pd
import torch

from medlt.models.feed import Feed
from medlt.run.findings import Finding
from medlt.run.schema import Mistake
from medlt.tasks.base import Task
from medlt.trained.saliency import Saliency, as_png, draw
from medlt.trained.scorer import Scorer

MOST_MISTAKES = 60
_PICTURE_SIDE = 160


def choose_mistakes(task: Task, predictions: pd.DataFrame, split: pd.DataFrame, per_class: int) -> pd.DataFrame:
    """Rows of `predictions`, with `probability` and the `position` of the image. Past the cap, classes share evenly."""
    part = "test" if (predictions["split"] == "test").any() else "val"
    wrong = predictions[(predictions["split"] == part) & (predictions["predicted"] != predictions["label"])]
    for_the_calls = wrong[task.probability_columns].to_numpy(float) * task.truths(wrong["predicted"])
    images = split[["id", "group"]].assign(position=split.index).drop_duplicates("id")
    wrong = wrong.assign(probability=for_the_calls.max(1))
    wrong = wrong.merge(images, on="id").sort_values(["probability", "id"], ascending=[False, True])
    wrong = wrong.drop_duplicates("group").groupby("label").head(per_class)
    turn = wrong.groupby("label").cumcount().sort_values(kind="stable")
    return wrong[wrong.index.isin(turn.index[:MOST_MISTAKES])]


def without_burned_in(chosen: pd.DataFrame, burned_in: Sequence[bool]) -> tuple[pd.DataFrame, list[Finding]]:
    """Such an image may show its patient's name. No other takes its place, so those shown are still the worst."""
    shown = chosen.loc[[not burned_in[position] for position in chosen["position"]]]
    message = (
        f"Pictures of {len(chosen) - len(shown):,} of the {len(chosen):,} most confident mistakes are left out: their "
        "files are marked BurnedInAnnotation=YES, so they may show a patient's name."
    )
    return shown, [Finding(kind="burned_in", level="note", message=message)] if len(shown) < len(chosen) else []


def picture_mistakes(chosen: pd.DataFrame, scorer: Scorer, feed: Feed) -> list[Mistake]:
    """Each map shows the evidence for the wrong answer."""
    saliency, mistakes = Saliency(scorer.members[0]), []
    for row in chosen.to_dict("records"):
        pixels = feed(torch.tensor([row["position"]]))[0]
        heat = saliency(pixels, int(scorer.task.truths([row["predicted"]]).argmax()))
        image, overlay = (as_png(picture, _PICTURE_SIDE) for picture in draw(pixels.cpu().numpy(), heat))
        facts = {name: row[name] for name in ("id", "label", "predicted", "probability")}
        mistakes.append(Mistake(**facts, image=image, saliency=overlay if heat.any() else None))
    return mistakes
