"""What a recalibration changed: the same cases, scored before and after it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from medlt.metrics.intervals import Estimate
from medlt.reporting.analysis import Analysis, Condition
from medlt.reporting.blocks import Block, Paragraph, Table, note, stacked
from medlt.reporting.comparison import ALARM, RULE, Line, PairedRuns
from medlt.reporting.pairing import pair_per
from medlt.reporting.results import Results
from medlt.reporting.sections import Row, Section, figure_row
from medlt.reporting.sections.calibration import LINE_FIGURES, calibration_figures
from medlt.reporting.wording import LABELS, figure, signed

_NOTE = (
    "Differences are after minus before, in points for percentages, with paired 95% intervals. The threshold is that "
    "for {} sensitivity. Recalibration sets it anew on the local cases, whatever that costs in specificity."
)


class Recalibration(Section):
    name, title, position = "recalibration", "Before and after recalibration", 13

    def __init__(self, analysis: Analysis, before: Results | None = None) -> None:
        """`before` stands in where the run kept no earlier scores of its own."""
        super().__init__(analysis)
        self._before = self.results.before_recalibration() or before

    @cached_property
    def _paired(self) -> PairedRuns:
        assert self._before
        images = [own.unpooled or own for own in (self._before, self.results)]
        return PairedRuns(pair_per(images, self.results.unit, self.results.order), self.analysis.sensitivity)

    def brief(self) -> Iterator[Block]:
        if self._before:
            yield from (
                self._table(self.analysis.questions or self.analysis.featured[:8]),
                note(_NOTE.format(self.target)),
            )

    def blocks(self) -> Iterator[Block]:
        if self._before:
            shown = self.analysis.questions if self.results.too_many_to_list else self.analysis.conditions
            yield Paragraph(f"The same {self._paired.runs[1].size} were scored before and after recalibration.")
            yield from (self._table(shown), note(_NOTE.format(self.target)))

    def data(self) -> Mapping[str, Iterable[Row]]:
        rows = (
            {"kind": line.kind, "code": line.code, "decision": line.decision, "when": when}
            | figure_row(line.metric, own)
            for each in ([*self.analysis.conditions, None] if self._before else ())
            for line in self._lines(each)
            for when, own in zip(("before", "after", "difference"), [*line.estimates, line.differences[1]], strict=True)
        )
        return {"recalibration": rows}

    def _table(self, conditions: list[Condition]) -> Table:
        rows = []
        for each in [*conditions, None]:
            lines = [line for line in self._lines(each) if any(own.known for own in line.estimates)]
            rows += [[each.name if each else "Overall"]] if lines else []
            for line in lines:
                name = LABELS[line.metric] + (" at the threshold" if line.decision == ALARM else "")
                values = (stacked(*figure(line.metric, own)) for own in line.estimates)
                rows.append([name, *values, stacked(*signed(line.metric, line.differences[1]))])
        return Table(["Recalibration", "Before", "After", "Difference"], rows, caption=self.title, look="narrow light")

    def _lines(self, condition: Condition | None) -> Iterator[Line]:
        """Of one condition, or overall."""
        paired = self._paired
        if not condition:
            overall = [scores.overall for scores in paired.scores[RULE]]
            for name in dict.fromkeys([*self.results.headline, *{"brier"} & overall[0].keys()]):
                yield paired.line((RULE, "overall", "overall", ""), name, [own[name] for own in overall], None)
            return
        both = [side.conditions[self.analysis.conditions.index(condition)] for side in paired.analyses]
        about = (str(condition.key["kind"]), condition.code, condition.title)
        for decision in (RULE, ALARM):
            found = [vars(own.settings[decision].detection) if decision in own.settings else {} for own in both]
            for name in ("sensitivity", "specificity"):
                estimates = [own.get(name, Estimate()) for own in found]
                yield paired.line((decision, *about), name, estimates, condition.positive)
        fits = [calibration_figures(own, paired.cases[0].groups) for own in both]
        yield from (Line(RULE, *about, name, [own[name] for own in fits], [Estimate()] * 2) for name in LINE_FIGURES)
