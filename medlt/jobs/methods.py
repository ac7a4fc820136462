"""`medlt methods`."""

from typing import NamedTuple

from medlt.errors import MedltError
from medlt.methods.registry import TASKS, methods_for


class MethodInfo(NamedTuple):
    name: str
    summary: str
    paper: str
    cost: float
    takes_ifl: bool


def list_methods(task: str = "single-label") -> list[MethodInfo]:
    """The built-in methods for a task. `cost` is the backbone's arithmetic per epoch, relative to `ce`."""
    if task not in TASKS:
        raise MedltError(f"task: expected {' or '.join(TASKS)}, found '{task}'.")
    methods = methods_for(task)
    return [MethodInfo(name, m.summary, m.paper, m.cost, m.why_no_ifl is None) for name, m in methods.items()]
