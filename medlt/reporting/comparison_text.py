"""A comparison as tables and sentences, for the terminal and for a paper, and its overlaid ROC curves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from medlt.metrics.curves import roc
from medlt.metrics.intervals import Estimate
from medlt.metrics.paired import LOG_LOSS
from medlt.reporting.blocks import Heading, Paragraph, Table, note, stacked
from medlt.reporting.cautions import warnings
from medlt.reporting.charts import Axis, Chart, Panels
from medlt.reporting.comparison import ALARM, OWN, RULE, Line, PairedRuns
from medlt.reporting.manuscript import Manuscript, stamp_for
from medlt.reporting.wording import DISCLAIMER, LABELS, NOT_COMPUTABLE, decimal, figure, inline, level, signed, verdict

_DECISIONS = {RULE: "the decision rule", OWN: "each method's own decision"}
_PER_DISEASE = ("sensitivity", "ppv", "auroc", "average_precision")
_PER_QUESTION = ("auroc", "sensitivity", "specificity")
_UNAFFECTED_BY_DECISION = ("auroc", "average_precision", "macro_auroc", "mean_average_precision")
_MOST_PANELS = 9
_NOTE = (
    "Differences are from #1, in points for percentages, with paired 95% intervals. A lower log loss is better. 'No "
    "clear difference' does not show that two runs are equal. The intervals reflect the cases, not the training seed, "
    "and among many rows some can differ by chance."
)


def comparison_blocks(paired: PairedRuns, for_paper: bool = False) -> Iterator[Heading | Paragraph | Table]:
    """A paper gets each value's own interval, and a run's name without its path."""
    runs, first = paired.runs, paired.runs[0]
    size = f"{first.title}: {first.size}. Figures per {first.unit_noun}."
    yield Paragraph(size) if for_paper else Heading(size)
    for number, results in enumerate(runs, 1):
        rule = f", {results.rule} rule" if results.recipe else ""
        name = results.run.path.resolve().name if for_paper else results.run.path
        yield Paragraph(f"#{number}  {name} ({results.method}{rule})")
    said = [[warning.message for warning in warnings(results)] for results in runs]
    for message in dict.fromkeys(message for own in said for message in own):
        which = [f"#{number}" for number, own in enumerate(said, 1) if message in own]
        about = f" on {', '.join(which)}" if len(which) < len(runs) else ""
        yield Paragraph(f"Warning{about}: {message}", look="warning")

    def table(title: str, caption: str, lines: Sequence[Line], name: Callable[[Line], str]) -> Table:
        return replace(_differences(title, lines, name, for_paper), caption=caption)

    def in_question(line: Line) -> str:
        return LABELS[line.metric] + (f", set for {level(paired.sensitivity)}" if line.decision == ALARM else "")

    asked = [line for line in paired.lines if line.kind == "question" and line.metric in _PER_QUESTION]
    for number, (code, title) in enumerate({line.code: line.title for line in asked}.items()):
        yield from [] if number else [Heading("Clinical questions")]
        yield table(title, title, [line for line in asked if line.code == code], in_question)
    cuts = [line for line in paired.lines if line.kind == "cut" and line.metric in _PER_QUESTION]
    if cuts and not first.too_many_to_list:
        yield Heading("This grade or worse")
        yield table("Grades", "Each cut of the scale", cuts, lambda line: f"{line.title}: {LABELS[line.metric]}")
    for decision, words in _DECISIONS.items():
        yield Heading(f"By {words} ({decision})")
        lines = [line for line in paired.lines if line.decision == decision]
        lines = [line for line in lines if decision == RULE or line.metric not in _UNAFFECTED_BY_DECISION]
        kind, by = "stretch" if first.too_many_to_list else "disease", f"by {words}"
        for metric in (name for name in _PER_DISEASE if name in first.view.class_figures):
            if own := [line for line in lines if (line.kind, line.metric) == (kind, metric)]:
                title = f"Mean {metric}".replace("auroc", "AUROC") if first.too_many_to_list else LABELS[metric]
                caption = title if metric in _UNAFFECTED_BY_DECISION else f"{title}, {by}"
                yield table(title, caption, own, lambda line: line.title)
        if first.too_many_to_list:
            missed = (sum(own["sensitivity"].value == 0 for own in each.classes) for each in paired.scores[decision])
            counts = ", ".join(f"{count:,} by #{number}" for number, count in enumerate(missed, 1))
            yield Paragraph(f"Diseases never found: {counts}. --out FILE.csv writes the figures of every disease.")
        overall = [line for line in lines if line.kind == "overall" and any(own.known for own in line.estimates)]
        yield table("Overall", f"Overall figures, {by}", overall, lambda line: LABELS[line.metric])
    yield note(_NOTE if for_paper else f"\n{_NOTE}")


def comparison_manuscript(paired: PairedRuns, with_figures: bool = True) -> Manuscript:
    manuscript = Manuscript("Models compared on the same cases", stamp_for(paired.runs[0]))
    manuscript.add("", comparison_blocks(paired, for_paper=True))
    if with_figures and (curves := overlaid_roc(paired)).charts:
        manuscript.add("", [curves])
    manuscript.add("", [note(DISCLAIMER)])
    return manuscript


def overlaid_roc(paired: PairedRuns) -> Panels:
    """A panel for each question, and then for the diseases of most interest."""
    featured, charts = paired.analyses[0].featured, []
    for first in featured[:_MOST_PANELS]:
        chart = Chart(first.title, Axis("1 − specificity", (0, 0.5, 1)), Axis("Sensitivity", (0, 0.5, 1)))
        charts.append(chart.line([0, 1], [0, 1], "reference"))
        for number, analysis in enumerate(paired.analyses, 1):
            own = next(each for each in analysis.conditions if each.key == first.key)
            chart.line(*roc(own.truth, own.scores), label=f"#{number}: {inline(decimal(own.auroc))}")
    models = "; ".join(f"#{number}, {results.method}" for number, results in enumerate(paired.runs, 1))
    which = f", for {len(charts)} of {len(featured)} conditions" if featured[_MOST_PANELS:] else ""
    return Panels(charts, name="roc", caption=f"ROC curves with AUROC and its 95% interval{which}. Models: {models}.")


def _differences(title: str, lines: Sequence[Line], name: Callable[[Line], str], with_intervals: bool) -> Table:
    """Two runs stand side by side; of more, each later one gets a row beside the first."""

    def shown(metric: str, estimate: Estimate) -> str:
        if metric == LOG_LOSS:
            return f"{estimate.value:.3f}" if estimate.known else NOT_COMPUTABLE
        value, interval = figure(metric, estimate)
        return stacked(value, interval if with_intervals else "")

    several, rows = len(lines[0].estimates) > 2, []
    for line in lines:
        for number, (own, change) in enumerate(zip(line.estimates[1:], line.differences[1:], strict=True), 2):
            lead = [name(line), shown(line.metric, line.estimates[0])] if number == 2 else ["", ""]
            value = (f"#{number}: " if several else "") + shown(line.metric, own)
            rows.append([*lead, value, stacked(*signed(line.metric, change)), verdict(change)])
    return Table([title, "#1", "Other" if several else "#2", "Difference", ""], rows)
