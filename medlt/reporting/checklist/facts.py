"""What a run can say to a checklist. A fact is empty where it does not apply, and None or absent where unknown."""

from collections.abc import Callable

from medlt.errors import listing
from medlt.recipe.schema import Recipe
from medlt.reporting.analysis import Analysis
from medlt.reporting.cautions import MINED_LABELS, warnings
from medlt.reporting.manuscript import Numbered
from medlt.reporting.results import FEW_GROUPS, Results
from medlt.reporting.sections._model import ensemble_sentences, input_sentences, starting_weights, training_sentences
from medlt.reporting.sections._paragraph import overlap_in_words, parts_in_words
from medlt.reporting.sections.participants import Participants
from medlt.reporting.wording import LABELS, counted, figure, inline, level, plural

Facts = dict[str, str | None]
See = Callable[..., str]
_OF_A_QUESTION = ("auroc", "sensitivity", "specificity")


def facts_of(analysis: Analysis, see: See) -> Facts:
    """By the names that the checklists' files use. A run with no recipe has none of the model's."""
    results = analysis.results
    model = _model(results, results.recipe) if results.recipe else {}
    if results.info.kind == "table":
        model["calculation"] = "The probabilities were read from another tool's table."
    return _data(analysis, see) | _figures(analysis, see) | _validation(analysis, see) | model


def reference_to(numbered: list[Numbered], *sources: str) -> str:
    """A reference to the tables of these sections, and to the figures of these names."""
    parts = []
    for kind in ("Table", "Figure"):
        if numbers := [own.number for own in numbered if own.kind == kind and own.source.partition("-")[0] in sources]:
            is_range = len(numbers) == numbers[-1] - numbers[0] + 1 > 2
            which = f"{numbers[0]} to {numbers[-1]}" if is_range else ", ".join(map(str, numbers))
            parts.append(f"{plural(kind) if numbers[1:] else kind} {which}")
    return f"See {' and '.join(parts)}." if parts else ""


def _data(analysis: Analysis, see: See) -> Facts:
    results, recipe = analysis.results, analysis.results.recipe
    info, card = results.info, results.info.card
    done = {"training": "develops and evaluates", "calibration": "recalibrates"}.get(info.kind, "evaluates")
    model = "a deep learning model" if info.models else "a model"
    data = info.data_source
    cited = f" ({data.citation.rstrip('.')})" if data.citation else ""
    asked = "; ".join(own.name for own in analysis.questions)
    flow = Participants(analysis).flow
    lost = sum(stage.left_out for stage in flow.stages)
    missing = (
        f"No image or metadata was imputed, and missing metadata is shown as (unknown). {results.view.missing_labels}"
    )
    if recipe and recipe.data.uncertain != "unknown":
        missing += f" Findings marked as uncertain were taken as {recipe.data.uncertain}."
    if recipe and recipe.data.unmentioned:
        missing += f" Empty cells were taken as {recipe.data.unmentioned}."
    return {
        "study": f"The study {done} {model} that classifies {card.modality or 'medical'} images.",
        "source": f"The data was {data.title}{cited}.{' It is synthetic.' if card.synthetic else ''}",
        "licence": f"The data's licence is {data.licence.rstrip('.')}." if data.licence else "",
        "outcome": f"The {len(results.names):,} labels were {listing(results.names, 20)}."
        + (f" The clinical questions were: {asked}." if asked else ""),
        "labelling": (MINED_LABELS if card.mined_labels else "")
        + (" A table of corrections was applied: see Methods." if info.provenance.corrected else ""),
        "exclusions": f"Of the {flow.stages[0].images:,} entries that medlt read, {lost or 'none'} went unused.",
        "missing": missing,
        "flow": see("flow"),
        "characteristics": see("participants"),
        "software": f"The software was {', '.join(map(' '.join, info.versions.items()))}.",
    }


