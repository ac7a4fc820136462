"""A dataset that played no part in making a model, read as that model needs it and in its classes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from medlt.data.manifest import Manifest, recoded
from medlt.data.preparation import Prepared, prepare
from medlt.data.sources.labels import card_spellings, means_no_finding, spelling_key
from medlt.data.sources.loading import load_card, load_manifest
from medlt.errors import MedltError, listing
from medlt.evaluation.new_run import data_settings
from medlt.files import require_outside
from medlt.model.scorer import Scorer
from medlt.recipe.card import Card, Disease
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.values import card_settings
from medlt.run.folder import RUNS_FOLDER, Run
from medlt.run.notices import FlowStep, Notice, describe_projections
from medlt.run.provenance import READER

_DESCRIBE_THE_DATA = {"group_noun", "metadata", "reader", "plain_names", "mined_labels", "licence", "citation"}


def other_data_settings(model: Scorer, dataset: str | Path, overrides: Mapping[str, Any]) -> DataSettings:
    """The run's column names were for its own table. Only its channels and the columns of its cases carry over."""
    card = load_card(dataset)
    base = card_settings(card.recipe).get("data", {}) if card else {}
    if card and card.layout == "octa500" and model.info.projections:
        base["volumes" if model.inputs[0].spatial_dims == 3 else "projections"] = model.info.projections
    if not card and model.info.card.task == "multi-label" and Path(dataset).is_file():
        base["task"] = model.info.card.task
    if model.pooling and model.pooling.case_column:
        base = model.pooling.model_dump(include={"case_column", "view_column"}) | base
    settings = data_settings(base, overrides)
    if bool(settings.case_column) != bool(model.pooling and model.pooling.case_column):
        if not settings.case_column:
            raise MedltError("This model gives an answer for each case. Name their column with --case.")
        raise MedltError("This model gives an answer for each image. Leave out --case, and report with --unit group.")
    if {"data.ordinal", "data.grades"} & overrides.keys():
        raise MedltError("Whether the classes are grades was settled when the model was trained. Leave that out.")
    if settings.corrections:
        raise MedltError("data.corrections applies only in training. To score other labels, change them in the table.")
    return settings


def read_other_data(
    model: Scorer,
    dataset: str | Path,
    data: Path | None,
    settings: DataSettings,
    target: Run | None,
    *,
    whole: bool,
) -> Prepared:
    """Its card has the model's classes and questions. Unless `whole`, a dataset with a test part gives only that."""
    manifest = load_manifest(dataset, data, settings)
    manifest = manifest.stacked() if model.inputs[0].stacked else manifest
    manifest = manifest if whole else _own_test_part(manifest)
    require_outside(target.path if target else RUNS_FOLDER, [manifest.root])
    if model.info.projections != manifest.projections and (
        len(model.info.projections) > 1 or model.inputs[0].stacked or manifest.projections
    ):
        expected, found = model.projections, describe_projections(manifest.projections, bool(settings.volumes))
        pictures = "The input is one file for each image."
        raise MedltError(
            f"The model and {dataset} take different projections. The model: {expected or pictures} "
            f"The dataset: {found or pictures} For OCTA-500, choose with --set data.projections=NAME,NAME."
        )
    manifest = _in_classes_of(model, manifest, load_card(dataset) or manifest.card)
    return prepare(manifest, model.inputs[0], settings.model_copy(update={"rare_classes": "train"}))


def _own_test_part(manifest: Manifest) -> Manifest:
    rows = manifest.rows[manifest.rows["given_split"] == "test"].reset_index(drop=True)
    if len(rows) in (0, len(manifest.rows)):
        return manifest
    message = (
        f"The dataset has its own split, so only its {len(rows):,} test images of {len(manifest.rows):,} are scored. "
        "To score all, add --set data.use_given_split=false."
    )
    return replace(
        manifest,
        rows=rows,
        notices=[*manifest.notices, Notice(kind="given_split", level="note", message=message)],
        flow=[
            *manifest.flow,
            FlowStep(step="In the dataset's own test split", images=len(rows), left_out="in its other parts"),
        ],
    )


