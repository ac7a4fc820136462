"""The warnings and notes that every format of a report gives."""

from collections.abc import Iterator

from medlt.errors import listing
from medlt.reporting.results import Results
from medlt.reporting.wording import LABELS, counted, figure, inline
from medlt.run.notices import Notice

MINED_LABELS = "The labels were mined from reports by software, so some are wrong."


def plain_notices(results: Results) -> Iterator[Notice]:
    """With the card's plain names in place of the label table's column names."""
    names = {column: results.info.card.plain_name(column) for column in results.cases.metadata}
    for notice in results.info.notices:
        message = notice.message
        for column, name in names.items():
            message = message if name == column else message.replace(f"'{column}'", f"“{name}”")
        yield notice.model_copy(update={"message": message})


def warnings(results: Results) -> list[Notice]:
    """The warnings that the run stored, and those that follow from its figures and its split."""
    found = [notice for notice in plain_notices(results) if notice.level != "note"]
    needed = {}
    if results.info.card.synthetic:
        needed["synthetic"] = "The data is synthetic. These figures say nothing about real patients."
    needed |= dict(about_the_model(results))
    if untested := _untested(results):
        needed["untested_classes"] = untested
    if not results.tested:
        needed["validation_figures"] = (
            "These are validation figures: no test split was scored. The same cases tuned the model, so expect "
            "new cases to do worse."
        )
    if not results.info.has_groups:
        needed["no_groups"] = (
            "There are no patient or lesion ids, so the split may leak and the figures may be too good, with "
            "intervals too narrow."
        )
    if results.tested and (unscored := int((results.split["split"] == "test").sum() - results.cases.images.sum())):
        needed["unscored"] = f"No prediction was stored for {counted(unscored, f'test {results.row_noun}')}."
    if results.info.card.mined_labels:
        needed["mined_labels"] = f"{MINED_LABELS} The figures show agreement with those labels, not with a reader."
    if results.unit == "group" and results.mixed_groups:
        needed["mixed_groups"] = (
            f"The images of {counted(results.mixed_groups, results.group_noun)} differ in their labels, and averaging "
            "them can hide a disease that only one shows. To answer by the worst image, use --unit worst."
        )
    if source := results.with_source_labels:
        lead = results.headline[0]
        now, before = (inline(figure(lead, own.scores.overall[lead])) for own in (results, source))
        needed["corrected_test_labels"] = (
            f"Labels of the scored cases were corrected, which flatters a model if only its mistakes were checked. "
            f"{LABELS[lead]} is {now} with the corrections, as in this report, and {before} without."
        )
    kinds = {"validation_figures" if own.kind == "scored_where_fitted" else own.kind for own in found}
    return [Notice(kind=k, level="warning", message=text) for k, text in needed.items() if k not in kinds] + found


def about_the_model(results: Results) -> Iterator[tuple[str, str]]:
    """The kind and text of each warning that another model on the same cases might not get."""
    cases = results.cases
    if (cases.calls == cases.calls[0]).all() and (cases.truths == ~cases.calls).any():
        answer = listing(name for name, called in zip(results.names, cases.calls[0], strict=True) if called)
        text = f"The model calls every {results.part} {results.unit_noun} “{answer or 'no finding'}”"
        yield "one_class", f"{text}, so its answers are no better than guessing."
    elif text := _guessing(results):
        yield "guessing", text
    if results.recipe and results.probes_in_place:
        text = (
            f"A linear probe on the frozen features was kept in place of {results.recipe.method}{results.probe_folds}"
        )
        whose = "partly the probe's" if results.probe_folds else "the probe's"
        yield "kept_probe", f"{text}, because training did not beat it on validation data. The figures are {whose}."


def _guessing(results: Results) -> str:
    lead = results.scores.overall[results.headline[0]]
    if not lead.known or not (against := results.view.against_chance(lead)):
        return ""
    chance, figures = against
    if lead.value > (1 + chance) / 2 and lead.low <= chance:
        return f"These cases are too few to show that the model is better than guessing: {figures}."
    return f"The model is no better than guessing, as far as these cases show: {figures}." if lead.low <= chance else ""


def _untested(results: Results) -> str:
    absent = [name for name, images in zip(results.names, results.class_images, strict=True) if not images]
    is_said = results.info.kind != "training" and any(own.kind == "absent_classes" for own in results.info.notices)
    if not absent or (is_said and not results.too_many_to_list):
        return ""
    return (
        f"{len(absent):,} of the {counted(len(results.codes), results.noun)} could not be tested, for want of "
        f"{results.part} cases ({listing(absent, 3)}). Whether the model finds them is unknown, and the means leave "
        "them out."
    )


def warning_lines(results: Results) -> list[str]:
    return [f"Warning: {warning.message}" for warning in warnings(results)]


def caveats(results: Results) -> list[str]:
    """Notes on how to read the figures."""
    notes = []
    if results.balanced_by_protocol:
        notes.append(
            f"The {results.protocol} protocol makes every class equally common in the {results.part} set. PPV, NPV, F1 "
            "and accuracy are therefore not a clinic's: rare diseases look far better than they would."
        )
    if results.prevalence_shifted:
        notes.append(
            "The probabilities stand at the training prevalence, so they can look miscalibrated here, which also moves "
            "the Brier score and the decision curves."
        )
    if results.is_cross_fitted:
        notes.append(
            f"The calibration was cross-fitted in {results.folds} folds: each case was scored with probabilities and "
            "thresholds fitted on the other folds, which are its validation cases. The network is the same in all. "
            "The run predicts with a fit on all cases, so it can have an alarm that the folds are too small to test."
        )
    elif results.folds > 1:
        notes.append(
            f"The figures pool {results.folds} folds, each with its own model; each {results.row_noun} counts once. "
            "Intervals reflect the cases, not how much the model changes with its training set."
        )
    if results.info.kind == "table":
        notes.append(
            "The probabilities come from another tool, so there are no training curves and no pictures, and medlt "
            "cannot check that the model never saw these cases."
        )
    if results.unit != "image":
        notes.append(pooling_in_words(results))
    return notes


def pooling_in_words(results: Results) -> str:
    group, view = results.group_noun, results.view
    if results.unit == "worst":
        return f"Each {group} gets {view.worst_answer}. {view.pooled_truth()}"
    rows, rule = results.row_noun, results.rule_in_words
    text = f"Each {group}'s probabilities are averaged over its {rows}s; the answer is {rule}."
    return f"{text} {view.pooled_truth()}" if results.mixed_groups else text
