"""One model's figures on two sets of cases, or against two sets of labels."""

from collections.abc import Collection, Iterator, Mapping

from medlt.metrics.overall import Figures, mean_figure
from medlt.reporting.analysis import Analysis
from medlt.reporting.charts import Forest
from medlt.reporting.sections import Row, figure_row
from medlt.reporting.sections._forest import PANELS, forest
from medlt.reporting.wording import counted, level

Sides = Mapping[str, Analysis]


def shared_means(sides: Collection[Analysis]) -> tuple[int, list[Figures]]:
    """Over the classes that have cases on both sides, since a class that one side lacks would move its mean."""
    by_class = zip(*(side.results.scores.classes for side in sides), strict=True)
    shared = [both for both in by_class if all(own["sensitivity"].known for own in both)]
    means = [
        {name: mean_figure([both[i] for both in shared], name, side.results.cases.groups) for name in PANELS}
        for i, side in enumerate(sides)
    ]
    return len(shared), means


def side_forest(sides: Sides, title: str, name: str, caption: str) -> Forest:
    """The means, each question, and each disease unless there are too many."""
    (shared, means), first = shared_means(sides.values()), next(iter(sides.values()))
    over = f"Mean over the {counted(shared, first.results.noun)} in both"
    rows = [(over, label, own) for label, own in zip(sides, means, strict=True)]
    for index in range(len(first.questions if first.results.too_many_to_list else first.conditions)):
        both = {label: side.conditions[index] for label, side in sides.items()}
        rows += [(own.title, label, own.figures) for label, own in both.items()]
        for label, own in both.items():
            if own.is_question and own.at_target:
                heading = f"{own.title} At the threshold for {level(first.sensitivity)} sensitivity"
                rows.append((heading, label, own.figures | vars(own.at_target.detection)))
    return forest(rows, title, name, caption)


def side_data(sides: Sides, key: str) -> Iterator[Row]:
    for label, side in sides.items():
        overall = {key: label, "kind": "overall", "code": "overall", "decision": "predicted"}
        yield from (overall | figure_row(*each) for each in side.results.scores.overall.items())
        for own in side.conditions:
            for decision, setting in own.settings.items():
                about = {key: label} | own.key | {"decision": decision}
                yield from (about | figure_row(*each) for each in (own.figures | vars(setting.detection)).items())
