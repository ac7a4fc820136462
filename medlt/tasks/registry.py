"""The task of a dataset."""

from medlt.recipe.card import Card
from medlt.tasks.base import Task
from medlt.tasks.graded import Graded
from medlt.tasks.multi_label import MultiLabel
from medlt.tasks.single_label import SingleLabel


def task_for(card: Card) -> Task:
    if card.grades:
        return Graded(card.codes, card.grades)
    return MultiLabel(card.codes) if card.task == "multi-label" else SingleLabel(card.codes)
