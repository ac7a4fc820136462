"""Paired runs against the first of them: every figure of each, and its difference."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from medlt.metrics.cases import Cases
from medlt.metrics.grades import CUT, CUT_FIGURES
from medlt.metrics.intervals import Estimate, paired_difference
from medlt.metrics.overall import Figures, Performance
from medlt.metrics.paired import LOG_LOSS, Distance, difference
from medlt.reporting.analysis import Analysis
from medlt.reporting.pairing import in_order, log_loss
from medlt.reporting.results import Results
from medlt.reporting.tail import stretches
from medlt.reporting.wording import MAIN_FIGURES, verdict

RULE, OWN, ALARM = "predicted", "method_predicted", "target_sensitivity"  # the decisions


class Line(NamedTuple):
    """One figure, with an entry for each run."""

    decision: str
    kind: str  # question, cut, disease or overall; or stretch, for a range of class sizes
    code: str
    title: str
    metric: str
    estimates: list[Estimate]
    differences: list[Estimate]  # from the first run, whose own is unknown


@dataclass(frozen=True)
class PairedRuns:
    runs: list[Results]
    sensitivity: float

    @cached_property
    def cases(self) -> list[Cases]:
        """With their classes in the first run's order."""
        return [in_order(results, self.runs[0].codes) for results in self.runs]

    @cached_property
    def analyses(self) -> list[Analysis]:
        return [Analysis(results, self.sensitivity) for results in self.runs]

    @cached_property
    def scores(self) -> dict[str, list[Performance]]:
        score = self.runs[0].view.score
        return {RULE: list(map(score, self.cases)), OWN: [score(replace(c, calls=c.own_calls)) for c in self.cases]}

    @cached_property
    def lines(self) -> list[Line]:
        return [*self._about_questions(), *self._about_cuts(), *self._about_diseases(RULE), *self._about_diseases(OWN)]

    def rows(self) -> Iterator[dict[str, object]]:
        """The rows of the CSV file."""
        for number, results in enumerate(self.runs):
            for line in (each for each in self.lines if each.kind != "stretch"):
                own, change = line.estimates[number], line.differences[number]
                yield {
                    **{"run": str(results.run.path), "decision": line.decision, "class": line.code},
                    **{"metric": line.metric, "value": own.value, "low": own.low, "high": own.high, "n": own.n},
                    **{"difference": change.value, "difference_low": change.low, "difference_high": change.high},
                    **{"verdict": verdict(change) if number else "", "split": results.part},
                    **{"synthetic": results.info.card.synthetic, "model": results.method, "kind": line.kind},
                }

    @cached_property
    def _distances(self) -> list[Distance]:
        return [Distance.between(self.cases[0], other) for other in self.cases[1:]]

    def line(
        self, about: tuple[str, str, str, str], metric: str, estimates: list[Estimate], classes: Sequence[int] | None
    ) -> Line:
        first, *others = estimates
        if about[0] == ALARM:  # similar probabilities can still have different thresholds
            changes = [paired_difference(first, own) for own in others]
        else:
            pairs = zip(others, self._distances, strict=True)
            changes = [difference(metric, [first], [own], [distance], classes) for own, distance in pairs]
        return Line(*about, metric, estimates, [Estimate(), *changes])

    def _about_questions(self) -> Iterator[Line]:
        for by_run in zip(*(own.questions for own in self.analyses), strict=True):
            first = by_run[0]
            figures: dict[str, list[Figures]] = {
                RULE: [{"auroc": own.auroc} | own.figures for own in by_run],
                ALARM: [vars(own.at_target.detection) if own.at_target else {} for own in by_run],
            }
            for decision, found in figures.items():
                for metric in dict.fromkeys(metric for own in found for metric in own):
                    estimates = [own.get(metric, Estimate()) for own in found]
                    yield self.line((decision, "question", first.code, first.title), metric, estimates, first.positive)

    def _about_cuts(self) -> Iterator[Line]:
        """Each grade with all worse ones."""
        first, by_run = self.runs[0], self.scores[RULE]
        for index, code in enumerate(first.codes[1:] if first.info.card.ordinal else (), 1):
            about, worse = (RULE, "cut", f"{code}_or_worse", first.cut_name(index)), range(index, len(first.codes))
            for metric in CUT_FIGURES:
                yield self.line(about, metric, [own.classes[index][CUT + metric] for own in by_run], worse)

    def _about_diseases(self, decision: str) -> Iterator[Line]:
        first, by_run = self.runs[0], self.scores[decision]
        for index, (code, name) in enumerate(zip(first.codes, first.names, strict=True)):
            for metric in dict.fromkeys([*MAIN_FIGURES, *first.view.class_figures]):
                estimates = [own.classes[index][metric] for own in by_run]
                yield self.line((decision, "disease", code, name), metric, estimates, [index])
        for stretch in stretches(first) if first.too_many_to_list else ():
            for metric in ("sensitivity", "auroc"):
                estimates = [stretch.mean(own, first.cases.groups, metric) for own in by_run]
                yield self.line((decision, "stretch", "", stretch.title), metric, estimates, stretch.classes)
        overall = {metric: [own.overall[metric] for own in by_run] for metric in first.headline}
        if decision == RULE:
            overall[LOG_LOSS] = [log_loss(results) for results in self.runs]
        for metric, estimates in overall.items():
            yield self.line((decision, "overall", "overall", ""), metric, estimates, None)
