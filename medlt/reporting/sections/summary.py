"""The first page: the bottom line, each disease in natural frequencies, and what could mislead."""

from collections.abc import Iterable, Iterator
from math import ceil

import numpy as np

from medlt.metrics.overall import mean_figure
from medlt.reporting.blocks import Block, Box, Heading, Paragraph, Table, marked, note, plain, strong, text_of
from medlt.reporting.cautions import about_the_model, warning_lines, warnings
from medlt.reporting.privacy import page_contents
from medlt.reporting.results import FEW_GROUPS
from medlt.reporting.sections import Section
from medlt.reporting.sections import _first_page as parts
from medlt.reporting.sections._first_page import frequency, spoken
from medlt.reporting.sections.shortcuts import Shortcuts
from medlt.reporting.tail import never_found, stretch_table
from medlt.reporting.wording import DISCLAIMER, counted

_LINES_ON_A_PAGE, _SPARE_LINES = 66, 10


class Summary(Section):
    name, title, position = "summary", "", 0

    def brief(self) -> Iterator[Block]:
        results, held_out = self.results, self.analysis.origin.held_out
        yield Heading(f"{results.title}: {results.method}")
        size = f"{results.size}, held out {held_out}" if held_out else results.size
        yield Paragraph(f"{size}. Figures per {results.unit_noun}, with 95% intervals.")
        yield from (Paragraph(line, look="warning") for line in warning_lines(results))

    def blocks(self) -> Iterator[Block]:
        analysis = self.analysis
        questions = [question for question in analysis.questions if question.auroc.known]
        cards = [
            list(own)
            for own in (*(parts.question_card(analysis, q) for q in questions[:2]), parts.elsewhere_card(analysis))
        ]
        top, bottom = list(self._top()), [*parts.against_the_reader(analysis), *parts.widest_gap(analysis)]
        bottom += Shortcuts(analysis).brief()
        if analysis.images:
            held = f"{strong('Before you share it.')} This report {page_contents(self.results)}"
            bottom.append(Paragraph(held, look="notice", private=True))
        bottom.append(note(strong(DISCLAIMER)))
        lines = (
            _SPARE_LINES
            + _printed_lines(top + bottom, 115)
            + max(_printed_lines(own, 105 / len(cards)) for own in cards)
        )
        zoom = min(_LINES_ON_A_PAGE / lines, 1) ** 0.8  # smaller type also wraps less
        yield Box([*top, Box(list(map(Box, cards)), look="answers"), *bottom], look="one_page", drawn=zoom)

    def _top(self) -> Iterator[Block]:
        results, diseases, most = self.results, self.analysis.diseases, self.results.view.first_page_rows
        external = {"evaluation": "external validation", "held_out": "held-out test"}.get(self.analysis.origin.kind)
        yield Paragraph(" · ".join(filter(None, [results.title, results.info.card.modality, external])), look="kicker")
        yield Heading(f"How well is each {self.noun} caught?", look="title")
        yield Box([Paragraph(text) for text in self._bottom_line() if text], look="verdict")
        if lines := [Paragraph(f"{strong('Warning.')} {warning.message}") for warning in warnings(results)]:
            yield Box(lines, look="warnings")
        does = results.view.purpose.format(len(diseases))
        text = f"For each {results.unit_noun}, the model {does}. It was checked on {results.size}"
        text += f", pooled over {results.folds} folds." if results.folds > 1 and not results.is_cross_fitted else "."
        shown, rest = list(range(len(diseases))), marked("#figures", f"all {len(diseases)} follow")
        if results.too_many_to_list:
            text += f" Here they are by how common they were; {rest}."
        elif len(diseases) > most:
            shown = self._weakest_first()[:most]
            text += f" Here are the {len(shown)} that it finds least often; {rest}."
        yield Paragraph(text, look="gap")
        yield stretch_table(results) if results.too_many_to_list else parts.disease_table(self.analysis, shown)
        yield note(" ".join(self._legend()))

    def _bottom_line(self) -> Iterator[str]:
        results, analysis = self.results, self.analysis
        if {"one_class", "guessing"} & dict(about_the_model(results)).keys():
            yield strong("These cases do not show that the model works.")
        for question in [each for each in analysis.questions if each.auroc.known][:1]:
            found = question.as_is.detection
            text = f"{strong(question.title)} The model flags {frequency(found.sensitivity)[0]} such {self.units}, and "
            text += f"wrongly flags {frequency(found.specificity.complement())[0]} others."
            members = {index: own for index, own in question.as_is.found_by_class.items() if own.known}
            if len(members) > 1 and len(question.positive) < len(results.codes):
                index = min(members, key=lambda each: members[each].value)
                text += f" Of {results.names[index]}, it flags {frequency(members[index])[0]}."
            yield text
        yield from results.view.bottom_line()
        mean = mean_figure(results.scores.classes, "sensitivity", results.cases.groups)
        if mean.known:
            tested = np.count_nonzero(results.class_images)
            over = f"{self.noun}s" if tested == len(results.codes) else counted(int(tested), f"tested {self.noun}")
            text = f"Averaged over the {over}, it finds {spoken(mean, is_count=False)}."
            weakest = analysis.diseases[self._weakest_first()[0]]
            found = weakest.as_is.detection
            if found.sensitivity.value == 0 or results.too_many_to_list:
                text += f" {never_found(results)}"
            elif found.sensitivity.value < 1:
                text += f" It is weakest at {weakest.name}, with {frequency(found.sensitivity)[0]}."
            yield text
        yield analysis.origin.sentence

    def _weakest_first(self) -> list[int]:
        found = [disease.as_is.detection.sensitivity for disease in self.analysis.diseases]
        return list(map(int, np.lexsort(([-own.groups for own in found], [own.value for own in found]))))

    def _legend(self) -> Iterator[str]:
        results = self.results
        if results.too_many_to_list:
            yield f"Sensitivity is the share of a {self.noun}'s {self.units} that were found. “Plausibly”, and the"
            yield "range beneath each mean, give the 95% interval: the range that these cases leave open."
        else:
            yield f"Frequencies count {self.units}: as they are where under 100, and otherwise per 100. “Plausibly”,"
            yield "and the line through each dot, give the 95% interval: the range that these cases leave open."
            if any(disease.too_few for disease in self.analysis.diseases):
                yield f"A hollow dot rests on fewer than {FEW_GROUPS} {self.groups}."
        yield from results.view.legend()


def _printed_lines(blocks: Iterable[Block], width: float) -> float:
    """An upper estimate of the blocks' printed height, since CSS cannot shrink to fit and the page has no scripts."""
    lines = 0.0
    for block in text_of(blocks):
        if isinstance(block, Table):
            lines += 3 + sum(1.1 + max(ceil(len(plain(cell)) / 30) for cell in row) for row in block.rows)
        else:
            lines += 0.5 + ceil(len(plain(block.text)) / width)
    return lines
