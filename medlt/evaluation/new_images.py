"""External validation: one trained model on a dataset that played no part in making it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from medlt import console
from medlt.data.manifest import Manifest
from medlt.data.preparation import Prepared, prepare
from medlt.data.sources.labels import match_labels, spelling_key
from medlt.data.sources.loading import load_card, load_manifest
from medlt.devices import choose_device, describe_device, reuse_freed_memory
from medlt.errors import MedltError, listing
from medlt.evaluation.caveats import inherited, seen_before, unlike_training
from medlt.evaluation.new_run import data_settings, gaps, new_run
from medlt.files import require_outside
from medlt.models.feed import Feed
from medlt.models.storage import save_tensors
from medlt.recipe.card import Card, Disease
from medlt.run.findings import Finding, FlowStep, describe_projections
from medlt.run.folder import Run
from medlt.run.schema import RunInfo
from medlt.trained.mistakes import choose_mistakes, picture_mistakes, without_burned_in
from medlt.trained.novelty import Novelty, expected_share, read_novelty, write_novelty
from medlt.trained.scorer import Scorer

_ABOUT_TRAINING = ("absent_classes", "imbalance", "no_groups", "split_leak")  # findings that do not apply here


def evaluate_model(
    source: Run,
    fold: int | None,
    dataset: str | Path,
    data: Path | None,
    overrides: Mapping[str, Any],
    device: str,
    target: Run | None,
) -> Run:
    started, trained = time.perf_counter(), source.read_info()
    if trained.kind != "training":
        raise MedltError(f"{source.path} is itself an evaluation. Name the run that trained the model.")
    if len(trained.models) > 1 and fold is None:
        raise MedltError(
            f"{source.path} is cross-validated, and only a single fold has validation data of its own to freeze "
            f"thresholds on. Choose one with --fold: {listing(fitted.fold for fitted in trained.models)}."
        )
    hardware = choose_device(device)
    reuse_freed_memory(hardware)
    scorer = Scorer(source, fold, hardware)
    model, novelty = scorer.members[0], read_novelty(source, fold)
    used, scored = (_of_fold(table, fold) for table in (source.read_split(), source.read_predictions()))
    digests = source.read_image_digests()
    prepared = _prepare(scorer, dataset, data, overrides, target)
    manifest, feed = prepared.manifest, Feed(prepared.images, hardware)
    tested = manifest.rows.assign(split="test")[["id", "label", "group", "split", *manifest.metadata]]
    predictions, distances = _score(scorer, novelty, feed, tested)
    wrong = choose_mistakes(scorer.task, predictions, tested, scorer.recipe.mistakes_per_class)
    wrong, left_out = without_burned_in(wrong, prepared.burned_in)
    mistakes = picture_mistakes(wrong, scorer, feed)

    findings = [
        *seen_before(trained, digests, used[used["split"] != "test"], prepared),
        *gaps(trained.card, tested["label"], manifest.has_groups),
        *unlike_training(tested["id"][distances > 1], len(tested), expected_share((used["split"] == "val").sum())),
        *(finding for finding in manifest.findings if finding.kind not in _ABOUT_TRAINING),
        *inherited(trained, manifest.card),
        *left_out,
    ]
    info = RunInfo(
        kind="evaluation",
        classes=trained.classes,
        card=_card(trained.card, manifest.card),
        has_groups=manifest.has_groups,
        dataset=str(dataset),
        data_folder=None if manifest.card.layout == "demo" else str(manifest.root),
        data_fingerprint=prepared.fingerprint,
        method_paper=trained.method_paper,
        device=describe_device(hardware, "float32"),
        timings={"scoring": time.perf_counter() - started},
        findings=findings,
        flow=manifest.flow,
        projections=trained.projections,
        models=[model.fitted.model_copy(update={"fold": None})],
    )
    with new_run(target, info) as run:
        run.write_recipe(scorer.recipe)
        run.write_split(_below_validation(used.reindex(columns=tested.columns, fill_value=""), tested))
        run.write_predictions(_below_validation(scored, predictions))
        run.write_image_digests(pd.DataFrame({"id": tested["id"], "digest": prepared.digests}))
        run.write_mistakes(mistakes)
        write_novelty(run, {None: novelty})
        save_tensors(run.weights_file, model.method.state_dict())
    return run


def _prepare(
    model: Scorer, dataset: str | Path, data: Path | None, overrides: Mapping[str, Any], target: Run | None
) -> Prepared:
    """The run's column names were for its own table. Only its choice of channels carries over."""
    card = load_card(dataset)
    carried = {"projections", "volumes"} if card and card.layout == "octa500" else set()
    channels = model.recipe.data.model_dump(include=carried, exclude_defaults=True)
    settings = data_settings((card.recipe.get("data", {}) if card else {}) | channels, overrides)
    manifest = _own_test_part(load_manifest(dataset, data, settings))
    if target:
        require_outside(target.path, [manifest.root])
    if model.info.projections != manifest.projections and (model.recipe.image.stacked or manifest.projections):
        expected, found = model.projections, describe_projections(manifest.projections, bool(settings.volumes))
        pictures = "The input is one file for each image."
        raise MedltError(
            f"The model and {dataset} take different projections. The model: {expected or pictures} "
            f"The dataset: {found or pictures} For OCTA-500, choose with --set data.projections=NAME,NAME."
        )
    codes = {disease.code: _code_in(model.info.card, disease, manifest.root) for disease in manifest.card.classes}
    rows = manifest.rows.assign(label=manifest.rows["label"].map(codes))
    manifest = replace(manifest, rows=rows, findings=[*manifest.findings, *_renamed(codes, model.info.card)])
    return prepare(manifest, model.recipe.image, settings.model_copy(update={"rare_classes": "train"}))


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
        findings=[*manifest.findings, Finding(kind="given_split", level="note", message=message)],
        flow=[*manifest.flow, FlowStep(step="In the dataset's own test split", images=len(rows))],
    )


