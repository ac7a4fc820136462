"""The lower half of the first page: each clinical question, and whether the figures would hold elsewhere."""

from collections.abc import Iterator

from medlt.metrics.intervals import Estimate
from medlt.reporting.analysis import Analysis, Condition
from medlt.reporting.blocks import Block, Heading, Paragraph, marked, strong
from medlt.reporting.sections._diseases import TOO_FEW, frequency
from medlt.reporting.sections._sides import shared_means
from medlt.reporting.sections.reader import matches
from medlt.reporting.sections.sites import internal_and_external, own_source
from medlt.reporting.wording import decimal, in_words, inline, level, percent, plural, signed, verdict

# Earlier releases scored cases that the model had seen, under these warnings.
_SEEN = ("seen_images", "seen_names", "seen_groups", "init_saw_test")
NOT_NEW = "The model may have learned from some of these cases, so this is no external validation."
OVERLAP = "The cases that the model had seen were left out, but the rest may have the same source as those."
_ELSEWHERE = {
    "seen": NOT_NEW,
    "overlap": OVERLAP,
    "evaluation": "These cases come from another dataset than the one the model learned from. Yours may differ again.",
    "training": "That is untested. As far as medlt can tell, these cases and those it learned from have one source; "
    "other devices and patients often do worse.",
    "given": "The test cases were set apart by whoever made the data, and medlt cannot tell whether they are from "
    "another site. Other devices and patients often do worse.",
    "calibration": "It was recalibrated for the clinic that these cases come from. Another may differ.",
    "table": "Only if your devices and patients are like these.",
}


def spoken(estimate: Estimate, is_count: bool = True) -> str:
    return inline(frequency(estimate, is_count))


def origin(analysis: Analysis) -> str:
    """`held_out`, or a key of `_ELSEWHERE`."""
    info = analysis.results.info
    if any(notice.kind in _SEEN for notice in info.notices):
        return "seen"
    if analysis.held_out:
        return "held_out"
    if info.kind == "evaluation" and any(notice.kind == "seen" for notice in info.notices):
        return "overlap"
    return "given" if info.kind == "training" and info.provenance.given_test and analysis.results.tested else info.kind


def question_card(analysis: Analysis, question: Condition) -> Iterator[Block]:
    results, target = analysis.results, level(analysis.sensitivity)
    yield Heading(f"{question.title} {TOO_FEW}" if question.too_few else question.title)
    found, by_name = question.as_is.detection, ", if not always by the right name" if question.positive[1:] else ""
    yield Paragraph(
        f"Of such cases, the model flags {spoken(found.sensitivity)}{by_name}. "
        f"Of the others, it wrongly flags {spoken(found.specificity.complement())}."
    )
    members = {results.names[i]: own for i, own in question.as_is.found_by_class.items() if own.known}
    if 1 < len(members) <= 4:
        yield Paragraph(f"Flagged: {'; '.join(f'{name} {frequency(own)[0]}' for name, own in members.items())}.")
    if question.at_target:
        found = question.at_target.detection
        yield Paragraph(
            f"{marked('#thresholds', 'Set to miss fewer')} (aiming for {target}), it flags "
            f"{spoken(found.sensitivity)}, and wrongly flags {spoken(found.specificity.complement())}."
        )
    elif results.tested:
        yield Paragraph(f"There are too few validation cases to set it for {target} sensitivity.")


def elsewhere_card(analysis: Analysis) -> Iterator[Block]:
    results = analysis.results
    yield Heading("Would it hold in my clinic?")
    text = _ELSEWHERE.get(origin(analysis)) or "These cases were held out from its training. Yours may differ again."
    if sides := internal_and_external(analysis):
        internal, external = shared_means(sides)[1].values()
        if internal["auroc"].known and external["auroc"].known:
            here, there = (
                f"{percent(own['sensitivity'])[0]} and {decimal(own['auroc'])[0]}" for own in (external, internal)
            )
            text += f" Mean sensitivity and AUROC are {strong(here)} here, against {strong(there)} "
            text += f"{marked('#external', f'at {own_source(analysis)}')}."
    yield Paragraph(text)
    usable = [condition for condition in analysis.conditions if condition.auroc.known]
    stated = [condition for condition in usable if condition.stated_prevalence]
    questions = [
        condition for condition in usable if condition.is_question and len(condition.positive) < len(results.codes)
    ]
    rarest = sorted(usable, key=lambda each: (results.many_classes and each.too_few, each.share))
    for condition in stated[:3] or questions[:1] or rarest[:1]:
        prevalence = condition.stated_prevalence or 0.02
        if (ppv := condition.as_is.detection.ppv_at(prevalence)).known:
            lead = "" if stated else f"The rarer a {results.noun}, the more of its alarms are false. "
            yield Paragraph(
                f"{lead}“{condition.name}” makes up {in_words(condition.share)} of 100 {plural(results.unit_noun)} "
                f"here. Where it is {level(prevalence)} of them, an alarm would be right in "
                f"{spoken(ppv, is_count=False)}."
            )


def against_the_reader(analysis: Analysis) -> Iterator[Block]:
    usable = [own for own in matches(analysis) if own.reader["sensitivity"].known and own.reader["specificity"].known]
    for own in usable[:1]:
        parts = []
        for name in ("sensitivity", "specificity"):
            change = own.difference(name)
            figures = f"{strong(percent(own.model[name])[0])} against {strong(percent(own.reader[name])[0])}"
            parts.append(f"{name} is {figures} ({verdict(change)}: {signed(name, change)[1]} points)")
        what = f"For “{own.title.removesuffix('?')}”" if own.key["kind"] == "question" else "On average"
        yield Paragraph(
            f"{strong(marked('#reader', 'Against a human reader') + '.')} {what}, on the same cases, the model's "
            f"{parts[0]}, and its {parts[1]}.",
            look="gap",
        )


def widest_gap(analysis: Analysis) -> Iterator[Block]:
    uneven, card = analysis.most_uneven, analysis.results.info.card
    if not uneven or not (gap := uneven.widest_gap):
        return
    (better, high), (worse, low) = ((own, figures[gap.metric]) for own, figures in (gap.higher, gap.lower))
    does = "the model" if uneven.decision == "predicted" else "set to miss fewer, the model"
    if gap.metric == "sensitivity":
        does += " finds"
    else:
        does, high, low = f"{does} wrongly flags", high.complement(), low.complement()
    first, second = (card.plain_value(own.column, own.level) for own in (better, worse))
    yield Paragraph(
        f"{strong('It depends on the case mix.')} For “{uneven.condition.name}”, {does} {spoken(high)} in “{first}”, "
        f"but {spoken(low)} in “{second}” ({marked('#subgroups', card.plain_name(better.column))}).",
        look="gap",
    )
