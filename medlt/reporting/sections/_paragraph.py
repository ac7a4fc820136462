"""The methods paragraph for a paper, and its citations."""

from collections.abc import Iterator

import numpy as np

from medlt.metrics.conformal import groups_needed
from medlt.reporting.analysis import Analysis
from medlt.reporting.cautions import MINED_LABELS, pooling_in_words
from medlt.reporting.privacy import SOME_IDS_MISSING
from medlt.reporting.results import Results
from medlt.reporting.sections._training import training_sentences
from medlt.reporting.sections.deferral import Deferral
from medlt.reporting.wording import PARTS, counted, level, plural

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
    "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction models. Medical Decision "
    "Making, 2006",
)
_CONFORMAL = (
    "Sadinle M, Lei J, Wasserman L. Least ambiguous set-valued classifiers with bounded error levels. Journal of the "
    "American Statistical Association, 2019"
)
_CROSS_FITTED = "They were cross-fitted in {} folds: each fold was tested, with the other folds as its validation data."
_MONAI = "Cardoso MJ, et al. MONAI: an open-source framework for deep learning in healthcare. arXiv:2211.02701, 2022"
_IFL = "Tang K, et al. Invariant feature learning for generalized long-tailed classification. ECCV, 2022"


def citations(results: Results) -> list[str]:
    recipe, info = results.recipe, results.info
    cited = [
        info.card.citation,
        f"The {recipe.method} method: {info.method_paper}" if recipe and info.method_paper else "",
        _IFL if recipe and (recipe.ifl or results.protocol) else "",
        _MONAI if info.models else "",
        *_STATISTICS,
        _CONFORMAL if _has_conformal_sets(results) else "",
    ]
    return [text.rstrip(".") + "." for text in cited if text]


def methods_paragraph(analysis: Analysis) -> str:
    results = analysis.results
    sentences = (["The data was synthetic."] if results.info.card.synthetic else []) + _data_sentences(results)
    sentences += _label_sentences(analysis)
    if results.recipe:
        sentences += training_sentences(results, results.recipe)
    if results.info.models:
        sentences.append(
            f"Probabilities were calibrated on validation data with {results.view.calibration}, and the prediction was "
            f"{results.rule_in_words}."
        )
    else:
        sentences += [notice.message for notice in results.info.notices if notice.kind == "decision_rule"]
    if results.has_both_parts:
        sets = " and class-conditional conformal sets" if _has_conformal_sets(results) else ""
        sentences.append(
            f"Thresholds for {level(analysis.sensitivity)} sensitivity{sets} were "
            f"fitted on {'the validation data of each fold' if results.folds > 1 else 'validation data'}, for "
            f"conditions with at least {counted(groups_needed(analysis.sensitivity), results.group_noun)} there."
        )
    sentences.append(
        f"Performance was measured per {results.unit_noun} on {results.size}"
        + ("." if results.tested else "; no test split was scored.")
    )
    if results.unit != "image":
        sentences.append(pooling_in_words(results))
    if results.cases.reader is not None:
        sentences.append(
            "The model was compared with a human reader on the cases that both answered, by paired differences."
        )
    sentences.append(
        f"The 95% intervals take {plural(results.group_noun)} as the independent units: Clopper-Pearson on the "
        "effective sample size for proportions (Korn and Graubard), and the same construction with a linearised "
        "variance for AUROC and the overall figures."
    )
    return " ".join(sentences)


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
            f"After a review, {counted(corrected.relabelled, 'image')} for training or validation got a new label, "
            f"{corrected.excluded:,} were excluded and {corrected.added:,} added; "
            f"{counted(corrected.test_relabelled, 'test label')} changed."
        )


def _data_sentences(results: Results) -> list[str]:
    info = results.info
    source = results.title + (f" ({info.card.modality})" if info.card.modality else "")
    software = f"medlt {info.versions.get('medlt', '')}".strip()
    if info.kind == "table":
        return [f"Class probabilities from another model, for {source}, were scored with {software}."]
    if info.kind == "evaluation":
        return [f"A model trained earlier was applied with {software} to {source}, with nothing refitted."]
    if info.kind == "calibration":
        return [
            f"A model trained earlier was recalibrated with {software} on {source}: its weights were kept, and its "
            "temperature, offsets and thresholds refitted.",
            *([_CROSS_FITTED.format(results.folds)] if results.is_cross_fitted else []),
        ]
    images = results.split.drop_duplicates("id")
    size = counted(len(images), "image")
    if info.has_groups and not _missing_ids(results):
        size += f" of {counted(images['group'].nunique(), results.group_noun)}"
    size += f" from {source}, labelled for {counted(len(results.codes), results.noun)},"
    protocol = f" by the {results.protocol.upper()} long-tail protocol" if results.protocol else ""
    return [
        f"With {software}, {size} were divided{protocol} into {parts_in_words(results)}.",
        overlap_in_words(results),
    ]


def parts_in_words(results: Results) -> str:
    if results.folds > 1:
        kept = ", after a test split was set aside" if results.recipe and results.recipe.split.keep_test else ""
        return f"{results.folds} cross-validation folds, each with its own validation part{kept}"
    counts = results.split["split"].value_counts()
    return "{:,} training, {:,} validation and {:,} test images".format(*(counts.get(part, 0) for part in PARTS))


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
