"""A study's manuscript: its methods, its cohorts, and each result by cohort."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from medlt.reporting.blocks import Block, Heading, Paragraph, Table, marked, note, plain, strong, text_of
from medlt.reporting.cautions import caveats, plain_notices, warnings
from medlt.reporting.charts import Figure
from medlt.reporting.manuscript import Manuscript
from medlt.reporting.sections import _paragraph as methods
from medlt.reporting.sections._forest import PANELS, forest_note, forest_table
from medlt.reporting.sections.calibration import Calibration
from medlt.reporting.sections.clinic import Clinic
from medlt.reporting.sections.confusion import Confusion
from medlt.reporting.sections.corrections import Corrections
from medlt.reporting.sections.participants import Participants
from medlt.reporting.sections.reader import Reader
from medlt.reporting.sections.recalibration import Recalibration
from medlt.reporting.sections.shortcuts import Shortcuts
from medlt.reporting.sections.subgroups import Subgroups
from medlt.reporting.study import figures, tables
from medlt.reporting.study.lineage import DEVELOPMENT, StudyRun
from medlt.reporting.wording import DISCLAIMER, LABELS, figure, inline

Part = Heading | Paragraph | Table | Figure


@dataclass(frozen=True)
class Study:
    runs: Sequence[StudyRun]  # the development run is the first

    @property
    def title(self) -> str:
        is_external = self.runs[-1].cohort != DEVELOPMENT
        done = "Development and external validation" if is_external else "Development and evaluation"
        return f"{done} of an image classifier: {self.runs[0].results.info.data_source.title}"

    @cached_property
    def cohorts(self) -> dict[str, StudyRun]:
        """Each with the run that describes it most fully."""
        by_size = sorted(self.runs[1:], key=lambda run: (-len(_ids(run)[0]), -len(run.analysis.parts)))
        fullest = {run.cohort: run for run in reversed([self.runs[0], *by_size])}
        return {run.cohort: fullest[run.cohort] for run in self.runs}

    @cached_property
    def recalibrations(self) -> dict[StudyRun, Recalibration]:
        """A run that kept no earlier scores is set against an evaluation of the original model on the same cases."""
        found = {}
        for run in (own for own in self.runs if own.results.is_recalibrated and own.results.tested):
            frozen = (own for own in self.runs[1:] if own.cohort == run.cohort and not own.results.is_recalibrated)
            before = next((own.results for own in frozen if _scored(own) & _scored(run)), None)
            found[run] = Recalibration(run.analysis, before)
        return found

    def labelled(self, texts: Callable[[StudyRun], Iterable[str]]) -> list[str]:
        """Each run's texts. One that several share is given once, after their names unless all share it."""
        said, found = {run: list(texts(run)) for run in self.runs}, []
        for text in dict.fromkeys(text for own in said.values() for text in own if text):
            having = [run for run in self.runs if text in said[run]]
            names = []
            for cohort in self.cohorts:
                own = [run.label for run in having if run.cohort == cohort]
                is_whole = len(own) == sum(run.cohort == cohort for run in self.runs)
                names += [f"{cohort} cohort"] if is_whole and (own[1:] or cohort == DEVELOPMENT) else own
            found.append(text if len(having) == len(self.runs) else f"{' and '.join(names)}: {text}")
        return found

    @cached_property
    def warnings(self) -> list[str]:
        def of(run: StudyRun) -> Iterator[str]:
            yield from (own.message for own in warnings(run.results))
            yield from (plain(own.text) for own in Shortcuts(run.analysis).brief() if isinstance(own, Paragraph))
            if run.analysis.origin.kind in ("seen", "overlap"):
                yield run.analysis.origin.sentence

        return self.labelled(of)

    def summary(self) -> Iterator[Paragraph]:
        for run in self.runs:
            results = run.results
            found = [
                f"{LABELS[name]} {inline(figure(name, results.scores.overall[name]))}" for name in results.headline
            ]
            cases = f"{results.size} from {results.info.data_source.title}"
            yield Paragraph(f"{strong(f'{run.label}.')} {cases}. {'; '.join(found)}.")

    def brief(self) -> Iterator[Block]:
        """For the terminal."""
        first = self.runs[0].analysis
        yield from (Heading(self.title), *self.summary())
        yield from (Paragraph(f"Warning: {text}", look="warning") for text in self.warnings)
        shown = first.questions if first.results.too_many_to_list else first.conditions
        yield from (tables.accuracy(self.runs, shown, PANELS), tables.legend())
        for run, section in self.recalibrations.items():
            if blocks := list(section.brief()):
                yield from (Heading(run.label), *blocks)
        yield note(DISCLAIMER)

    @cached_property
    def manuscript(self) -> Manuscript:
        paper = Manuscript(self.title, "Synthetic data." * any(run.results.info.card.synthetic for run in self.runs))
        for title, name, parts in self._sections():
            if parts := list(parts):
                paper.add(title, parts, name)
        return paper

    def _sections(self) -> Iterator[tuple[str, str, Iterable[Part]]]:
        """Each has a title, and the name by which the checklists refer to its tables."""
        runs, first = self.runs, self.runs[0].analysis

        def of_each(parts: Callable[[StudyRun], Iterable[Part]]) -> list[Part]:
            return [part for run in runs for part in _of(run.label, parts(run))]

        yield "", "", self.summary()
        yield "Cautions", "", map(Paragraph, self.warnings)
        yield "Methods", "", self._methods()
        described = {cohort: run.analysis for cohort, run in self.cohorts.items()}
        yield "Participants", "participants", [*tables.characteristics(described), *self._flows()]
        yield (
            "Performance",
            "figures",
            [*tables.overall(runs), *map(note, self.labelled(lambda run: caveats(run.results)))],
        )
        accuracy = tables.accuracy(runs, first.conditions, first.results.view.class_figures)
        yield "", "figures", [accuracy, tables.legend(), *tables.grade_cuts(runs), *figures.accuracy(runs)]
        yield "Operating points", "thresholds", tables.thresholds(runs)
        plots = of_each(lambda run: Calibration(run.analysis).figures())
        yield "Calibration", "calibration", [*tables.calibration(runs), *plots]
        changes = {run: text_of(section.blocks()) for run, section in self.recalibrations.items()}
        yield "Recalibration", "recalibration", of_each(lambda run: changes.get(run, ()))
        stated = of_each(lambda run: text_of(Clinic(run.analysis).brief()))
        yield "Clinical utility", "", [*figures.decision_curves(runs), *stated]
        if found := of_each(lambda run: map(forest_table, Subgroups(run.analysis).figures())):
            yield "Subgroups", "subgroups", [*found, forest_note("cases", "independent cases")]
        if first.results.info.card.task == Confusion.task:
            yield "Errors", "", of_each(lambda run: Confusion(run.analysis).figures())
        yield Reader.title, "", of_each(lambda run: text_of(Reader(run.analysis).blocks()))
        yield Corrections.title, "", of_each(lambda run: text_of(Corrections(run.analysis).blocks()))
        noted = self.labelled(lambda run: (own.message for own in plain_notices(run.results) if own.level == "note"))
        yield "Checks and provenance", "", map(note, noted)
        yield "References", "", [*(note(f"{n}. {text}") for n, text in enumerate(self.citations, 1)), note(DISCLAIMER)]

    @property
    def citations(self) -> list[str]:
        return methods.citations(*(run.results for run in self.runs))

    @cached_property
    def methods(self) -> dict[str, str]:
        """Paragraphs, by their subjects."""
        first, *others = self.runs
        model = [*methods.model_sentences(first.results), *methods.threshold_sentences(first.analysis)]
        found = {"Development data": methods.data_sentences(first.analysis), "Model": model}
        found |= {run.label: methods.data_sentences(run.analysis, run.parent) for run in others}
        found["Statistical analysis"] = methods.analysis_sentences([run.results for run in self.runs])
        return {subject: " ".join(sentences) for subject, sentences in found.items()}

    def _methods(self) -> Iterator[Paragraph]:
        yield from (Paragraph(f"{strong(f'{subject}.')} {text}") for subject, text in self.methods.items())
        yield Paragraph(" ".join(marked("mark", point) for point in methods.OPEN_POINTS))

    def _flows(self) -> Iterator[Part]:
        """One for each cohort, and one for each run whose cases that one does not show."""
        for run in self.runs:
            fullest = self.cohorts[run.cohort]
            if run is fullest or _ids(run)[0] not in _ids(fullest):
                name = f"{run.cohort} cohort" if run is fullest else run.label
                yield from _of(name, [Participants(run.analysis).flow])


def _of(label: str, parts: Iterable[Part]) -> Iterator[Part]:
    """Parts of one run's report, with its label in each caption and file name."""
    for part in parts:
        if isinstance(part, Figure):
            part = replace(part, name="-".join([part.name, *re.findall(r"\w+", label.lower())]))
        yield replace(part, caption=f"{label}. {part.caption}") if isinstance(part, Figure | Table) else part


def _ids(run: StudyRun) -> list[set[str]]:
    """Of all its cases, and then of each part."""
    parts = [set(rows["id"]) for rows in run.analysis.parts.values()]
    return [set().union(*parts), *parts]


def _scored(run: StudyRun) -> set[str]:
    return set((run.results.unpooled or run.results).cases.ids)
