"""A row for each disease or finding, in natural frequencies. The first page shows some, and the figures all."""

from collections.abc import Iterable

import numpy as np

from medlt.metrics.intervals import Estimate
from medlt.metrics.one_label import confusion_matrix
from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Table, marked, stacked, strong
from medlt.reporting.results import Results
from medlt.reporting.tail import chance_level
from medlt.reporting.wording import counted, decimal, figure, in_words, natural, span

TOO_FEW = marked("few", "Too few to judge")
_DISEASE = [
    "Disease",
    "Of those with it, the model…",
    "…and of the same cases",
    "When it gives this name, it is right in",
]
_FINDING = [
    "Finding",
    "Of those with it, the model…",
    "Specificity",
    "PPV",
    "AUROC",
    "Average precision",
    "Called from",
]


def rows_on_first_page(results: Results) -> int:
    return 8 if results.exclusive else 15


def frequency(estimate: Estimate, is_count: bool = True) -> tuple[str, str]:
    """With its first number in bold."""
    text, interval = natural(estimate, is_count)
    number, of, total = text.partition(" of ")
    return f"{strong(number)}{of}{total}", interval


def disease_table(analysis: Analysis, shown: Iterable[int]) -> Table:
    """The diseases that answer the first question with yes carry its name."""
    results, rows, dots = analysis.results, [], []
    confusion = confusion_matrix(results.cases) if results.exclusive else None
    asked = [each for each in analysis.questions[:1] if len(each.positive) < len(results.codes)]
    for index in shown:
        disease = analysis.diseases[index]
        found = disease.as_is.detection.sensitivity
        size = counted(results.class_images[index], "image")
        size += f", {counted(found.groups, results.group_noun)}" if results.info.has_groups else ""
        tags = [marked("tag", each.name) for each in asked if index in each.positive]
        name = " ".join([stacked(disease.name, size), *tags, *([TOO_FEW] if found.known and disease.too_few else [])])
        finds = marked("few", f"Not measured: no {results.part} cases")
        if found.known:
            number, interval = frequency(found)
            finds = stacked(f"finds {number}", interval)
        rest = _of_finding(results, index) if confusion is None else _of_disease(results, index, confusion[index])
        rows.append([name, finds, *rest])
        dots.append((found, disease.too_few, bool(tags)))
    header = _DISEASE if results.exclusive else _FINDING[: len(rows[0])]
    return Table(header, rows, text_columns=len(header), look="diseases", drawn=dots)


def _of_finding(results: Results, index: int) -> list[str]:
    own, thresholds = results.scores.classes[index], results.thresholds
    cells = [stacked(*figure(name, own[name])) for name in ("specificity", "ppv", "auroc")]
    value, interval = decimal(own["average_precision"])
    cells.append(stacked(value, interval and f"{interval}; chance {chance_level(results, [index])}"))
    return cells if thresholds is None else [*cells, span(thresholds[:, index])]


def _of_disease(results: Results, index: int, answers: np.ndarray) -> list[str]:
    ppv = results.scores.classes[index]["ppv"]
    right = stacked(*natural(ppv)) if ppv.known else marked("soft", "never named")
    return [_misses(answers, index, results.names) if answers.any() else "", right]


def _misses(answers: np.ndarray, index: int, names: list[str]) -> str:
    """With the wrong answers that tie for most frequent, on the scale of `natural`."""

    def number(cases: int) -> str:
        return str(cases) if answers.sum() < 100 else in_words(cases / answers.sum())

    wrong = np.where(np.arange(len(answers)) == index, 0, answers)
    if not wrong.any():
        return marked("soft", "none missed here")
    others = np.flatnonzero(wrong == wrong.max()).tolist()
    called = " or ".join([*(marked("name", names[other]) for other in others[:2]), *(["others"] if others[2:] else [])])
    share = number(wrong.max()) + (" each" if others[1:] else "")
    return stacked(f"misses {number(wrong.sum())}", f"most often called {called} ({share})")
