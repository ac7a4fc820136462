"""What the report and prediction need from the images, stored with the run while they are at hand."""

import numpy as np
import pandas as pd
import torch
from sklearn.manifold import TSNE
from torch import Tensor
from torch.nn.functional import cosine_similarity, one_hot

from medlt.models.feed import Feed
from medlt.run.folder import Run
from medlt.run.schema import FittedModel
from medlt.trained.mistakes import choose_mistakes, picture_mistakes
from medlt.trained.model import TrainedModel
from medlt.trained.novelty import Novelty, describe, write_novelty

_TRAINING_SAMPLE = 240  # images, shared among the folds; each costs a forward pass
_LEAST_PER_FOLD = 60
_TIMES_MORE_ON_A_GPU = 5


def record_evidence(
    run: Run, feed: Feed, split: pd.DataFrame, models: list[FittedModel], validation: list[np.ndarray]
) -> None:
    """`split` is indexed by position in the feed, and `validation` holds each model's descriptions of its validation
    images. One process does this alone, so nothing here may gather.
    """
    recipe = run.read_recipe()
    chosen = choose_mistakes(run.read_predictions(), split, recipe.mistakes_per_class)
    size = _TRAINING_SAMPLE * (_TIMES_MORE_ON_A_GPU if feed.device.type == "cuda" else 1) // len(models)
    mistakes, novelty = [], {}
    for fitted, held_out in zip(models, validation, strict=True):
        model = TrainedModel(run, fitted, feed.device)
        rows, wrong = (t if fitted.fold is None else t[t["fold"] == fitted.fold] for t in (split, chosen))
        training = _sample(rows[rows["split"] == "train"], max(_LEAST_PER_FOLD, size))
        features, descriptions = _describe_rows(model, feed, training)
        novelty[fitted.fold] = Novelty.fit(descriptions, held_out)
        mistakes += picture_mistakes(wrong, model, feed)
        if recipe.split.protocol and fitted is models[0]:
            run.write_feature_map(_feature_map(model, training, features))
    write_novelty(run.novelty_file, novelty)
    run.write_mistakes(sorted(mistakes, key=lambda mistake: -mistake.probability))


def _sample(rows: pd.DataFrame, size: int) -> pd.DataFrame:
    """Classes take turns, so that a rare disease does not count as unusual, and so do the groups within a class."""
    rows = rows.sample(frac=1, random_state=0)
    rows = rows.iloc[np.argsort(rows.groupby("group").cumcount().to_numpy(), kind="stable")]
    return rows.iloc[np.argsort(rows.groupby("label").cumcount().to_numpy(), kind="stable")[:size]].sort_index()


def _describe_rows(model: TrainedModel, feed: Feed, rows: pd.DataFrame) -> tuple[Tensor, np.ndarray]:
    batches = torch.tensor(rows.index.to_numpy()).split(model.batch_size)
    features, descriptions = zip(*(describe(model.method.backbone, feed(b) / 255) for b in batches), strict=True)
    return torch.cat(features), torch.cat(descriptions).cpu().numpy()


@torch.no_grad()
def _feature_map(model: TrainedModel, rows: pd.DataFrame, features: Tensor) -> pd.DataFrame:
    """Each image's logit for its own class, its cosine to that class's centre in the sample, and its t-SNE place."""
    labels = torch.tensor([model.codes.index(label) for label in rows["label"]])
    points = model.method.geometry(features).cpu()
    centres = one_hot(labels).float().T @ points  # sums: a cosine ignores their length
    layout = TSNE(perplexity=min(30, (len(rows) - 1) / 3), metric="cosine", max_iter=500, random_state=0)
    tsne_x, tsne_y = layout.fit_transform(points.numpy()).T
    return rows[["id", "label"]].assign(
        logit=model.method.logits(features).cpu()[torch.arange(len(rows)), labels].numpy(),
        cosine=cosine_similarity(points, centres[labels]).numpy(),
        tsne_x=tsne_x,
        tsne_y=tsne_y,
    )