def _in_classes_of(model: Scorer, manifest: Manifest, listed: Card) -> Manifest:
    """`listed` also has the classes that the dataset's card names and no image has."""
    task, trained, theirs = model.task, model.info.card, manifest.card
    if task.exclusive and not manifest.task.exclusive:
        raise MedltError(f"{theirs.name} has several findings per image, and the model gives each image one class.")
    codes = {disease.code: _code_in(trained, disease, manifest.root) for disease in theirs.classes}
    foreign = [d.code for d in theirs.classes if not codes[d.code] and (task.exclusive or not means_no_finding(d.name))]
    if (foreign and task.exclusive) or not any(codes.values()):
        raise MedltError(
            f"{manifest.root}: unknown label '{(foreign or theirs.codes)[0]}'. The model knows "
            f"{listing(trained.codes, 20)}, by code, name or alias. Rename the label, give it one of these as an alias "
            "in a data card, or leave its images out."
        )
    rows = manifest.rows.copy()
    for column in rows.filter(["label", READER]):
        rows[column] = recoded(rows[column], manifest.task, task, codes)
    notices = [*(own for own in manifest.notices if own.kind != "grades"), *_renamed(codes, trained)]
    if not task.exclusive:
        labelled = {*codes.values(), *(_code_in(trained, disease, manifest.root) for disease in listed.classes)}
        truths, is_unlabelled = task.truths(rows["label"]), [code not in labelled for code in task.codes]
        truths[:, is_unlabelled] = float("nan")
        rows["label"] = task.cells(truths)
        notices += _unmatched(foreign, [code for code in task.codes if code not in labelled])
    own = {name: getattr(theirs, name) for name in _DESCRIBE_THE_DATA}
    own |= {
        "title": theirs.title or theirs.name,
        "synthetic": trained.synthetic or theirs.synthetic,
        "layout": theirs.layout,
    }
    return replace(manifest, card=trained.model_copy(update=own), rows=rows, notices=notices)


def _code_in(card: Card, disease: Disease, where: Path) -> str:
    """Empty if there is none. Any spelling of `disease` may match, but two that name different classes are refused."""
    known, spellings = card_spellings(card), (disease.code, disease.name, *disease.aliases)
    codes = {text: text if text in card.codes else known.get(spelling_key(text)) for text in spellings}
    matches = {text: code for text, code in codes.items() if code}
    if len(set(matches.values())) > 1:
        found = listing(f"'{spelling}' is the model's {code}" for spelling, code in matches.items())
        raise MedltError(f"{where}: the class '{disease.code}' is ambiguous: {found}. Correct the data card.")
    return next(iter(matches.values()), "")


def _renamed(codes: Mapping[str, str], trained: Card) -> Iterator[Notice]:
    """An alias such as `1` can mean another disease in another dataset."""
    names = {disease.code: disease.name for disease in trained.classes}
    pairs = [
        f"'{theirs}' as {names[ours]}"
        for theirs, ours in codes.items()
        if ours and spelling_key(theirs) not in (spelling_key(ours), spelling_key(names[ours]))
    ]
    if pairs:
        yield Notice(
            kind="matched_labels",
            level="warning",
            message=f"Labels were matched to the model's classes by another name or alias: {'; '.join(pairs)}.",
            advice="Check that they mean the same diseases.",
        )


def _unmatched(foreign: list[str], unlabelled: list[str]) -> Iterator[Notice]:
    if foreign:
        yield Notice(
            kind="foreign_findings",
            level="warning",
            message=f"The model does not know {listing(foreign, 20)}. An image with only these counts as having no "
            "finding.",
            advice="If one is another name for a finding of the model's, give it that finding as an alias in a data "
            "card.",
        )
    if unlabelled:
        yield Notice(
            kind="unlabelled_findings",
            level="warning",
            message=f"The data does not mention {listing(unlabelled, 20)}, so these are unknown for every image. No "
            "image is then known to be free of all findings, so no question that includes these is measured.",
            advice="If they were looked for and never found, list them among the classes of a data card.",
        )