def _model(results: Results, recipe: Recipe) -> Facts:
    info, noun = results.info, results.row_noun
    counts = results.training_counts.astype(int)
    imbalance = (
        f"The classes had {counts.min():,} to {counts.max():,} training {noun}s. The method was {results.method}"
    )
    cap = recipe.max_images_per_class if recipe.epochs else None
    imbalance += f", and an epoch drew at most {counted(cap, noun)} of a class." if cap else "."
    imbalance += " The linear probe weights all classes alike." if not recipe.epochs or results.probes_in_place else ""
    if info.source and info.source.folds > 1 and not info.source.refitted:
        ensemble = f"The probabilities of {info.source.folds} models, one from each fold, were averaged."
    else:
        kind = "ensemble" if recipe.members else "model"
        ensemble = f"Each case was scored by one {kind}" + (", that of its fold." if info.models[1:] else ".")
    starts = dict.fromkeys(map(starting_weights, recipe.member_recipes()))
    return {
        "predictors": f"The {'images of a case were' if noun == 'case' else 'image was'} the model's only input.",
        "pixels": " ".join(input_sentences(results, recipe)),
        "preparation": "Every file was read and checked alike, also for copies of another image."
        + (" What was found is under Checks and provenance." if info.notices else ""),
        "training": " ".join(training_sentences(results, recipe)),
        "in_methods": "Methods gives the loss, optimiser, schedule and augmentation, where a network was trained.",
        "start": f"Training began from {' and from '.join(starts)}.",
        "selection": "Within the run, every choice was made without the test cases. Methods says which model was kept.",
        "ensemble": " ".join([*ensemble_sentences(results, recipe), ensemble]),
        "imbalance": f"{imbalance} Probabilities were then calibrated on validation data.",
        "calculation": f"The stored model was applied by medlt {info.versions.get('medlt', '')}, with its calibration.",
        "settings": "The run's recipe.yaml holds every setting.",
        "stored_model": "The model can be shared with medlt export." if info.kind == "training" else "",
    }


def _figures(analysis: Analysis, see: See) -> Facts:
    results, card, groups = analysis.results, analysis.results.info.card, plural(analysis.results.group_noun)
    few = listing(own.name for own in analysis.diseases if own.too_few)
    output = "The model gives a probability for each label."
    output += " Methods gives the rule that turns them into an answer." if results.info.models else ""
    if any(own.operating_point.thresholds for own in analysis.conditions):
        output += f" Thresholds for {level(analysis.sensitivity)} sensitivity were set on validation cases. "
        output += see("thresholds")
    each, overall = (", ".join(map(LABELS.__getitem__, own)) for own in (results.view.class_figures, results.headline))
    answers = (
        f"{own.name}: " + ", ".join(f"{LABELS[n]} {inline(figure(n, own.figures[n]))}" for n in _OF_A_QUESTION) + "."
        for own in analysis.questions
    )
    columns = ", ".join(dict.fromkeys(card.plain_name(own.column) for own in analysis.subgroups))
    pictured = results.mistakes if analysis.images else []
    return {
        "few_cases": f"Fewer than {FEW_GROUPS} {groups} were scored for {few}: too few to judge." if few else "",
        "output": output,
        "updating": f"The model was recalibrated on these cases, as Methods describes. {see('figures')}"
        if results.info.kind == "calibration"
        else "The model was not updated after its evaluation.",
        "measures": f"For each label: {each}. Overall: {overall}. {see('roc', 'calibration', 'decision_curves')}",
        "uncertainty": f"The 95% intervals take {groups} as independent, and are not adjusted for multiplicity.",
        "performance": _performance(results, see),
        "detection": " ".join([*answers, see("figures", "thresholds", "roc", "calibration")]),
        "subgroups": f"Performance is given by {columns}. {see('subgroups')}" if columns else None,
        "failures": see("confusion_matrix") + (" report.html shows the most confident errors." if pictured else ""),
        "explanation": "report.html sets saliency maps beside the most confident errors."
        if any(mistake.saliency for mistake in pictured)
        else "",
        "limitations": " ".join(warning.message for warning in warnings(results)),
    }


def _performance(results: Results, see: See) -> str:
    found = "; ".join(
        f"{LABELS[name]} {inline(figure(name, results.scores.overall[name]))}" for name in results.headline
    )
    return f"On {results.size}: {found}. {see('figures')}"


def _validation(analysis: Analysis, see: See) -> Facts:
    results, info = analysis.results, analysis.results.info
    origin, beside = analysis.origin, see("external", "internal_external")
    facts: Facts = {
        "held_out": f"The test cases were those {origin.held_out}." if origin.held_out else "",
        "sizes": f"Performance was measured on {results.size}.",
        "external": None if origin.kind in ("given", "table") else f"{origin.sentence} {beside}",
    }
    if info.kind == "training":
        facts["partition"] = f"The data was divided into {parts_in_words(results)}."
        facts["sizes"] = f"{facts['partition']} {facts['sizes']}"
        facts["disjoint"] = overlap_in_words(results)
        facts["parts_compared"] = see("participants") if results.folds == 1 else None
        facts["internal"] = None if origin.held_out else _performance(results, see)
    if analysis.internal:
        facts["internal"] = f"The internal figures are of {analysis.internal.results.size}. {see('external')}"
    return facts
