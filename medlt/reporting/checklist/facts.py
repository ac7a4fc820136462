"""What a run can say to a checklist. A fact is empty where it does not apply, and None where it is not known."""

from functools import cached_property

from medlt.errors import listing
from medlt.reporting.cautions import warnings
from medlt.reporting.document import Document
from medlt.reporting.manuscript import of_report
from medlt.reporting.results import FEW_GROUPS
from medlt.reporting.sections._clinic_cards import NOT_NEW, origin
from medlt.reporting.sections._counts import PARTS
from medlt.reporting.sections._training import training_sentences
from medlt.reporting.sections.participants import Participants
from medlt.reporting.wording import LABELS, counted, figure, inline, level, plural


class Facts:
    def __init__(self, document: Document) -> None:
        self._document, self._analysis, self._results = document, document.analysis, document.results
        self._info, self._card, self._recipe = self._results.info, self._results.info.card, self._results.recipe
        self._groups = plural(self._results.group_noun)
        self.developed_here = self._info.kind == "training"

    @cached_property
    def _cited(self) -> dict[str, list[str]]:
        return of_report(self._document).cited

    def _see(self, *names: str) -> str:
        """The tables of these sections, and the figures of these names."""
        labels, parts = {label for name in names for label in self._cited.get(name, ())}, []
        for kind in ("Table", "Figure"):
            if numbers := sorted(int(label.split()[1]) for label in labels if label.startswith(kind)):
                is_range = len(numbers) == numbers[-1] - numbers[0] + 1 > 2
                which = f"{numbers[0]} to {numbers[-1]}" if is_range else ", ".join(map(str, numbers))
                parts.append(f"{plural(kind) if numbers[1:] else kind} {which}")
        return f"See {' and '.join(parts)}." if parts else ""

    @property
    def study(self) -> str:
        model = "a deep learning model" if self._recipe else "a model"
        done = {"training": "develops and evaluates", "calibration": "recalibrates"}.get(self._info.kind, "evaluates")
        return f"The run {done} {model} that classifies {self._card.modality or 'medical'} images."

    @property
    def source(self) -> str:
        cited = f" ({self._card.citation.rstrip('.')})" if self._card.citation else ""
        return f"The data was {self._results.title}{cited}.{' It is synthetic.' if self._card.synthetic else ''}"

    @property
    def licence(self) -> str:
        return f"The data's licence is {self._card.licence.rstrip('.')}." if self._card.licence else ""

    @property
    def outcome(self) -> str:
        asked = "; ".join(own.name for own in self._analysis.questions)
        labels = f"The {len(self._results.names):,} labels were {listing(self._results.names, 20)}."
        return f"{labels} The clinical questions were: {asked}." if asked else labels

    @property
    def labelling(self) -> str:
        mined = "Software took the labels from reports." if self._card.mined_labels else ""
        corrected = "A table of corrections was applied: see Methods." if self._info.provenance.corrected else ""
        return f"{mined} {corrected}".strip()

    @property
    def predictors(self) -> str | None:
        return "The image was the model's only input." if self._recipe else None

    @property
    def pixels(self) -> str | None:
        if not self._recipe:
            return None
        image = self._recipe.image
        cropped = "cropped to the fundus and " if image.crop == "fundus" else ""
        return (
            f"Images were {cropped}resized to {'×'.join(map(str, image.spatial_shape))}, and their values standardised."
        )

    @property
    def preparation(self) -> str | None:
        if not self._recipe:
            return None
        found = " What was found is under Checks and provenance." if self._info.notices else ""
        return f"Every file was read and checked alike, also for copies of another image.{found}"

    @property
    def exclusions(self) -> str:
        (flow,) = Participants(self._analysis).figures()
        lost = sum(stage.left_out for stage in flow.stages)
        return f"Of the {flow.stages[0].images:,} entries that medlt read, {lost or 'none'} went unused."

    @property
    def missing(self) -> str:
        said = "No image or metadata was imputed, and missing metadata is shown as (unknown)."
        if self._results.exclusive:
            return f"{said} Only images with a label were used."
        said += " A case for which a finding is unknown is left out of that finding's figures."
        if self._recipe and self._recipe.data.uncertain != "unknown":
            said += f" Findings marked as uncertain were taken as {self._recipe.data.uncertain}."
        if self._recipe and self._recipe.data.unmentioned:
            said += f" Empty cells were taken as {self._recipe.data.unmentioned}."
        return said

    @property
    def sizes(self) -> str:
        results = self._results
        measured = f"Performance was measured on {results.size}."
        if not self.developed_here or results.folds > 1:
            return measured
        counts = results.split["split"].value_counts()
        return (
            f"{counts.get('train', 0):,} images were for training and {counts.get('val', 0):,} for tuning. {measured}"
        )

    @property
    def few_cases(self) -> str:
        few = [own.name for own in self._analysis.diseases if own.too_few]
        return (
            f"Fewer than {FEW_GROUPS} {self._groups} were scored for {listing(few)}: too few to judge." if few else ""
        )

    @property
    def partition(self) -> str | None:
        results = self._results
        if not self.developed_here:
            return None
        if results.folds > 1:
            return f"The data was divided into {results.folds} cross-validation folds, each with its own tuning part."
        counts = results.split["split"].value_counts()
        parts = ", ".join(f"{title.lower()} {counts.get(part, 0):,}" for part, title in PARTS.items())
        return f"The images in each part were: {parts}."

    @property
    def disjoint(self) -> str | None:
        results = self._results
        if not self.developed_here:
            return None
        if not self._info.has_groups:
            return "There were no patient ids, so the parts are disjoint by image alone."
        shared = int((results.split.groupby(["fold", "group"])["split"].nunique() > 1).sum())
        if shared:
            return f"{counted(shared, results.group_noun)} had images in more than one part."
        return f"No {results.group_noun} with a known id had images in more than one part."

    @property
    def training(self) -> str | None:
        return " ".join(training_sentences(self._results, self._recipe)) if self._recipe else None

    @property
    def in_methods(self) -> str:
        return "Methods gives the loss, optimiser, schedule and augmentation, where a network was trained."

    @property
    def start(self) -> str | None:
        if not (recipe := self._recipe):
            return None
        if recipe.init or recipe.weights:
            return f"The backbone's weights came from {'an earlier run' if recipe.init else 'a file'}."
        return f"The backbone began with {'its published pretrained' if recipe.pretrained else 'random'} weights."

    @property
    def selection(self) -> str:
        return "Within the run, every choice was made without the test cases. Methods says which model was kept."

    @property
    def ensemble(self) -> str | None:
        if not self._recipe:
            return None
        if self._info.models[1:] and not self._results.cases.folds.any():
            return f"The probabilities of {len(self._info.models)} models, one from each fold, were averaged."
        return "Each case was scored by one model" + (", that of its fold." if self._results.folds > 1 else ".")

    @property
    def imbalance(self) -> str | None:
        if not (recipe := self._recipe):
            return None
        counts = self._results.training_counts // len(self._info.models)
        cap = recipe.max_images_per_class if recipe.epochs else None
        capped = f", and an epoch drew at most {counted(cap, 'image')} of a class" if cap else ""
        method = f"The method was {self._results.method}{capped}."
        if not recipe.epochs or self._results.probes_in_place:
            method += " The linear probe weights all classes alike."
        sizes = f"The classes had {counts.min():,} to {counts.max():,} training images. " if self.developed_here else ""
        return f"{sizes}{method} Probabilities were then calibrated on validation data."

    @property
    def output(self) -> str:
        target, parts = level(self._analysis.sensitivity), "The model gives a probability for each label."
        if self._results.recipe:
            parts += " Methods gives the rule that turns them into an answer."
        if any(own.operating_point.thresholds for own in self._analysis.conditions):
            parts += f" Thresholds for {target} sensitivity were set on validation cases. {self._see('thresholds')}"
        return parts

    @property
    def calculation(self) -> str:
        if not self._recipe:
            return "The probabilities were read from another tool's table."
        return f"The stored model was applied by medlt {self._info.versions.get('medlt', '')}, with its calibration."

    @property
    def updating(self) -> str:
        if self._info.kind == "calibration":
            return f"The model was recalibrated on these cases, as Methods describes. {self._see('figures')}"
        return "This run did not update the model after evaluating it."

    @property
    def measures(self) -> str:
        overall = ", ".join(LABELS[name] for name in self._results.headline)
        each = ", ".join(LABELS[name] for name in self._results.class_figures)
        return f"For each label: {each}. Overall: {overall}. ROC, precision-recall, calibration and decision curves."

    @property
    def uncertainty(self) -> str:
        return f"The 95% intervals take {self._groups} as the independent units, and are not adjusted for multiplicity."

    @property
    def performance(self) -> str:
        overall = self._results.scores.overall
        found = "; ".join(f"{LABELS[name]} {inline(figure(name, overall[name]))}" for name in self._results.headline)
        return f"On {self._results.size}: {found}. {self._see('figures')}"

    @property
    def detection(self) -> str:
        answers = (
            f"{own.name}: AUROC {inline(figure('auroc', own.auroc))}, sensitivity "
            f"{inline(figure('sensitivity', own.as_is.detection.sensitivity))}, specificity "
            f"{inline(figure('specificity', own.as_is.detection.specificity))}."
            for own in self._analysis.questions
        )
        return " ".join([*answers, self._see("figures", "thresholds", "roc", "calibration")])

    @property
    def subgroups(self) -> str | None:
        columns = ", ".join(dict.fromkeys(self._card.plain_name(own.column) for own in self._analysis.subgroups))
        return f"Performance is given by {columns}. {self._see('subgroups')}" if columns else None

    @property
    def internal(self) -> str | None:
        if internal := self._analysis.internal:
            return f"The internal figures are of {internal.results.size}. {self._see('external')}"
        return self.performance if self.developed_here and not self.held_out else None

    @property
    def external(self) -> str | None:
        beside = self._see("external", "internal_external")
        if origin(self._analysis) == "seen":
            return NOT_NEW
        if self._info.kind == "evaluation":
            return f"The model was applied to another dataset than the one it learned from. {beside}".strip()
        if self.held_out:
            return f"{self.held_out} {beside}".strip()
        if not self.developed_here or self._info.provenance.given_test:
            return None
        return "No cases from elsewhere were tested: all parts were drawn from one dataset."

    @property
    def held_out(self) -> str:
        return f"The test cases were those {self._analysis.held_out}." if self._analysis.held_out else ""

    @property
    def flow(self) -> str:
        return self._see("flow")

    @property
    def characteristics(self) -> str:
        return "See Table 1."

    @property
    def parts_compared(self) -> str | None:
        return self.characteristics if self.developed_here and self._results.folds == 1 else None

    @property
    def failures(self) -> str:
        pictures = "report.html shows the most confident errors." if self._results.mistakes else ""
        return f"{self._see('confusion', 'confusion_matrix') if self._results.exclusive else ''} {pictures}".strip()

    @property
    def explanation(self) -> str:
        shown = any(mistake.saliency for mistake in self._results.mistakes)
        return "report.html sets saliency maps beside the most confident errors." if shown else ""

    @property
    def limitations(self) -> str:
        return " ".join(warning.message for warning in warnings(self._results))

    @property
    def software(self) -> str | None:
        return f"The software was {', '.join(map(' '.join, self._info.versions.items()))}."

    @property
    def settings(self) -> str:
        return "The run's recipe.yaml holds every setting." if self._recipe else ""

    @property
    def stored_model(self) -> str:
        return "The model can be shared with medlt export." if self.developed_here else ""
