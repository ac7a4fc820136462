"""The end of a run: the stored models score the test split, once."""

import pandas as pd
import torch

from medlt import distributed
from medlt.inference.evidence import record_evidence
from medlt.inference.model import TrainedModel
from medlt.inference.novelty import Describer
from medlt.models.feed import extract_features
from medlt.run import Run
from medlt.training.folds import split_folds
from medlt.training.session import Session
from medlt.training.steps import micro_batch, require_finite


def score_run(run: Run, session: Session) -> None:
    info, recipe, split, feed = session.info, session.recipe, session.split, session.feed
    tables, validation = [], []
    for fitted, rows in zip(info.models, split_folds(split).values(), strict=True):
        model = TrainedModel(run, fitted, feed.device)
        scored = rows[rows["split"].isin(["val", "test"] if recipe.score_test else ["val"])]
        positions = torch.tensor(scored.index.to_numpy())
        describer = Describer(model.method.backbone)
        joined = extract_features(describer, feed, positions, micro_batch(recipe), "Scoring")
        features, descriptions = describer.split(joined)
        require_finite(features, "Scoring")
        tables.append(model.prediction_rows(scored, model.score(features)))
        validation.append(descriptions.cpu().numpy()[scored["split"] == "val"])
    distributed.on_main(lambda: run.write_predictions(pd.concat(tables, ignore_index=True)))
    distributed.on_main(lambda: record_evidence(run, feed, split, info.models, validation))
