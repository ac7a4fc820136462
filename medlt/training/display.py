"""What the terminal shows while a run trains."""

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.table import Column, Table

from medlt import console
from medlt.backbones.pooling import Pooling
from medlt.recipe.card import Card
from medlt.recipe.schema import Recipe
from medlt.run.schema import FittedModel, RunInfo
from medlt.training.validation import Validation

_MOST_CLASSES_LISTED = 30


def show_plan(info: RunInfo, recipe: Recipe, split: pd.DataFrame) -> None:
    card = info.card
    console.say(f"Data: {card.title or card.name}{' (synthetic)' if card.synthetic else ''}", style="bold")
    console.say(f"Recipe {recipe.name}, on {info.device}: {'; '.join(map(_in_words, recipe.member_recipes()))}")
    title = "Cases" if recipe.data.case_column else "Images"
    title += f" ({card.group_noun}s)" if info.has_groups else ""
    if "fold" in split:
        title, split = f"{title} in fold 1 of {recipe.split.folds}", split[split["fold"] == 1]
    parts = {"train": "Train", "val": "Validation", "test": "Test"}
    columns = [Column(name, justify="right") for name in parts.values()]
    table = Table("Disease", *columns, title=console.printable(title), title_justify="left", box=box.SIMPLE_HEAD)

    def counts(rows: pd.DataFrame) -> list[str]:
        groups = [rows.loc[rows["split"] == part, "group"] for part in parts]
        return [f"{len(group):,}" + (f" ({group.nunique():,})" if info.has_groups else "") for group in groups]

    present = info.task.truths(split["label"]) == 1
    listed: list[int | None] = list(range(len(card.classes)))
    if len(listed) > _MOST_CLASSES_LISTED:
        by_size = np.argsort(-present.sum(0), kind="stable")
        listed = [*by_size[:5], None, *by_size[-5:]]
    for index in listed:
        if index is None:
            table.add_row(f"and {len(card.classes) - 10:,} more", style="dim")
        else:
            table.add_row(console.printable(card.classes[index].name), *counts(split[present[:, index]]))
    table.add_row("All", *counts(split), style="bold")
    console.show(table)
    for notice in info.notices:
        (console.warn if notice.level == "warning" else console.say)(f"{notice.message} {notice.advice}".strip())


def _in_words(recipe: Recipe) -> str:
    start = recipe.init or recipe.weights or ("pretrained" if recipe.pretrained else "from scratch")
    return (
        f"{recipe.method}{' with IFL' if recipe.ifl else ''}, {recipe.backbone} ({start}), "
        f"{'×'.join(map(str, recipe.input_shape[1:]))} px, {recipe.epochs} epochs"
    )


def show_member(recipe: Recipe, done: int, members: int) -> None:
    if members > 1:
        console.say(f"Member {done + 1} of {members}: {_in_words(recipe)}", style="bold")


def show_epoch(row: dict[str, Any], epochs: int) -> None:
    fold = f"Fold {row['fold']}, epoch" if "fold" in row else "Epoch"
    left = timedelta(seconds=round(row["seconds"] * (epochs - row["epoch"])))
    parts = [f"loss {row['loss']:.3f}", f"{row['images_per_second']:,.0f} images/s, {left} left"]
    if row["val_log_loss"] is not None:
        parts.insert(1, f"val log loss {row['val_log_loss']:.3f}, balanced accuracy {row['val_balanced_accuracy']:.3f}")
    console.say(f"{fold} {row['epoch']}/{epochs}: {' | '.join(parts)}")


def show_probe(validation: Validation, pooling: Pooling | None) -> None:
    figures = f"val log loss {validation.log_loss:.3f}, balanced accuracy {validation.balanced_accuracy:.3f}"
    console.say(
        f"Linear probe on the frozen features{f', pooled by {pooling.spec.kind}' if pooling else ''}: {figures}"
    )


def show_choice(fitted: FittedModel, card: Card, recipe: Recipe) -> None:
    if any(member.head.method for member in fitted.members):
        console.warn(
            f"The head of {recipe.method} is neither linear nor a cosine classifier, so only its own code can compute "
            "it. Wherever this model is loaded, that module must be installed. An ONNX export does without it."
        )
    if len(fitted.members) > 1:
        shares = (f"{own.share:.0%} {own.backbone.name}{'' if own.epoch else ' (probe)'}" for own in fitted.members)
        console.say(f"Blended by validation data: {', '.join(shares)}.")
    elif not recipe.epochs:
        return
    elif fitted.kept_probe:
        console.say(f"Kept the linear probe: {recipe.method} was not clearly better on validation data.")
    elif recipe.validate_every >= recipe.epochs:  # there was no choice
        return
    elif fitted.chosen_by == "validation":
        console.say(f"Kept epoch {fitted.epoch}, chosen by class-balanced validation log loss.")
    else:
        console.say(f"Kept the last epoch: a class has under five validation {card.group_noun}s, too few to choose by.")
