"""The methods paragraph for a paper, and its citations."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from medlt.metrics.conformal import groups_needed
from medlt.reporting.analysis import Analysis
from medlt.reporting.cautions import MINED_LABELS, pooling_in_words
from medlt.reporting.privacy import SOME_IDS_MISSING
from medlt.reporting.results import Results
from medlt.reporting.sections._model import backbone_citations, training_sentences
from medlt.reporting.sections.deferral import Deferral
from medlt.reporting.sections.participants import Participants
from medlt.reporting.wording import PARTS, counted, level

FOR_THE_AUTHORS = (
    "the intended use, setting and patients",
    "how cases were collected, included and excluded",
    "the reference standard, and who applied it",
    "ethical approval and consent",
)
OPEN_POINTS = [f"[Authors: state {point}.]" for point in FOR_THE_AUTHORS]
_STATISTICS = (
    "Korn EL, Graubard BI. Confidence intervals for proportions with small expected number of positive counts "
    "estimated from survey data. Survey Methodology, 1998",
    "Obuchowski NA. Nonparametric analysis of clustered ROC curve data. Biometrics, 1997",
    "Zou GY, Donner A. Construction of confidence limits about effect measures: a general approach. Statistics in "
    "Medicine, 2008",
    "Van Calster B, et al. Calibration: the Achilles heel of predictive analytics. BMC Medicine, 2019",
    "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction models. Medical Decision "
    "Making, 2006",
)
_CONFORMAL = (
    "Sadinle M, Lei J, Wasserman L. Least ambiguous set-valued classifiers with bounded error levels. Journal of the "
    "American Statistical Association, 2019"
)
_REFITTED = (
    "For deployment, the model was then trained again on all development data, with the same settings, calibration and "
    "thresholds. Internal performance is that of the first model."
)
_MONAI = "Cardoso MJ, et al. MONAI: an open-source framework for deep learning in healthcare. arXiv:2211.02701, 2022"
_IFL = "Tang K, et al. Invariant feature learning for generalized long-tailed classification. ECCV, 2022"


def citations(*runs: Results) -> list[str]:
    """Of one run's report, or of a study's."""
    cited = [text for own in runs for text in (own.info.card.citation, own.info.data_source.citation)]
    recipe, info = runs[0].recipe, runs[0].info
    cited += [
        *(backbone_citations(recipe) if recipe else ()),
        f"The {recipe.method} method: {info.method_paper}" if recipe and info.method_paper else "",
        _IFL if recipe and (recipe.ifl or runs[0].protocol) else "",
        _MONAI if info.models else "",
        *_STATISTICS,
        _CONFORMAL if _has_conformal_sets(runs[0]) and not runs[1:] else "",
    ]
    return [text.rstrip(".") + "." for text in dict.fromkeys(cited) if text]


def methods_paragraph(analysis: Analysis) -> str:
    results = analysis.results
    sentences = [*data_sentences(analysis), *model_sentences(results), *threshold_sentences(analysis)]
    if _has_conformal_sets(results):
        sentences.append("Class-conditional conformal sets were fitted on the same cases (Sadinle et al.).")
    return " ".join([*sentences, *analysis_sentences([results])])


def data_sentences(analysis: Analysis, parent: Results | None = None) -> list[str]:
    """`parent` is the run whose model was applied, where it is at hand."""
    results, info = analysis.results, analysis.results.info
    told = _division(results) if info.kind == "training" else _application(results, parent)
    return [
        *["The data was synthetic."] * info.card.synthetic,
        *told,
        *_exclusions(analysis),
        *_label_sentences(analysis),
    ]


def model_sentences(results: Results) -> list[str]:
    if not results.info.models:
        return [notice.message for notice in results.info.notices if notice.kind == "decision_rule"]
    return [
        *(training_sentences(results, results.recipe) if results.recipe else []),
        f"Probabilities were calibrated on validation data with {results.view.calibration}, and the prediction was "
        f"{results.rule_in_words}.",
        *(notice.message for notice in results.info.notices if notice.kind == "diverged"),
        *([_REFITTED] if results.info.refitted else []),
    ]


def threshold_sentences(analysis: Analysis) -> Iterator[str]:
    results = analysis.results
    if len(results.validation):
        yield (
            f"Thresholds for {level(analysis.sensitivity)} sensitivity were chosen on "
            f"{'the validation data of each fold' if results.folds > 1 else 'validation data'}, for conditions with at "
            f"least {counted(groups_needed(analysis.sensitivity), f'positive {results.group_noun}')} there."
        )


def analysis_sentences(runs: list[Results]) -> list[str]:
    first = runs[0]
    units, groups = (
        " or ".join(dict.fromkeys(getattr(own, name) for own in runs)) for name in ("unit_noun", "group_noun")
    )
    where = "in each cohort" if runs[1:] else f"on {first.size}"
    untested = f"; no {'internal ' * bool(runs[1:])}test split was scored" * (not first.tested)
    sentences = [f"Performance was measured per {units} {where}{untested}."]
    sentences += dict.fromkeys(pooling_in_words(own) for own in runs if own.unit != "image")
    sentences.append(
        "Calibration was assessed by logistic regression of each label on its predicted log odds, with the slope held "
        "at 1 for the intercept (Van Calster et al.), and clinical utility by decision curves (Vickers and Elkin)."
    )
    if any(own.cases.reader is not None for own in runs):
        sentences.append(
            "The model was compared with a human reader on the cases that both answered, by paired differences."
        )
    copies = ", with copies of an image counted once" * (not all(own.info.has_groups for own in runs))
    sentences.append(
        f"The 95% confidence intervals take each {groups} as an independent unit{copies}: Clopper-Pearson on the "
        "effective sample size for proportions (Korn and Graubard), the same construction with a linearised variance "
        "for AUROC (Obuchowski) and the overall figures, and cluster-robust Wald intervals for the calibration "
        "intercept and slope. They are not adjusted for multiplicity."
    )
    return sentences


def _has_conformal_sets(results: Results) -> bool:
    return results.has_both_parts and results.info.card.task == Deferral.task


def _label_sentences(analysis: Analysis) -> Iterator[str]:
    results, corrected = analysis.results, analysis.results.info.provenance.corrected
    if analysis.origin.held_out:
        yield f"The test cases were those {analysis.origin.held_out}, held out from training and validation."
    if results.info.card.mined_labels:
        yield MINED_LABELS
    if np.isnan(results.cases.truths).any():
        yield results.view.missing_labels
    if corrected:
        yield (
            f"After a review, {counted(corrected.relabelled, results.row_noun)} for training or validation got a new "
            f"label, {corrected.excluded:,} were excluded and {corrected.added:,} added; "
            f"{counted(corrected.test_relabelled, 'test label')} changed."
        )


def _software(results: Results) -> str:
    return f"medlt {results.info.versions.get('medlt', '')}".strip()


def _cases(results: Results, rows: pd.DataFrame) -> str:
    """Such as "80 images of 41 patients from Clinic A (dermoscopy)"."""
    info, images = results.info, rows.drop_duplicates("id")
    text = counted(len(images), results.row_noun)
    if info.has_groups and not _missing_ids(results):
        text += f" of {counted(images['group'].nunique(), results.group_noun)}"
    return f"{text} from {info.data_source.title}" + (f" ({info.card.modality})" if info.card.modality else "")


def _division(results: Results) -> list[str]:
    cases = f"{_cases(results, results.split)}, labelled for {counted(len(results.codes), results.noun)},"
    protocol = f" by the {results.protocol.upper()} long-tail protocol" if results.protocol else ""
    return [
        f"With {_software(results)}, {cases} were divided{protocol} into {parts_in_words(results)}.",
        *_how_divided(results),
        overlap_in_words(results),
    ]


def _how_divided(results: Results) -> Iterator[str]:
    provenance = results.info.provenance
    if provenance.split_from:
        yield "The split was kept from an earlier analysis."
    elif results.recipe and not results.protocol:
        if provenance.given_test and results.folds == 1:
            yield "The test set came with the data."
        seed = results.recipe.split.seed
        yield f"Parts that the data did not specify were drawn at random, stratified by label (seed {seed})."


def _exclusions(analysis: Analysis) -> Iterator[str]:
    stages = Participants(analysis).flow.stages
    if lost := [f"{own.reason or 'not used'} (n = {own.left_out:,})" for own in stages if own.left_out]:
        yield f"Exclusions from the initial {counted(stages[0].images, 'record')} were: {'; '.join(lost)}."


def _application(results: Results, parent: Results | None) -> Iterator[str]:
    info, source, split, software = results.info, results.info.source, results.split, _software(results)
    tested = split[split["split"] == ("test" if results.tested else "val")]
    if info.kind == "table":
        yield f"Class probabilities from another model, for {_cases(results, tested)}, were scored with {software}."
        return
    model = "The model" if parent else f"A model developed on {source.title}" if source else "A model trained earlier"
    if source and source.calibrated:
        model += f", as recalibrated on {parent.info.data_source.title if parent else 'other cases'},"
    if info.kind == "evaluation":
        yield f"{model} was applied with {software} to {_cases(results, tested)}, without any change."
    else:
        yield (
            f"{model} was recalibrated with {software} on {_cases(results, split[split['split'] == 'val'])}. Its "
            f"weights were kept; {results.view.calibration} were refitted by penalised maximum likelihood, and the "
            "decision rule and thresholds were set anew on these cases."
        )
        if results.is_cross_fitted:
            yield f"Performance was cross-fitted in {results.folds} folds, each scored by a fit on the other folds."
        elif not results.tested:
            yield "Its performance was measured on these same cases, and is therefore optimistic."
        else:
            yield f"It was then tested on {results.size}, which took no part in the fit."
    if source and source.refitted:
        yield "It was the model as refitted on all development data."
    elif source and source.folds > 1:
        yield f"It averaged the probabilities of {source.folds} cross-validation models."
    elif source and source.fold:
        yield f"It was the model of cross-validation fold {source.fold}."


def parts_in_words(results: Results) -> str:
    if results.folds > 1:
        kept = ", after a test split was set aside" if results.recipe and results.recipe.split.keep_test else ""
        return f"{results.folds} cross-validation folds, each with its own validation part{kept}"
    counts = results.split["split"].value_counts()
    return "{:,} training, {:,} validation and {:,} test {}s".format(
        *(counts.get(part, 0) for part in PARTS), results.row_noun
    )


def overlap_in_words(results: Results) -> str:
    """Whether a patient or lesion is on both sides of the split."""
    shared, unknown = (
        int((results.split.groupby(["fold", "group"])["split"].nunique() > 1).sum()),
        _missing_ids(results),
    )
    if not shared and not results.info.has_groups:
        return "Patient identifiers were not available, so one patient may be in more than one part."
    who = counted(shared, results.group_noun) if shared else f"No {'known ' if unknown else ''}{results.group_noun}"
    return " ".join([f"{who} had images in more than one part.", *unknown])


def _missing_ids(results: Results) -> list[str]:
    return [notice.message for notice in results.info.notices if notice.kind in SOME_IDS_MISSING]
