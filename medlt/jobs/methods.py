"""`medlt methods`."""

from typing import NamedTuple

from medlt.methods.registry import METHODS


class MethodInfo(NamedTuple):
    name: str
    summary: str
    paper: str
    cost: float
    takes_ifl: bool


def list_methods() -> list[MethodInfo]:
    """The built-in methods. `cost` is the backbone's arithmetic per epoch, relative to `ce`."""
    return [MethodInfo(name, m.summary, m.paper, m.cost, m.why_no_ifl is None) for name, m in METHODS.items()]
