"""The end of a run: the stored models score the test split, once."""

from functools import partial

import pandas as pd
import torch

from medlt import distributed
from medlt.model.scorer import Scorer
from medlt.run.folder import Run
from medlt.training.evidence import record_evidence
from medlt.training.folds import split_folds
from medlt.training.inputs import inputs_for
from medlt.training.session import Session
from medlt.training.steps import require_finite


def score_run(run: Run, session: Session) -> None:
    recipe, split, feed = session.recipe, session.split, session.feed
    tables, validation = [], {}
    for fold, rows in split_folds(split).items():
        scorer = Scorer(run, fold, feed.device)
        inputs = inputs_for(scorer.members[0].method, recipe, feed)
        for part in ("val", "test") if recipe.score_test else ("val",):
            scored = rows[rows["split"] == part]
            scores = scorer.score_with(partial(inputs.features, torch.tensor(scored.index.to_numpy()), "Scoring"))
            require_finite(torch.from_numpy(scores.embeddings), "Scoring")
            tables.append(scorer.prediction_rows(scored, scores))
            if part == "val":
                validation[fold] = scores.descriptions[0]
    distributed.on_main(lambda: run.write_predictions(pd.concat(tables, ignore_index=True)))
    session.info.notices += distributed.on_main(
        lambda: record_evidence(run, feed, split, validation, session.burned_in)
    )
