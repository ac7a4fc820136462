"""What the reader of any format must be told about a run."""

from collections.abc import Iterator

from medlt.errors import listing
from medlt.reporting.results import Results
from medlt.reporting.wording import counted, in_words, plausibly, plural
from medlt.run.findings import Finding

RULES = {
    "balanced": "the class with the largest probability divided by its training prevalence",
    "accuracy": "the class with the largest probability",
}


def warnings(results: Results) -> list[Finding]:
    """The run's own warnings, and those that no report may lack."""
    found = [finding for finding in results.info.findings if finding.level != "note"]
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
        needed["unscored"] = f"No prediction was stored for {counted(unscored, 'test image')}."
    if results.unit == "group" and (mixed := results.cases.mixed_groups()):
        needed["mixed_groups"] = (
            f"{plural(results.group_noun).capitalize()} with more than one label ({mixed:,}) count once for each, "
            "with only that label's images pooled. A clinic could not pool that way without knowing the answer."
        )
    kinds = {finding.kind for finding in found}
    return [Finding(kind=k, level="warning", message=text) for k, text in needed.items() if k not in kinds] + found


def about_the_model(results: Results) -> Iterator[tuple[str, str]]:
    """The kind and text of each warning that another model on the same cases might not get."""
    cases, folds = results.cases, len(results.info.models)
    present, balanced = (cases.truths == 1).any(axis=0), results.scores.overall["balanced_accuracy"]
    chance = float(cases.calls.mean(axis=0)[present].mean())  # of the same answers, dealt out at random
    if (cases.calls == cases.calls[0]).all() and balanced.value < 1:
        answer = listing(name for name, called in zip(results.names, cases.calls[0], strict=True) if called)
        text = f"The model calls every {results.part} {results.unit_noun} “{answer}”, so it is no better than guessing."
        yield "one_class", text
    elif present.sum() > 1 and balanced.low <= chance:
        verdict = "The model is no better than guessing, as far as these cases show"
        if balanced.value > (1 + chance) / 2:
            verdict = "These cases are too few to show that the model is better than guessing"
        finds = f"it finds {in_words(balanced.value)} of 100 ({plausibly(balanced)})"
        yield "guessing", f"{verdict}: averaged over the diseases, {finds}, and guessing would find {in_words(chance)}."
    if results.recipe and results.probes_in_place:
        where = f" in {results.probes_in_place} of {folds} folds" if folds > 1 else ""
        text = f"A linear probe on the frozen features was kept in place of {results.recipe.method}{where}, because "
        whose = "the probe's" if results.probes_in_place == folds else "partly the probe's"
        yield "kept_probe", f"{text}training did not beat it on validation data. The figures are {whose}."


def _untested(results: Results) -> str:
    absent = [name for name, images in zip(results.names, results.class_images, strict=True) if not images]
    is_said = results.info.kind != "training" and any(own.kind == "absent_classes" for own in results.info.findings)
    if not absent or (is_said and not results.too_many_to_list):
        return ""
    return (
        f"{len(absent):,} of the {len(results.codes):,} diseases could not be tested, for want of {results.part} cases "
        f"({listing(absent, 3)}). Whether the model finds them is unknown, and the means over diseases leave them out."
    )


def warning_lines(results: Results) -> list[str]:
    return [f"Warning: {warning.message}" for warning in warnings(results)]


def caveats(results: Results) -> list[str]:
    """What a reader of any format needs besides the warnings."""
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
    if results.folds > 1:
        notes.append(
            f"The figures pool {results.folds} folds, each with its own model; each image counts once. Intervals "
            "reflect the cases, not how much the model changes with its training set."
        )
    if results.info.kind == "table":
        notes.append(
            "The probabilities come from another tool, so there are no training curves and no pictures, and medlt "
            "cannot check that the model never saw these cases."
        )
    if results.unit == "group":
        rule = RULES[results.recipe.decision_rule if results.recipe else "accuracy"]
        notes.append(f"Each {results.group_noun}'s probabilities are averaged over its images; the answer is {rule}.")
    return notes
