"""A row for each disease, in natural frequencies. The first page shows some, and the figures all."""

from collections.abc import Iterable

import numpy as np

from medlt.metrics.one_label import confusion_matrix
from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Table, marked, stacked, strong
from medlt.reporting.wording import counted, in_words, plausibly

ROWS_ON_FIRST_PAGE = 8
TOO_FEW = marked("few", "Too few to judge")
_HEADER = ["Disease", "Of 100 with it, the model…", "…and of the same 100", "When it gives this name, it is right in"]


def disease_table(analysis: Analysis, shown: Iterable[int]) -> Table:
    results, confusion, rows, dots = analysis.results, confusion_matrix(analysis.results.cases), [], []
    for index in shown:
        disease = analysis.diseases[index]
        found, ppv = disease.as_is.detection.sensitivity, disease.as_is.detection.ppv
        size = counted(results.class_images[index], "image")
        size += f", {counted(found.groups, results.group_noun)}" if results.info.has_groups else ""
        name = stacked(disease.name, size) + (f" {TOO_FEW}" if found.known and disease.too_few else "")
        if found.known:
            finds = stacked(f"finds {strong(in_words(found.value))} of 100", plausibly(found))
            cells = [finds, _misses(confusion[index], index, results.names)]
        else:
            cells = [marked("few", f"Not measured: no {results.part} cases"), ""]
        right = stacked(f"{in_words(ppv.value)} of 100", plausibly(ppv)) if ppv.known else marked("soft", "never named")
        rows.append([name, *cells, right])
        dots.append((found, disease.too_few))
    return Table(_HEADER, rows, text_columns=4, look="diseases", drawn=dots)


def _misses(answers: np.ndarray, index: int, names: list[str]) -> str:
    """With the wrong answers that tie for most frequent."""
    wrong = np.where(np.arange(len(answers)) == index, 0, answers)
    if not wrong.any():
        return marked("soft", "none missed here")
    others = np.flatnonzero(wrong == wrong.max()).tolist()
    called = " or ".join([*(marked("name", names[other]) for other in others[:2]), *(["others"] if others[2:] else [])])
    share = in_words(wrong.max() / answers.sum()) + (" each" if others[1:] else "")
    return stacked(f"misses {in_words(1 - answers[index] / answers.sum())}", f"most often called {called} ({share})")
