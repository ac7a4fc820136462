"""The end of a run: the stored models score the test split, once."""

import pandas as pd
import torch

from medlt import distributed
from medlt.run.folder import Run
from medlt.trained.model import TrainedModel
from medlt.trained.novelty import Describer
from medlt.training.evidence import record_evidence
from medlt.training.folds import split_folds
from medlt.training.inputs import inputs_for
from medlt.training.session import Session
from medlt.training.steps import require_finite


def score_run(run: Run, session: Session) -> None:
    info, recipe, split, feed = session.info, session.recipe, session.split, session.feed
    tables, validation = [], []
    for fitted, rows in zip(info.models, split_folds(split).values(), strict=True):
        model = TrainedModel(run, fitted, feed.device)
        inputs, describer = inputs_for(model.method, recipe, feed), Describer(model.method.backbone)
        for part in ("val", "test") if recipe.score_test else ("val",):
            scored = rows[rows["split"] == part]
            positions = torch.tensor(scored.index.to_numpy())
            features, descriptions = describer.split(inputs.features(positions, "Scoring", describer))
            require_finite(features, "Scoring")
            tables.append(model.prediction_rows(scored, model.score(features)))
            if part == "val":
                validation.append(descriptions.cpu().numpy())
    distributed.on_main(lambda: run.write_predictions(pd.concat(tables, ignore_index=True)))
    distributed.on_main(lambda: record_evidence(run, feed, split, info.models, validation))
