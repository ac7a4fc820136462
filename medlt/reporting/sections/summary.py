"""The first page: each disease in natural frequencies, the clinical questions, and what could mislead."""

from collections.abc import Iterable, Iterator
from math import ceil

import numpy as np

from medlt.metrics.intervals import Estimate
from medlt.metrics.subgroups import widest_gap
from medlt.reporting.analysis import Condition
from medlt.reporting.blocks import Block, Box, Heading, Paragraph, marked, note, plain, strong, unboxed
from medlt.reporting.cautions import warning_lines, warnings
from medlt.reporting.privacy import page_contents
from medlt.reporting.results import FEW_GROUPS
from medlt.reporting.sections import Section
from medlt.reporting.sections._diseases import ROWS_ON_FIRST_PAGE, TOO_FEW, disease_table
from medlt.reporting.tail import never_found, stretch_table
from medlt.reporting.wording import DISCLAIMER, in_words, level, plausibly, plural

_LINES_ON_A_PAGE = 64
_ELSEWHERE = {
    "evaluation": "These cases come from another dataset than the one the model learned from. Yours may differ again.",
    "training": "That is untested. These cases come from the same source as those it learned from; other devices and "
    "patients often do worse.",
    "table": "Only if your devices and patients are like these.",
}


class Summary(Section):
    name, title, position = "summary", "", 0

    def brief(self) -> Iterator[Block]:
        results = self.results
        yield Heading(f"{results.title}: {results.method}")
        yield Paragraph(f"{results.size}. Figures per {results.unit_noun}, with 95% intervals.")
        yield from (Paragraph(line, look="warning") for line in warning_lines(results))

    def blocks(self) -> Iterator[Block]:
        questions = [question for question in self.analysis.questions if question.auroc.known]
        answers = [*(self._answer(question) for question in questions[:2]), self._elsewhere(questions)]
        top = list(self._top())
        if self.analysis.images:
            advice = f"For a page without them, run {marked('code', 'medlt report --no-images')}."
            held = f"{strong('Before you share it.')} This report holds {page_contents(self.results)} {advice}"
            top.insert(2, Paragraph(held, look="notice", private=True))
        bottom = [Box([Box(list(own)) for own in answers], look="answers"), *self._gap(), note(strong(DISCLAIMER))]
        zoom = min(_LINES_ON_A_PAGE / self._printed_lines(top), 1) ** 0.7  # smaller type also wraps less
        yield Box(top + bottom, look="one_page", drawn=zoom)

    def _top(self) -> Iterator[Block]:
        results, diseases = self.results, self.analysis.diseases
        external = "external validation" if results.info.kind == "evaluation" else ""
        yield Paragraph(" · ".join(filter(None, [results.title, results.info.card.modality, external])), look="kicker")
        yield Heading("How well is each disease caught?", look="title")
        text = f"For each {results.unit_noun}, the model names one of {len(diseases)} diagnoses. It was checked on "
        text += f"{results.size}, pooled over {results.folds} folds." if results.folds > 1 else f"{results.size}."
        shown = list(range(len(diseases)))
        if results.too_many_to_list:
            text += f" Here they are by how common they were; {marked('#figures', f'all {len(diseases)} follow')}."
        elif len(diseases) > ROWS_ON_FIRST_PAGE:
            found = [disease.as_is.detection.sensitivity for disease in diseases]
            shown = np.lexsort(([-own.groups for own in found], [own.value for own in found]))[
                :ROWS_ON_FIRST_PAGE
            ].tolist()
            rest = marked("#figures", f"all {len(diseases)} follow")
            text += f" Here are the {len(shown)} diseases that it finds least often; {rest}."
        yield Paragraph(text)
        if lines := [Paragraph(f"{strong('Warning.')} {warning.message}") for warning in warnings(results)]:
            yield Box(lines, look="warnings")
        yield stretch_table(results) if results.too_many_to_list else disease_table(self.analysis, shown)
        if len(diseases) > ROWS_ON_FIRST_PAGE:
            yield Paragraph(never_found(results), look="gap")
        yield note(" ".join(self._legend()))

    def _legend(self) -> Iterator[str]:
        results, units = self.results, plural(self.results.unit_noun)
        if results.too_many_to_list:
            yield f"Sensitivity is the share of a disease's {units} that were found. “Plausibly”, and the range beneath"
            yield "each mean, give the 95% interval: the range that these cases leave open."
        else:
            yield f"Frequencies count {units}. “Plausibly”, and the line through each dot, give the 95% interval: the"
            yield "range that these cases leave open."
            if any(disease.too_few for disease in self.analysis.diseases):
                yield f"A hollow dot rests on fewer than {FEW_GROUPS} {self.groups}."
        yield f"Averaged over the diseases, the model finds {_frequency(results.scores.overall['balanced_accuracy'])}."
        if results.balanced_by_protocol and not results.too_many_to_list:
            yield strong(
                "Every disease was made equally common here, so the last column is not what a clinic would see."
            )

    def _answer(self, question: Condition) -> Iterator[Block]:
        yield Heading(f"{question.title} {TOO_FEW}" if question.too_few else question.title)
        found, by_name = question.as_is.detection, ", if not always by the right name" if question.positive[1:] else ""
        yield Paragraph(
            f"Of such cases, the model flags {_frequency(found.sensitivity)}{by_name}. "
            f"Of the others, it wrongly flags {_frequency(found.specificity.complement())}."
        )
        members = [(self.results.names[i], own.value) for i, own in question.as_is.found_by_class.items() if own.known]
        if 1 < len(members) <= 4:
            yield Paragraph(f"Flagged, of 100: {'; '.join(f'{name} {strong(in_words(v))}' for name, v in members)}.")
        if question.at_target:
            found = question.at_target.detection
            yield Paragraph(
                f"{marked('#thresholds', 'Set to miss fewer')} (aiming for {self.target}), it flags "
                f"{_frequency(found.sensitivity)}, and wrongly flags {_frequency(found.specificity.complement())}."
            )
        elif self.results.tested:
            yield Paragraph(f"There are too few validation cases to set it for {self.target} sensitivity.")

    def _elsewhere(self, questions: list[Condition]) -> Iterator[Block]:
        yield Heading("Would it hold in my clinic?")
        yield Paragraph(
            f"{_ELSEWHERE[self.results.info.kind]} And the rarer a disease, the more of its alarms are false."
        )
        usable = [condition for condition in self.analysis.conditions if condition.auroc.known]
        stated = [condition for condition in usable if condition.stated_prevalence]
        rarest = sorted(usable, key=lambda each: (self.results.too_many_to_list and each.too_few, each.share))
        for condition in stated[:3] or questions[:1] or rarest[:1]:
            prevalence = condition.stated_prevalence or 0.02
            if (ppv := condition.as_is.detection.ppv_at(prevalence)).known:
                yield Paragraph(
                    f"{'' if stated else 'For example, '}“{condition.name}” makes up {in_words(condition.share)} of "
                    f"100 {plural(self.results.unit_noun)} here. Where it is {level(prevalence)} of them, an alarm "
                    f"would be right in {_frequency(ppv)}."
                )

    def _gap(self) -> Iterator[Block]:
        if gap := widest_gap(self.analysis.subgroups, FEW_GROUPS):
            higher, lower = (_frequency(side.sensitivities[gap.condition]) for side in (gap.higher, gap.lower))
            yield Paragraph(
                f"{strong('It depends on the case mix.')} For “{self.analysis.conditions[gap.condition].name}”, the "
                f"model finds {higher} where {gap.column} is “{gap.higher.level}”, but {lower} where it is "
                f"“{gap.lower.level}”. That is the widest gap among the {marked('#subgroups', 'subgroups')}.",
                look="gap",
            )

    def _printed_lines(self, top: Iterable[Block]) -> float:
        """A generous guess at the page's height. CSS cannot shrink to fit, and the page has no scripts."""
        lines = 13.0
        for block in unboxed(top):
            lines += 1.2 * ceil(len(plain(getattr(block, "text", ""))) / 100)
            for row in getattr(block, "rows", ()):
                lines += 1.7 + max(ceil(len(plain(cell)) / 24) for cell in row)
        stated = min(len(self.analysis.prevalence), 3)
        return lines + max(14, 7 + 4 * stated) * (1.5 if self.analysis.questions[1:] else 1)


def _frequency(estimate: Estimate) -> str:
    return f"{strong(in_words(estimate.value))} of 100 ({plausibly(estimate)})"
