"""What the planner says of the data, and of its plan."""

from medlt import console
from medlt.planning.budgets import SHARE_OF_QUICK, Budget, Deadline, MeasuredBudget
from medlt.planning.durations import in_words
from medlt.planning.fingerprint import Fingerprint
from medlt.run.contents import of_fold
from medlt.training.session import Session

_TOLERANCE = 0.15  # of `--time`


def explain_data(session: Session, images: Fingerprint, unit: str) -> None:
    card, rows = session.info.card, of_fold(session.split, 1).query("split == 'train'")
    groups = session.info.task.class_rows(rows).groupby("label")["group"].nunique()
    console.say(
        f"Measured: {'colour' if images.is_colour else 'grey'} images of about {images.width}×{images.height} px; "
        f"{len(card.codes):,} {'grades' if card.ordinal else 'classes'}, with {groups.min():,} to {groups.max():,} "
        f"training {card.group_noun if session.info.has_groups else unit}s each."
    )


def explain_plan(session: Session, budget: Budget) -> None:
    total, unit, is_measured = 0.0, budget.plan.manifest.unit, isinstance(budget, MeasuredBudget)
    for recipe in (member.recipe for member in session.members):
        total += (cost := budget.cost(recipe))
        speed, size = budget.speed(recipe), f"{recipe.image.size} px"
        size = f"{recipe.epoch_sizes()[0]} to {size}" if recipe.start_size and recipe.epochs else size
        cap = f" of at most {recipe.max_images_per_class:,} {unit}s a class" if recipe.max_images_per_class else ""
        how = "with adapters, for" if recipe.adapter_rank else "for"
        length = f"{how} {recipe.epochs} epochs{cap}" if recipe.epochs else "as a linear probe"
        rate = 1 / (speed.step or speed.prediction)
        timing = f" At {rate:,.0f} images a second here, that takes {in_words(cost)}." if is_measured else ""
        console.say(f"Planned: {recipe.backbone} at {size}, {length}.{timing}")
    if not is_measured:
        times = total * SHARE_OF_QUICK / budget.left()
        work = "about the work of" if times <= 1.05 else f"about {times:.1f} times the work of"
        console.say(f"That is {work} the recipe quick. --time allows larger images and more networks.")
    elif isinstance(budget, Deadline) and abs(excess := total - budget.left()) > _TOLERANCE * budget.seconds:
        why, asked = f"These data and settings need {'more' if excess > 0 else 'less'} time", budget.seconds
        console.warn(f"{why}: the run will take about {in_words(asked + excess)}, not {in_words(asked)}.")
