"""Predictive values at another prevalence."""

from collections.abc import Iterator

from medlt.reporting.analysis import Condition, Decision
from medlt.reporting.blocks import Block, Paragraph, Table, marked, note, stacked
from medlt.reporting.sections import Section
from medlt.reporting.wording import factor, fine_percent, level, of_100, percent

_EXAMPLES = (0.01, 0.05, 0.2)


class Clinic(Section):
    name, title, position = "clinic", "In another clinic", 30
    paper_title = "Likelihood ratios and predictive values"

    def brief(self) -> Iterator[Block]:
        rows = []
        for each in (own for own in self.analysis.conditions if own.stated_prevalence):
            rows.append([each.name, "the model's answer", *_at_stated(each, each.as_is)])
            if each.at_target:
                rows.append(["", f"the threshold for {self.target}", *_at_stated(each, each.at_target)])
        if rows:
            header = ["In your clinic", "Alarm by", "Prevalence", "PPV", "NPV"]
            yield Table(header, rows, text_columns=2, caption="PPV and NPV at the stated prevalence")

    def blocks(self) -> Iterator[Block]:
        yield Paragraph(
            "How often an alarm is right (PPV), and how often an all-clear is right (NPV), depend on how common the "
            "condition is. These tables assume that sensitivity and specificity carry over, which needs like devices, "
            f"like patients and a like mix of the other {self.noun}s. Only a test on your own cases can show that."
        )
        yield from self.brief()
        rows = []
        for each in self.analysis.conditions:
            found = each.as_is.detection
            ratios = map(factor, (found.positive_likelihood_ratio, found.negative_likelihood_ratio))
            cells = [*ratios, *(percent(found.ppv_at(prevalence)) for prevalence in _EXAMPLES)]
            rows.append([each.title, f"{of_100(each.share)}%", *(stacked(*cell) for cell in cells)])
        header = ["The model's answer", "Share here", "Likelihood ratio of a yes", "Likelihood ratio of a no"]
        header += [f"PPV at {level(prevalence)}" for prevalence in _EXAMPLES]
        yield Table(header, rows, caption="Likelihood ratios, and PPV at other prevalences")
        example = self.analysis.conditions[0 if self.analysis.questions else -1].code
        yield note(
            "Multiply your odds of the condition before the test by the likelihood ratio to get the odds after it. For "
            f"PPV, NPV and a {marked('#evidence', 'decision curve')} at your own prevalence, run "
            f"{marked('code', f'medlt report --prevalence {example}=0.02')}."
        )


def _at_stated(condition: Condition, setting: Decision) -> list[str]:
    prevalence, *values = condition.at_prevalence(setting).values()
    return [level(prevalence.value), *(stacked(*fine_percent(value)) for value in values)]
