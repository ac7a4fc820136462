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
from medlt.backbones.storage import save_tensors, weights_prefix
from medlt.devices import choose_device, describe_device, exact_float32, reuse_freed_memory
from medlt.errors import MedltError, listing
from medlt.evaluation.caveats import inherited, seen_before, unlike_training
from medlt.evaluation.new_run import gaps, new_run
from medlt.evaluation.other_data import other_data_settings, read_other_data
from medlt.model.ancestry import seen_by_starting_run
from medlt.model.mistakes import choose_mistakes, picture_mistakes, without_burned_in
from medlt.model.novelty import are_unlike, expected_share, read_novelty, write_novelty
from medlt.model.scorer import Scorer
from medlt.run.folder import Run
from medlt.run.notices import Notice
from medlt.run.schema import RunInfo, SourceRun

_ABOUT_TRAINING = ("absent_classes", "imbalance", "no_groups")  # findings that do not apply here


class AppliedModel:
    """Making it reads and checks the data. `rows` are the new run's split, with every image a test image."""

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
        self.started, self.source, self.fold, self.dataset, self.target = (
            time.perf_counter(),
            source,
            fold,
            dataset,
            target,
        )
        if source.read_info().kind == "evaluation":
            raise MedltError(f"{source.path} is itself an evaluation. Name the run that trained the model.")
        self.scorer = Scorer(source, fold, choose_device(device))
        reuse_freed_memory(self.scorer.device)
        self.novelty = [read_novelty(source, member.fitted.fold) for member in self.scorer.members]
        self.split, self.predictions, self.seen = source.read_split(), source.read_predictions(), source.read_seen(fold)
        self.settings = other_data_settings(self.scorer, dataset, overrides)
        self.prepared = read_other_data(self.scorer, dataset, data, self.settings, target, whole=whole)
        self.manifest, self.feed = self.prepared.manifest, Feed(self.prepared.images, self.scorer.device)
        self.rows = self.manifest.rows.assign(split="test")[
            ["id", "label", "group", "split", *self.manifest.split_columns]
        ]
        self.notices = [*seen_before(self.scorer.info, self.seen, self.prepared)]
        self.digests = pd.DataFrame({"id": self.rows["id"], "digest": self.prepared.digests})
        if init := self.scorer.recipe.init:
            self.notices += seen_by_starting_run(init, self.rows, self.digests, self.manifest.has_groups)
        self._require_new_to_every_fold()

    def score(self) -> list[np.ndarray]:
        """Each member's logits."""
        scorer, logits, unlike = self.scorer, [], []
        with exact_float32(), console.progress("Scoring", len(self.rows)) as advance:
            for positions in torch.arange(len(self.rows)).split(scorer.batch_size):
                scores = scorer.score(self.feed(positions))
                logits.append(np.stack(scores.member_logits))
                unlike.append(are_unlike(self.novelty, scores.descriptions))
                advance(len(positions))
        expected = expected_share(self._source_run().validation_images)
        self.notices += unlike_training(self.rows["id"][np.concatenate(unlike)], len(self.rows), expected)
        return list(np.concatenate(logits, axis=1))

    @contextmanager
    def new_run(self, kind: Any, verb: str, predictions: pd.DataFrame, notices: Iterable[Notice]) -> Iterator[Run]:
        """Yield the folder, for its split and predictions. A fold that is taken alone loses its number."""
        scorer, manifest, trained = self.scorer, self.manifest, self.scorer.info
        wrong = choose_mistakes(scorer.task, predictions, self.rows, scorer.recipe.mistakes_per_class)
        wrong, left_out = without_burned_in(wrong, self.prepared.burned_in)
        mistakes = picture_mistakes(wrong, scorer, self.feed)
        folds = [member.fitted.fold for member in scorer.members] if scorer.members[1:] else [None]
        parts = set(self.rows["split"])
        unrelated: tuple[str, ...] = _ABOUT_TRAINING if len(parts) > 1 else (*_ABOUT_TRAINING, "split_leak")
        unrelated += ("synthetic",) if trained.card.synthetic else ()  # `inherited` says so
        reported = self.rows["label"][self.rows["split"] == ("test" if "test" in parts else "val")]
        source = self._source_run()
        info = RunInfo(
            kind=kind,
            source=source,
            classes=trained.classes,
            card=manifest.card.model_copy(update={"title": f"{manifest.card.title}, {verb} a model of {source.title}"}),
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
            flow=manifest.flow,
            projections=trained.projections,
            models=[
                one.fitted.model_copy(update={"fold": fold}) for one, fold in zip(scorer.members, folds, strict=True)
            ],
        )
        with new_run(self.target, info) as run:
            yield run
            run.write_recipe(scorer.recipe.model_copy(update={"data": self.settings}))
            run.write_image_digests(self.digests)
            run.write_mistakes(mistakes)
            write_novelty(run, dict(zip(folds, self.novelty, strict=True)))
            states = zip(folds, (member.method.state_dict() for member in scorer.members), strict=True)
            save_tensors(
                run.weights_file, {weights_prefix(fold) + name: own[name] for fold, own in states for name in own}
            )

    def _source_run(self) -> SourceRun:
        trained = self.scorer.info
        own = int((self.split["split"] == "val").sum()) // len(trained.models)
        return SourceRun(
            title=trained.source.title if trained.source else trained.card.title or trained.card.name,
            group_noun=trained.card.group_noun,
            has_groups=trained.has_groups,
            validation_images=trained.source.validation_images if trained.source else own,
            folds=len(self.scorer.members),
            calibrated=trained.kind == "calibration",
        )

    def _require_new_to_every_fold(self) -> None:
        known = next((notice.examples for notice in self.notices if notice.kind == "seen_images"), ())
        if known and self.scorer.members[1:] and "fold" in self.split:
            raise MedltError(
                f"The mean of the folds of {self.source.path} needs images that are new to them all, but "
                f"{len(known):,} were seen in training or validation, such as {listing(known, 3)}. Remove them, or "
                f"choose one model with --fold: {listing(member.fitted.fold for member in self.scorer.members)}."
            )
