"""Referring the least sure cases, and conformal sets."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from medlt.metrics.cases import Cases
from medlt.metrics.conformal import groups_needed
from medlt.metrics.deferral import ConformalFigures, conformal_figures, kept_after_referral
from medlt.metrics.intervals import Estimate, proportion
from medlt.reporting.blocks import Block, Box, Charts, Heading, Paragraph, Table, marked, stacked
from medlt.reporting.charts import Axis, Chart
from medlt.reporting.sections import Row, Section, figure_row
from medlt.reporting.wording import inline, level, out_of, percent

_SHARES_LISTED = (0, 0.1, 0.2, 0.3, 0.5)
_MOST_DISEASES = 12
_SURENESS = (
    "Sureness is the probability of the model's answer. The cases that it keeps lean to the common diseases, so a low "
    "error among them does not mean that rare ones are safe: the table counts the cases that it keeps and misses."
)
_NO_SETS = (
    "Conformal sets are left out: they need validation cases to fit them and separate test cases to measure them."
)


class Deferral(Section):
    name, title, position, task = "deferral", "When to defer", 40, "single-label"
    paper_title = "Selective classification and conformal prediction"

    @cached_property
    def _kept(self) -> dict[float, Cases]:
        return kept_after_referral(self.results.cases)

    @cached_property
    def _errors(self) -> dict[float, Estimate]:
        return {share: proportion(own.labels != own.predicted, own.groups) for share, own in self._kept.items()}

    @cached_property
    def _watched(self) -> list[tuple[Row, str, list[int], list[int]]]:
        """A key and a title, the true classes, and the answers that do not count as a miss."""
        analysis, found = self.analysis, list[tuple[Row, str, list[int], list[int]]]()
        diseases = [each for each in analysis.featured if not each.is_question][:_MOST_DISEASES]
        for question in analysis.questions:
            found.append((question.key, f"{question.name}: not flagged", question.positive, question.positive))
            for each in diseases if question.positive[1:] else ():
                if each.positive[0] in question.positive:
                    key = each.key | {"within": question.code}
                    found.append((key, f"…of which {each.name}", each.positive, question.positive))
        return found + [(each.key, f"{each.name}: misnamed", each.positive, each.positive) for each in diseases]

    @cached_property
    def _conformal(self) -> ConformalFigures | None:
        results, target = self.results, self.analysis.sensitivity
        return conformal_figures(results.validation, results.cases, target) if results.has_both_parts else None

    def blocks(self) -> Iterator[Block]:
        errors = self._errors
        results, text = self.results, "Two ways to leave doubtful cases to a person."
        if errors[0].n < len(results.cases):
            once = (
                f"one {results.row_noun} of each {results.group_noun}"
                if results.info.has_groups
                else "copies of an image once"
            )
            text += f" Both count {once}, which leaves {errors[0].n:,} of the {len(results.cases):,} {self.units}."
        yield Paragraph(text)
        yield Heading("Referring the least confident cases")
        x = Axis("Share referred, least sure first", (0, 0.2, 0.4, 0.6, 0.8))
        y = Axis.around("Wrong among the rest", [0, *(error.high for error in errors.values())], "{:.0%}", 0.01)
        chart = Chart("Error against referrals", x, y).estimates(list(errors), list(errors.values()))
        rows = [
            ["Cases kept", *(f"{errors[share].n:,}" for share in _SHARES_LISTED)],
            ["Wrong among those kept", *(stacked(*percent(errors[share])) for share in _SHARES_LISTED)],
        ]
        for _, title, having, answers in self._watched:
            rows.append([title, *(_count(_missed(self._kept[share], having, answers)) for share in _SHARES_LISTED)])
        caption = "What is kept, and missed, when the least sure cases are referred"
        yield Box([Charts([chart]), Paragraph(_SURENESS)], look="beside")
        yield Table(["Referred", *map(level, _SHARES_LISTED)], rows, caption=caption, look="light tight")
        yield Heading("Conformal prediction sets")
        yield from self._sets(self._conformal) if self._conformal else [Paragraph(_NO_SETS)]

    def _sets(self, sets: ConformalFigures) -> Iterator[Block]:
        results, needed, rows = self.results, groups_needed(self.analysis.sensitivity), []
        yield Paragraph(
            "In place of one answer, the model can give a shortlist (a conformal set), built to hold the true disease "
            f"about {self.target} of the time for each disease. One with fewer than {needed} validation {self.groups} "
            "is on every list. A lower --sensitivity needs fewer."
        )
        for name, count, coverage in zip(results.names, sets.validation_groups, sets.coverage, strict=True):
            listed = marked("few", "Cannot be ruled out") if count < needed else stacked(*percent(coverage))
            rows.append([name, f"{count:,}", listed])
        fitted_on = f"Validation {self.groups}" + (" (fewest in a fold)" if results.folds > 1 else "")
        yield Table(
            ["Disease", fitted_on, "On the list"], rows, caption="Coverage of the conformal sets", look="narrow"
        )
        single = inline(percent(sets.single))
        text = f"A list holds {sets.mean_size:.1f} diseases on average, and exactly one in {single} of cases."
        if sets.single_error.known:
            text += f" That one is wrong in {inline(percent(sets.single_error))}."
        for question in self.analysis.questions:
            if (missed := _missed(sets.settled, question.positive, question.positive)).known:
                text += f" Among those it misses {out_of(missed)} that are “{question.name}”."
        yield Paragraph(f"{text} The other cases need a person.")

    def data(self) -> Mapping[str, Iterable[Row]]:
        referral = ({"referred": share} | figure_row("error", error) for share, error in self._errors.items())
        missed = (
            {"referred": share} | key | figure_row("missed", _missed(kept, having, answers))
            for key, _, having, answers in self._watched
            for share, kept in self._kept.items()
        )
        conformal = self._set_rows(self._conformal) if self._conformal else ()
        return {"conformal": conformal, "referral": referral, "referral_misses": missed}

    def _set_rows(self, sets: ConformalFigures) -> Iterator[Row]:
        for code, count, coverage in zip(self.results.codes, sets.validation_groups, sets.coverage, strict=True):
            yield {"class": code} | figure_row("coverage", coverage) | {"validation_groups": count}
        yield {"class": "overall"} | figure_row("single_class_share", sets.single)
        yield {"class": "overall"} | figure_row("single_class_error", sets.single_error)
        yield {"class": "overall", "metric": "mean_set_size", "value": sets.mean_size}


def _missed(cases: Cases, having: list[int], answers: list[int]) -> Estimate:
    return proportion(~cases.called(answers), cases.groups, cases.truth(having) == 1)


def _count(missed: Estimate) -> str:
    return out_of(missed) if missed.known else marked("soft", "none kept")
