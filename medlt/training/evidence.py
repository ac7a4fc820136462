"""What the report and prediction need from the images, stored with the run while they are at hand."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch
from sklearn.manifold import TSNE
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity

from medlt.backbones.feed import Feed
from medlt.model.heads import as_units
from medlt.model.mistakes import choose_mistakes, picture_mistakes, without_burned_in
from medlt.model.novelty import Novelty, write_novelty
from medlt.model.scorer import Scorer, Scores
from medlt.run.contents import of_fold
from medlt.run.folder import Run
from medlt.run.notices import Notice

_TRAINING_SAMPLE = 240  # images, shared among the folds; each costs a forward pass
_LEAST_PER_FOLD = 60
_TIMES_MORE_ON_A_GPU = 5


def record_evidence(
    run: Run, feed: Feed, split: pd.DataFrame, validation: dict[int | None, Sequence[np.ndarray]], burned_in: list[bool]
) -> list[Notice]:
    """`split` and `burned_in` are indexed by position in the feed, and `validation` holds, by fold, each
    member's descriptions of the validation images. One process does this alone, so nothing here may gather.
    """
    recipe = run.read_recipe()
    chosen = choose_mistakes(run.read_info().task, run.read_predictions(), split, recipe.mistakes_per_class)
    chosen, notices = without_burned_in(chosen, burned_in)
    size = _TRAINING_SAMPLE * (_TIMES_MORE_ON_A_GPU if feed.device.type == "cuda" else 1) // len(validation)
    mistakes = []
    novelty: dict[str, Novelty] = {}
    for fold, held_out in validation.items():
        scorer = Scorer(run, fold, feed.device)
        rows, wrong = of_fold(split, fold), of_fold(chosen, fold)
        training = _sample(rows[rows["split"] == "train"], max(_LEAST_PER_FOLD, size))
        scores = scorer.score_with(partial(_in_batches, feed, training, scorer.batch_size))
        if recipe.split.protocol and not novelty:  # of the first fold
            run.write_feature_map(_feature_map(scorer, training, scores))
        for member, *described in zip(scorer.model.members, scores.descriptions, held_out, strict=True):
            novelty[member.prefix] = Novelty.fit(*described)
        mistakes += picture_mistakes(wrong, scorer, [feed])
    write_novelty(run, novelty)
    run.write_mistakes(sorted(mistakes, key=lambda mistake: -mistake.probability))
    return notices


def _sample(rows: pd.DataFrame, size: int) -> pd.DataFrame:
    """Classes take turns, so that a rare disease does not count as unusual, and so do the groups within a class."""
    rows = rows.sample(frac=1, random_state=0)
    rows = rows.iloc[np.argsort(rows.groupby("group").cumcount().to_numpy(), kind="stable")]
    return rows.iloc[np.argsort(rows.groupby("label").cumcount().to_numpy(), kind="stable")[:size]].sort_index()


def _in_batches(feed: Feed, rows: pd.DataFrame, size: int, _member: int, network: nn.Module) -> Tensor:
    return torch.cat([network(feed(batch) / 255) for batch in torch.tensor(rows.index.to_numpy()).split(size)])


@torch.no_grad()
def _feature_map(scorer: Scorer, rows: pd.DataFrame, scores: Scores) -> pd.DataFrame:
    """Each image's logit for its own class, its cosine to that class's centre in the sample, and its t-SNE place."""
    truths = torch.from_numpy(scorer.task.truths(rows["label"])).float()
    first = scorer.members[0]
    points = as_units(torch.from_numpy(scores.embeddings[:, : first.width]), first.head.unit_parts)
    centres = truths.T @ points  # sums: a cosine ignores their length
    layout = TSNE(perplexity=min(30, (len(rows) - 1) / 3), metric="cosine", max_iter=500, random_state=0)
    tsne_x, tsne_y = layout.fit_transform(points.numpy()).T
    return rows[["id", "label"]].assign(
        logit=(scores.own_logits * truths.numpy()).sum(1),
        cosine=cosine_similarity(points, truths @ centres).numpy(),
        tsne_x=tsne_x,
        tsne_y=tsne_y,
    )
