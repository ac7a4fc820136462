"""The end of a run: the stored models score the test split, once."""

from functools import partial

import pandas as pd
import torch
from torch import Tensor, nn

from medlt import distributed
from medlt.backbones.feed import extract_features
from medlt.model.scorer import Scorer
from medlt.run.contents import of_fold
from medlt.run.folder import Run
from medlt.training.cached_views import FrozenBlocks
from medlt.training.evidence import record_evidence
from medlt.training.inputs import micro_batch
from medlt.training.session import Session
from medlt.training.steps import require_finite


def score_run(run: Run, session: Session) -> None:
    split, feed = session.split, session.feed
    tables, validation = [], {}
    for fold in (model.fold for model in session.info.models):
        scorer, rows = Scorer(run, fold, feed.device), of_fold(split, fold)
        for part in ("val", "test") if session.recipe.score_test else ("val",):
            scored = rows[rows["split"] == part]
            scores = scorer.score_with(partial(_extract, session, scorer, torch.tensor(scored.index.to_numpy())))
            require_finite(torch.from_numpy(scores.embeddings), "Scoring")
            tables.append(scorer.prediction_rows(scored, scores))
            if part == "val":
                validation[fold] = scores.descriptions
    distributed.on_main(lambda: run.write_predictions(pd.concat(tables, ignore_index=True)))
    session.info.notices += distributed.on_main(
        lambda: record_evidence(run, feed, split, validation, session.burned_in)
    )


def _extract(session: Session, scorer: Scorer, positions: Tensor, number: int, network: nn.Module) -> Tensor:
    recipe, feed = session.recipe, session.feed
    if recipe.cached_views:
        frozen = FrozenBlocks(scorer.members[number].backbone, recipe, feed, micro_batch(recipe))
        return frozen.features(positions, "Scoring", network)
    return extract_features(network, feed, positions, micro_batch(recipe), "Scoring")
