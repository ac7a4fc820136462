"""The end of a run: the stored models score the test split, once."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import torch
from torch import Tensor, nn

from medlt import distributed
from medlt.backbones.backbone import Backbone
from medlt.backbones.feed import extract_features
from medlt.model.scorer import Scorer
from medlt.run.attributes import measure_attributes
from medlt.run.contents import of_fold
from medlt.run.folder import Run
from medlt.training.cached_views import FrozenBlocks
from medlt.training.evidence import record_evidence
from medlt.training.inputs import micro_batch
from medlt.training.session import Session
from medlt.training.steps import require_finite

_Pass = Callable[[Tensor, str, nn.Module], Tensor]  # runs a network on the images at these positions


def score_run(run: Run, session: Session) -> None:
    split, feed = session.split, session.feed
    tables, validation, features, weighed = [], {}, [], []
    for fold in (model.fold for model in session.info.models):
        scorer, rows = Scorer(run, fold, feed.device), of_fold(split, fold)
        passes = [*map(_pass_for, (member.backbone for member in scorer.members), session.members)]
        for part in ("val", "test") if session.recipe.score_test else ("val",):
            scored = rows[rows["split"] == part]
            positions = torch.tensor(scored.index.to_numpy())
            scores = scorer.score_with(partial(_extract, passes, feed.pictures(positions)), feed.views(positions))
            weighed += [(part, feed.cases.attention(scored, scores.weights))] if feed.cases else []
            require_finite(torch.from_numpy(scores.embeddings), "Scoring")
            tables.append(scorer.prediction_rows(scored, scores))
            if fold in (None, 1):  # one model's, since another's cannot be set beside them
                features.append(pd.DataFrame(scores.embeddings, scored["id"]))
            if part == "val":
                validation[fold] = scores.descriptions
    distributed.on_main(lambda: run.write_predictions(pd.concat(tables, ignore_index=True)))
    measure = partial(measure_attributes, split.join(session.traits), session.info.task, pd.concat(features))
    distributed.on_main(lambda: run.write_attributes(measure()))
    if weighed:
        distributed.on_main(lambda: run.write_attention(_each_case_once(weighed)))
    session.info.notices += distributed.on_main(lambda: record_evidence(run, session, validation))


def _each_case_once(weighed: list[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    """Folds repeat a case. It counts as the report counts it: as a test case, or else in its first validation."""
    ordered = sorted(weighed, key=lambda own: own[0] != "test")
    return pd.concat(table for _, table in ordered).drop_duplicates(["id", "image"])


def _pass_for(backbone: Backbone, session: Session) -> _Pass:
    recipe, feed, size = session.recipe, session.feed, micro_batch(session.recipe)
    if recipe.cached_views:
        return FrozenBlocks(backbone, recipe, feed, size).features
    return lambda positions, description, network: extract_features(network, feed, positions, size, description)


def _extract(passes: list[_Pass], positions: Tensor, member: int, network: nn.Module) -> Tensor:
    return passes[member](positions, "Scoring", network)
