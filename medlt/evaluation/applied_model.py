"""A trained model applied to other data: what evaluating it and calibrating it have in common."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from medlt import console
from medlt.backbones.feed import Feed
from medlt.data.preparation import resized
from medlt.data.splits.leaks import without_given_leaks
from medlt.devices import choose_device, describe_device
from medlt.errors import MedltError
from medlt.evaluation.caveats import inherited, unlike_training
from medlt.evaluation.new_run import gaps, new_run
from medlt.evaluation.other_data import other_data_settings, read_other_data
from medlt.model.mistakes import choose_mistakes, picture_mistakes, without_burned_in
from medlt.model.novelty import are_unlike, expected_share, read_novelty, write_novelty
from medlt.model.scorer import Scorer, Scores
from medlt.model.seen import LEFT_OUT, describe_seen, identities, seen_notices, why_seen
from medlt.model.storage import load_tensors, save_tensors
from medlt.run.attributes import measure_attributes
from medlt.run.folder import Run
from medlt.run.notices import FlowStep, Notice
from medlt.run.schema import DataSource, RunInfo, SourceRun

_ABOUT_TRAINING = ("absent_classes", "no_groups")  # notices that do not apply here
_CREDIT = {"licence", "citation"}  # the training data's go wherever the model goes


class AppliedModel:
    """Making it reads and checks the data. `rows` are the images that are new to the model, by position in `feeds`."""

    def __init__(
        self,
        source: Run,
        fold: int | None,
        dataset: str | Path,
        data: Path | None,
        overrides: Mapping[str, Any],
        device: str,
        target: Run | None,
        *,
        whole: bool,
    ) -> None:
        self.started, self.source, self.dataset, self.target = time.perf_counter(), source, dataset, target
        if source.read_info().kind == "evaluation":
            raise MedltError(f"{source.path} is itself an evaluation. Name the run that trained the model.")
        self.fold, self.scorer = fold, (scorer := Scorer(source, fold, choose_device(device)))
        self.novelty, self.seen = read_novelty(source, scorer.model.members), source.read_seen(scorer.info, fold)
        self.validation = source.read_validation(scorer.info, fold)
        self.recipe = source.read_recipe_values() if source.recipe_file.exists() else {}  # only for the report
        self.settings = other_data_settings(scorer, dataset, overrides)
        self.prepared = read_other_data(scorer, dataset, data, self.settings, target, whole=whole)
        self.manifest, self.images = without_given_leaks(self.prepared.manifest), identities(self.prepared)

        rows, self.unit = self.manifest.rows, self.manifest.unit
        reasons = why_seen(self.images, self.seen, self.settings.separate_ids)[rows.index]
        if (reasons != "").all():
            advice = " One fold's model has seen fewer: choose it with --fold." if scorer.folds > 1 else ""
            raise MedltError(f"No {self.unit} is left to score. {describe_seen(reasons, f'{self.unit}s')}{advice}")
        self.notices = [*seen_notices(rows["id"], reasons, self.seen, f"{self.unit}s")]
        self.flow = list(self.manifest.flow)
        rows = rows[reasons == ""]
        if len(rows) < len(reasons):
            self.flow.append(FlowStep(step="New to the model", images=len(rows), left_out=LEFT_OUT))
        self.marked_test = (rows["given_split"] == "test").to_numpy()
        self.rows = rows.assign(split="test")[["id", "label", "group", "split", *self.manifest.split_columns]]
        self.feeds = [Feed(resized(self.prepared, image), scorer.device) for image in scorer.inputs]

    def score(self) -> Scores:
        scorer, logits, own_logits, unlike, embeddings = self.scorer, [], [], [], []
        weights, cases = list[np.ndarray](), self.feeds[0].cases
        with console.progress("Scoring", len(self.rows)) as advance:
            for positions in torch.tensor(self.rows.index.to_numpy()).split(scorer.batch_size):
                scores = scorer.score_rows(self.feeds, positions)
                weights += scores.weights
                logits.append(scores.logits)
                own_logits.append(scores.own_logits)
                embeddings.append(scores.embeddings)
                unlike.append(are_unlike(self.novelty, scores.descriptions))
                advance(len(positions))
        features = pd.DataFrame(np.concatenate(embeddings), self.rows["id"])
        self.attributes = measure_attributes(self.rows.join(self.prepared.traits), scorer.task, features)
        self.attention = cases.attention(self.rows, weights) if cases else pd.DataFrame()
        expected = expected_share(self._source_run().validation_images)
        self.notices += unlike_training(self.rows["id"][np.concatenate(unlike)], len(self.rows), expected, self.unit)
        return scorer.calibrated(np.concatenate(logits), np.concatenate(own_logits), scorer.model)

    @contextmanager
    def new_run(self, verb: str, predictions: pd.DataFrame, notices: Iterable[Notice], **facts: Any) -> Iterator[Run]:
        """Yield the folder, for its split and predictions. `facts` are the `kind` and `models` of its `RunInfo`."""
        scorer, manifest, trained, source = self.scorer, self.manifest, self.scorer.info, self._source_run()
        wrong = choose_mistakes(scorer.task, predictions, self.rows, self.recipe.get("mistakes_per_class", 0))
        wrong, left_out = without_burned_in(wrong, self.prepared.burned_in)
        mistakes = picture_mistakes(wrong, scorer, self.feeds)
        unrelated = (*_ABOUT_TRAINING, *(["synthetic"] if trained.card.synthetic else []))  # `inherited` says that
        reported = self.rows["label"][self.rows["id"].isin(predictions["id"][predictions["split"] == "test"])]
        title = f"{manifest.card.title}, {verb} a model of {source.title}"
        if facts["kind"] == "calibration":
            source.model = scorer.model.model_copy(update={"members": [], "fold": None})
        info = RunInfo(
            source=source,
            other_data=DataSource(**manifest.card.model_dump(include=set(DataSource.model_fields))),
            classes=trained.classes,
            card=manifest.card.model_copy(update={"title": title, **trained.card.model_dump(include=_CREDIT)}),
            has_groups=manifest.has_groups,
            dataset=str(self.dataset),
            data_folder=None if manifest.card.layout == "demo" else str(manifest.root),
            data_fingerprint=self.prepared.fingerprint,
            method_paper=trained.method_paper,
            device=describe_device(scorer.device, "float32"),
            timings={"scoring": time.perf_counter() - self.started},
            notices=[
                *notices,
                *self.notices,
                *gaps(trained.card, reported, manifest.has_groups),
                *(notice for notice in manifest.notices if notice.kind not in unrelated),
                *inherited(trained),
                *left_out,
            ],
            provenance=manifest.provenance,
            flow=self.flow,
            projections=trained.projections,
            **facts,
        )
        prefixes = tuple(member.prefix for member in scorer.model.members)
        tensors = load_tensors(self.source.verified(self.source.weights_file))
        with new_run(self.target, info) as run:
            yield run
            if self.recipe:
                run.write_recipe_values(self.recipe | {"data": self.settings.model_dump(mode="json")})
            run.write_image_digests(self.images)
            if len(self.attention):
                run.write_attention(self.attention)
            run.write_mistakes(mistakes)
            run.write_attributes(self.attributes)
            write_novelty(run, dict(zip(prefixes, self.novelty, strict=True)))
            save_tensors(run.weights_file, {name: tensors[name] for name in tensors if name.startswith(prefixes)})

    def _source_run(self) -> SourceRun:
        trained, earlier = self.scorer.info, self.scorer.info.source
        first_models = Run(self.source.path).read_info().models if trained.refitted else []
        folds = max(self.scorer.folds, len(first_models), earlier.folds if earlier else 1)
        return SourceRun(
            title=earlier.title if earlier else trained.card.title or trained.card.name,
            group_noun=trained.card.group_noun,
            has_groups=trained.has_groups,
            validation_images=earlier.validation_images if earlier else len(self.validation) // folds,
            folds=folds,
            refitted=earlier.refitted if earlier else bool(trained.refitted),
            calibrated=trained.kind == "calibration",
            cross_fitted=bool(trained.cross_fits),
            created=trained.created,
            fold=self.fold,
        )
