"""The runs of a study: which descends from which, and which were scored on the same cohort."""

from collections.abc import Sequence
from dataclasses import dataclass

from medlt.errors import MedltError
from medlt.reporting.analysis import Analysis, Condition
from medlt.reporting.results import Results
from medlt.run.digests import digest_of

DEVELOPMENT = "Development"


@dataclass(frozen=True, eq=False)
class StudyRun:
    analysis: Analysis
    cohort: str
    label: str  # heads its figures
    parent: Results | None  # whose model it applies

    @property
    def results(self) -> Results:
        return self.analysis.results

    def condition(self, other: Condition) -> Condition:
        """Its own figures for another run's condition."""
        return next(own for own in self.analysis.conditions if own.key == other.key)


def study_runs(analyses: Sequence[Analysis]) -> list[StudyRun]:
    """Cohort by cohort, from the development run on. Within a cohort, recalibrated runs come last."""
    runs = [own.results for own in analyses]
    if (trained := sum(own.info.kind == "training" for own in runs)) != 1:
        raise MedltError(
            f"A study takes one run of 'medlt train', with runs of 'evaluate' and 'calibrate' that applied its model. "
            f"Found {trained} that trained a model.{' To set models side by side, use medlt compare.' * (trained > 1)}"
        )
    if len({own.info.created for own in runs}) < len(runs):
        raise MedltError("A run, or a copy of it, is named twice. Name each once.")
    parents, found = {own.info.created: _parent(own, runs) for own in runs}, list[StudyRun]()
    cohorts = _cohorts(sorted(analyses, key=lambda own: own.results.info.kind != "training"))
    for number, members in enumerate(cohorts):
        cohort = DEVELOPMENT if not number else f"External {number}" if cohorts[2:] else "External"
        for analysis in sorted(members, key=lambda own: own.results.is_recalibrated):
            label = _label(analysis, cohort)
            alike = sum(own.label.partition(" (")[0] == label for own in found)
            label += f" ({alike + 1})" if alike else ""
            found.append(StudyRun(analysis, cohort, label, parents[analysis.results.info.created]))
    return found


def _cohorts(analyses: Sequence[Analysis]) -> list[list[Analysis]]:
    """Two runs are of one cohort if most images of the smaller are also the other's."""
    cohorts: list[tuple[set[str], list[Analysis]]] = []
    for analysis in analyses:
        own = set(analysis.results.run.read_image_digests()["digest"])
        for images, members in cohorts:
            if 2 * len(images & own) > min(len(images), len(own)):
                images |= own
                members.append(analysis)
                break
        else:
            cohorts.append((own, [analysis]))
    return [members for _, members in cohorts]


def _label(analysis: Analysis, cohort: str) -> str:
    results = analysis.results
    if results.is_recalibrated:
        return f"{cohort}, recalibrated"
    if results.info.kind != "training":
        return "Development, unseen cases" if cohort == DEVELOPMENT else cohort
    if not results.tested:
        return "Tuning set"
    return "Held-out test" if analysis.origin.held_out else "Cross-validation" if results.folds > 1 else "Internal test"


def _parent(child: Results, runs: Sequence[Results]) -> Results | None:
    if child.info.kind == "training":
        return None
    latest_first = sorted(runs, key=lambda own: own.info.created, reverse=True)
    if child.info.models and (parent := next((own for own in latest_first if _descends(child, own)), None)):
        return parent
    raise MedltError(
        f"{child.run.path} is not known to apply the model of any other run named here. Name the run that it was made "
        "from too, or report it by itself."
    )


def _descends(child: Results, parent: Results) -> bool:
    """A run before format 4 does not identify its source, and is known by having the same weights."""
    source, info = child.info.source, parent.info
    if source and source.created:
        return source.created == info.created
    if info.kind != ("calibration" if source and source.calibrated else "training") or parent is child:
        return False
    is_calibrated_alike = child.info.kind == "calibration" or child.info.models[0].offsets == info.models[0].offsets
    return is_calibrated_alike and digest_of(child.run.weights_file) == digest_of(parent.run.weights_file)
