"""What a report says and measures differently for each task."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from medlt.metrics.cases import Cases
from medlt.metrics.intervals import Estimate
from medlt.metrics.overall import Performance
from medlt.metrics.pooling import Pooling

if TYPE_CHECKING:
    from medlt.reporting.results import Results


class ClassSizes(NamedTuple):
    """How common each class is, and the limits of the head and the tail on that scale."""

    sizes: np.ndarray
    head_above: float
    tail_below: float
    style: str  # formats a limit
    unit: str  # follows it, before "training images"


class TaskView(ABC):
    noun: ClassVar[str]  # for a class
    class_figures: ClassVar[tuple[str, ...]]  # the columns of the main table
    stretch_figures: ClassVar[tuple[str, ...]]  # those of head, medium and tail
    always_shows_stretches: ClassVar[bool] = False  # and not only in place of too many classes
    headline: ClassVar[tuple[str, ...]]  # the overall figures of a summary, the leading one first
    first_page_rows: ClassVar[int]
    # Parts of sentences.
    purpose: ClassVar[str]  # follows "the model", with {} for the number of classes
    rules: ClassVar[dict[str, str]]  # by decision rule
    calibration: ClassVar[str]
    worst_answer: ClassVar[str]  # follows "Each patient gets"
    missing_labels: ClassVar[str]

    def __init__(self, results: "Results") -> None:
        self.results = results

    @abstractmethod
    def score(self, cases: Cases) -> Performance: ...

    @abstractmethod
    def against_chance(self, lead: Estimate) -> tuple[float, str] | None:
        """The leading figure that guessing would reach, and words that set `lead` beside it."""

    @abstractmethod
    def pooling(self, cases: Cases, unit: str) -> Pooling:
        """For one case per lesion or patient."""

    @abstractmethod
    def pooled_truth(self) -> str:
        """A sentence on how a lesion's or patient's label follows from those of the images."""

    @abstractmethod
    def class_sizes(self) -> ClassSizes:
        """By a fold's training images or, for another tool's model, by the scored images."""

    @abstractmethod
    def prevalence_of(self, prevalences: np.ndarray, positive: Sequence[int]) -> np.ndarray | None:
        """The prevalence of any of these classes, where it follows from each one's."""

    def by_interest(self, commonest_first: list[int]) -> list[int]:
        """The order of the classes where only a few can be shown."""
        return commonest_first

    @abstractmethod
    def first_page_cells(self, index: int) -> dict[str, str]:
        """What follows a class's sensitivity on the first page, by column title."""

    def bottom_line(self) -> Iterator[str]:
        """What the first page's verdict says of this task alone."""
        yield from ()

    def legend(self) -> Iterator[str]:
        """Explains those columns."""
        yield from ()
