"""Tables that set a study's cohorts side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from medlt.errors import listing
from medlt.metrics.conformal import groups_needed
from medlt.metrics.grades import CUT, CUT_FIGURES
from medlt.metrics.overall import Figures
from medlt.reporting.analysis import Analysis, Condition
from medlt.reporting.blocks import Paragraph, Table, note, stacked
from medlt.reporting.results import FEW_GROUPS
from medlt.reporting.sections.calibration import LINE_FIGURES, LINE_MEANING, calibration_cell, calibration_figures
from medlt.reporting.sections.participants import Participants
from medlt.reporting.sections.thresholds import threshold_cells
from medlt.reporting.study.lineage import StudyRun
from medlt.reporting.wording import LABELS, NOT_COMPUTABLE, figure, level

_ABSENT = "–"
_FEW = f"* Fewer than {FEW_GROUPS} independent positive cases."
_DEFINITIONS = {
    "quadratic_kappa": "Kappa is Cohen's, with quadratic weights.",
    "brier": "The Brier score of more than two classes runs from 0 to 2.",
    "calibration_error": "The calibration error is that of the likeliest class, in ten bins.",
}


def characteristics(cohorts: Mapping[str, Analysis]) -> Iterator[Table | Paragraph]:
    """Table 1. It joins each cohort's own table, so that it shows no count that the cohort's report hides."""
    header, cells, notes = [""], dict[tuple[str, str], dict[int, str]](), list[Paragraph]()
    order: dict[str, list[str]] = {}  # the rows under each heading
    for cohort, analysis in cohorts.items():
        section, first, heading, place = Participants(analysis), len(header), "", 0
        header += [f"{cohort}: {part.lower()}" for part in section.titles] if section.titles[1:] else [cohort]
        labels = f"Reference label ({analysis.results.row_noun}s)"
        for label, *own in [*section.rows, [labels], *section.label_rows]:
            if not own:
                heading, place = label[:1].upper() + label[1:], 0
                continue
            if label not in (rows := order.setdefault(heading, [])):
                rows.insert(place, label)
            place = rows.index(label) + 1
            cells.setdefault((heading, label), {}).update(enumerate(own, first))
        notes += section.notes()
    table = []
    for heading in sorted(order, key=lambda each: each == labels):
        table += [[heading]] if heading else []
        for label in order[heading]:
            table.append([label, *(cells[heading, label].get(column, _ABSENT) for column in range(1, len(header)))])
    yield Table(header, table, caption="Characteristics of each cohort, as number (%)", look="light")
    if any(_ABSENT in row[1:] for row in table):
        yield note("A dash means that the cohort does not record the value, or does not list it separately.")
    yield from dict.fromkeys(notes)


def overall(runs: Sequence[StudyRun]) -> Iterator[Table | Paragraph]:
    scores = [run.results.scores.overall for run in runs]
    rows = [[LABELS[name], *(stacked(*figure(name, own[name])) for own in scores)] for name in scores[0]]
    yield Table(["", *(run.label for run in runs)], rows, caption="Overall performance by cohort", look="light")
    defined = (text for name, text in _DEFINITIONS.items() if name in scores[0])
    yield note(" ".join(["Means are over the labels that occur in a cohort.", *defined]))


def accuracy(runs: Sequence[StudyRun], conditions: Sequence[Condition], names: Sequence[str]) -> Table:
    def cells(own: Condition, _: Analysis) -> list[str]:
        return _cells(own.figures | {"average_precision": own.average_precision}, names)

    return _by_run(runs, conditions, _titles(names), cells, "Diagnostic accuracy of the predicted label, by cohort")


def grade_cuts(runs: Sequence[StudyRun]) -> Iterator[Table]:
    first, rows = runs[0].results, []
    for index in range(1, len(first.codes)) if first.info.card.ordinal else ():
        rows.append([first.cut_name(index)])
        for run in runs:
            found = {name: run.results.scores.classes[index][CUT + name] for name in CUT_FIGURES}
            rows.append([run.label + " *" * (found["sensitivity"].groups < FEW_GROUPS), *_cells(found, CUT_FIGURES)])
    if rows:
        caption = "Diagnostic accuracy at each cut of the grading scale, by cohort"
        yield Table(["", *_titles(CUT_FIGURES)], rows, caption=caption, look="light")


def _titles(names: Sequence[str]) -> list[str]:
    return ["Positive / negative", *map(LABELS.__getitem__, names)]


def _cells(found: Figures, names: Sequence[str]) -> list[str]:
    size = f"{found['sensitivity'].n:,} / {found['specificity'].n:,}"
    return [size, *(stacked(*figure(name, found[name])) for name in names)]


def legend() -> Paragraph:
    return note(
        "Ranges are 95% confidence intervals. Each label is set against all others. AUROC, area under the "
        "receiver operating characteristic curve; PPV and NPV, positive and negative predictive value; "
        f"{NOT_COMPUTABLE}, cannot be computed. {_FEW}"
    )


def thresholds(runs: Sequence[StudyRun]) -> Iterator[Table | Paragraph]:
    first = runs[0].analysis
    target, needed = level(first.sensitivity), groups_needed(first.sensitivity)
    is_set = {own: any(run.condition(own).at_target for run in runs) for own in first.conditions}
    if shown := [own for own in is_set if is_set[own]]:
        header = ["Threshold", "Sensitivity", "Specificity", "PPV", "NPV"]
        caption = f"Diagnostic accuracy at thresholds chosen for {target} sensitivity, by cohort"
        yield _by_run(runs, shown, header, lambda own, _: threshold_cells(own), caption)
        yield note(
            f"A range of thresholds spans the folds. {_FEW}" if any(run.results.folds > 1 for run in runs) else _FEW
        )
    text = f"A threshold for {target} sensitivity needs {needed} independent positive cases in the data that sets it."
    lacking = listing((own.name for own in is_set if not is_set[own]), 8)
    yield note(f"{text} None could be set and tested for {lacking}." if lacking else text)


def calibration(runs: Sequence[StudyRun]) -> Iterator[Table | Paragraph]:
    columns = {"mean_probability": "Mean predicted", "observed_share": "Observed"}
    columns |= {name: LABELS[name] for name in LINE_FIGURES}

    def cells(own: Condition, analysis: Analysis) -> list[str]:
        found = calibration_figures(own, analysis.results.cases.groups)
        return [calibration_cell(name, found[name]) for name in columns]

    yield _by_run(runs, runs[0].analysis.conditions, list(columns.values()), cells, "Calibration by cohort")
    yield note(f"{LINE_MEANING} {_FEW}")


def _by_run(
    runs: Sequence[StudyRun],
    conditions: Sequence[Condition],
    header: Sequence[str],
    cells: Callable[[Condition, Analysis], list[str]],
    caption: str,
) -> Table:
    """Under each condition, a row for each run."""
    rows = []
    for condition in conditions:
        rows.append([condition.name])
        for run in runs:
            own = run.condition(condition)
            rows.append([f"{run.label} *" if own.too_few else run.label, *cells(own, run.analysis)])
    return Table(["", *header], rows, caption=caption, look="light")