def _code_in(card: Card, disease: Disease, where: Path) -> str:
    """Any spelling of `disease` may match, but two that name different classes are refused."""
    matches = {}
    for spelling in (disease.code, disease.name, *disease.aliases):
        with suppress(MedltError):
            matches[spelling] = match_labels(pd.Series([spelling]), card, where).iloc[0]
    if len(set(matches.values())) > 1:
        found = listing(f"'{spelling}' is the model's {code}" for spelling, code in matches.items())
        raise MedltError(f"{where}: the class '{disease.code}' is ambiguous: {found}. Correct the data card.")
    if not matches:
        raise MedltError(
            f"{where}: unknown label '{disease.code}'. The model knows {listing(card.codes, 20)}, by code, name or "
            "alias. Rename the label, give it one of these as an alias in a data card, or leave its images out."
        )
    return next(iter(matches.values()))


def _renamed(codes: Mapping[str, str], trained: Card) -> Iterator[Finding]:
    """An alias such as `1` can mean another disease in another dataset."""
    names = {disease.code: disease.name for disease in trained.classes}
    pairs = [
        f"'{theirs}' as {names[ours]}"
        for theirs, ours in codes.items()
        if spelling_key(theirs) not in (spelling_key(ours), spelling_key(names[ours]))
    ]
    if pairs:
        yield Finding(
            kind="matched_labels",
            level="warning",
            message=f"Labels were matched to the model's classes by another name or alias: {'; '.join(pairs)}.",
            advice="Check that they mean the same diseases.",
        )


def _score(scorer: Scorer, novelty: Novelty, feed: Feed, rows: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    tables, distances = [], []
    with console.progress("Scoring", len(rows)) as advance:
        for positions in torch.arange(len(rows)).split(scorer.batch_size):
            scores = scorer.score(feed(positions))
            tables.append(scorer.prediction_rows(rows.iloc[positions.numpy()], scores))
            distances.append(novelty.relative_distance(scores.descriptions[0]))
            advance(len(positions))
    return pd.concat(tables, ignore_index=True), np.concatenate(distances)


def _of_fold(table: pd.DataFrame, fold: int | None) -> pd.DataFrame:
    return table if fold is None else table[table["fold"] == fold].drop(columns="fold")


def _below_validation(source: pd.DataFrame, tested: pd.DataFrame) -> pd.DataFrame:
    """If an id is on both sides, every validation id gets one prefix, which keeps their order."""
    validation = source[source["split"] == "val"]
    while validation["id"].isin(tested["id"]).any():
        validation = validation.assign(id="val:" + validation["id"])
    return pd.concat([validation, tested], ignore_index=True)


def _card(trained: Card, external: Card) -> Card:
    """The model's classes and questions, under a title that says where the figures come from."""
    title = f"{external.title or external.name}, scored by a model of {trained.title or trained.name}"
    own = {"group_noun": external.group_noun, "metadata": external.metadata}
    return trained.model_copy(update=own | {"title": title, "synthetic": trained.synthetic or external.synthetic})
