"""What a study can say to a checklist: the development run's answers, with each cohort's where they differ."""

from functools import partial

from medlt.reporting.checklist.facts import Facts, facts_of, reference_to
from medlt.reporting.study.document import Study
from medlt.reporting.study.lineage import DEVELOPMENT, StudyRun
from medlt.reporting.wording import counted

# The facts that differ between runs, each with the tables and figures that it refers to.
_BY_RUN = dict.fromkeys(["source", "licence", "labelling", "exclusions", "missing", "software", "sizes"], ()) | {
    "few_cases": (),
    "uncertainty": (),
    "performance": ("figures",),
    "detection": ("figures", "thresholds", "roc", "calibration"),
    "subgroups": ("subgroups",),
}


def study_facts(study: Study) -> Facts:
    see, (first, *others) = partial(reference_to, study.manuscript.numbered), study.runs
    facts = facts_of(first.analysis, see)
    each = {run: facts_of(run.analysis, lambda *_: "") for run in study.runs}

    def said(name: str, run: StudyRun) -> list[str]:
        return [(each[run].get(name) or "").strip()]

    for name, sources in _BY_RUN.items():
        if texts := study.labelled(partial(said, name)):
            facts[name] = " ".join([*texts, see(*sources)])
    if external := [run for run in others if run.cohort != DEVELOPMENT]:
        facts["study"] = f"{facts['study']} It is validated in {counted(len(study.cohorts) - 1, 'external cohort')}."
        facts["external"] = " ".join([*(study.methods[run.label] for run in external), see("figures")])
    if updated := [study.methods[run.label] for run in others if run.results.is_recalibrated]:
        facts["updating"] = " ".join([*updated, see("recalibration")])
    return facts | {"parts_compared": see("participants"), "limitations": " ".join(study.warnings)}
