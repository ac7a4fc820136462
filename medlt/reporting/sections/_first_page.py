"""The parts of the first page: a row for each disease, each clinical question, and what to expect elsewhere."""

from collections.abc import Iterable, Iterator

from medlt.metrics.intervals import Estimate
from medlt.reporting.analysis import Analysis, Condition
from medlt.reporting.blocks import Block, Heading, Paragraph, Table, marked, stacked, strong
from medlt.reporting.sections.reader import matches
from medlt.reporting.sections.sites import own_source, shared_means
from medlt.reporting.wording import counted, decimal, in_words, inline, level, natural, percent, plural, signed, verdict

TOO_FEW = marked("few", "Too few to judge")


def frequency(estimate: Estimate, is_count: bool = True) -> tuple[str, str]:
    """With its first number in bold."""
    return natural(estimate, is_count, strong)


def spoken(estimate: Estimate, is_count: bool = True) -> str:
    return inline(frequency(estimate, is_count))


def disease_table(analysis: Analysis, shown: Iterable[int]) -> Table:
    """The diseases that answer the first question with yes carry its name."""
    results, rows, dots = analysis.results, [], []
    asked = [each for each in analysis.questions[:1] if len(each.positive) < len(results.codes)]
    for index in shown:
        disease = analysis.diseases[index]
        found = disease.as_is.detection.sensitivity
        size = counted(results.class_images[index], results.row_noun)
        size += f", {counted(found.groups, results.group_noun)}" if results.info.has_groups else ""
        tags = [marked("tag", each.name) for each in asked if index in each.positive]
        name = " ".join([stacked(disease.name, size), *tags, *([TOO_FEW] if found.known and disease.too_few else [])])
        finds = marked("few", f"Not measured: no {results.part} cases")
        if found.known:
            number, interval = frequency(found)
            finds = stacked(f"finds {number}", interval)
        rest = results.view.first_page_cells(index)
        rows.append([name, finds, *rest.values()])
        dots.append((found, disease.too_few, bool(tags)))
    header = [results.noun.capitalize(), "Of those with it, the model…", *rest]
    return Table(header, rows, text_columns=len(header), look="diseases", drawn=dots)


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
    text = "Other devices and patients often do worse."
    if analysis.internal:
        internal, external = shared_means(analysis.internal.results, results)[1]
        if internal["auroc"].known and external["auroc"].known:
            here, there = (
                f"{percent(own['sensitivity'])[0]} and {decimal(own['auroc'])[0]}" for own in (external, internal)
            )
            text += f" Mean sensitivity and AUROC are {strong(here)} here, against {strong(there)} "
            text += f"{marked('#external', f'at {own_source(analysis)}')}."
    yield Paragraph(text)
    stated = [condition for condition in analysis.conditions if condition.stated_prevalence]
    specific = [condition for condition in analysis.featured if len(condition.positive) < len(results.codes)]
    for condition in stated[:3] or specific[:1]:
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
