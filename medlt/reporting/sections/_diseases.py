"""A row for each disease or finding, in natural frequencies. The first page shows some, and the figures all."""

from collections.abc import Iterable

from medlt.metrics.intervals import Estimate
from medlt.reporting.analysis import Analysis
from medlt.reporting.blocks import Table, marked, stacked, strong
from medlt.reporting.wording import counted, natural

TOO_FEW = marked("few", "Too few to judge")


def frequency(estimate: Estimate, is_count: bool = True) -> tuple[str, str]:
    """With its first number in bold."""
    return natural(estimate, is_count, strong)


def disease_table(analysis: Analysis, shown: Iterable[int]) -> Table:
    """The diseases that answer the first question with yes carry its name."""
    results, rows, dots = analysis.results, [], []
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
        rest = results.view.first_page_cells(index)
        rows.append([name, finds, *rest.values()])
        dots.append((found, disease.too_few, bool(tags)))
    header = [results.noun.capitalize(), "Of those with it, the model…", *rest]
    return Table(header, rows, text_columns=len(header), look="diseases", drawn=dots)
