"""What the report and prediction need from the images, stored with the run while they are at hand."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from sklearn.manifold import TSNE
from torch.nn.functional import cosine_similarity

from medlt.model.heads import as_units
from medlt.model.mistakes import choose_mistakes, picture_mistakes, without_burned_in
from medlt.model.novelty import Novelty, write_novelty
from medlt.model.scorer import Scorer, Scores
from medlt.run.contents import of_fold
from medlt.run.folder import Run
from medlt.run.notices import Notice
from medlt.training.session import Session

_TRAINING_SAMPLE = 240  # images, shared among the folds; each costs a forward pass
_LEAST_PER_FOLD = 60
_TIMES_MORE_ON_A_GPU = 5


def training_sample_size(folds: int, on_cuda: bool = False, mean_size: float = 1) -> int:
    """Fewer where each row is a case of `mean_size` pictures."""
    pictures = _TRAINING_SAMPLE * (_TIMES_MORE_ON_A_GPU if on_cuda else 1) // folds
    return int(max(_LEAST_PER_FOLD / min(mean_size, 2), pictures / mean_size))


def record_evidence(run: Run, session: Session, validation: dict[int | None, Sequence[np.ndarray]]) -> list[Notice]:
    """`validation` holds, by fold, each member's descriptions of the validation images.

    One process does this alone, so nothing here may gather.
    """
    recipe, split, device = session.recipe, session.split, session.feed.device
    chosen = choose_mistakes(session.info.task, run.read_predictions(), split, recipe.mistakes_per_class)
    chosen, notices = without_burned_in(chosen, session.burned_in)
    size, mistakes = training_sample_size(len(validation), device.type == "cuda", session.feed.mean_size), []
    novelty: dict[str, Novelty] = {}

    def scored(scorer: Scorer, rows: pd.DataFrame) -> Scores:
        return scorer.score_rows([*map(session.feed_for, scorer.inputs)], torch.tensor(rows.index.to_numpy()))

    def fit_novelty(scorer: Scorer, rows: pd.DataFrame, held_out: Sequence[np.ndarray]) -> tuple[pd.DataFrame, Scores]:
        scores = scored(scorer, training := _sample(rows[rows["split"] == "train"], size))
        for member, *described in zip(scorer.model.members, scores.descriptions, held_out, strict=True):
            novelty[member.prefix] = Novelty.fit(*described)
        return training, scores

    for place, (fold, held_out) in enumerate(validation.items()):
        scorer = Scorer(run, fold, device)
        sample = fit_novelty(scorer, of_fold(split, fold), held_out)
        if recipe.split.protocol and not place:
            run.write_feature_map(_feature_map(scorer, *sample))
        mistakes += picture_mistakes(of_fold(chosen, fold), scorer, [*map(session.feed_for, scorer.inputs)])
    if session.info.refitted:  # it has seen every image, but the validation images are still outside the sample
        scorer, rows = Scorer(run.deployed(), None, device), of_fold(split, 1)
        fit_novelty(scorer, rows, scored(scorer, rows[rows["split"] == "val"]).descriptions)
    write_novelty(run, novelty)
    run.write_mistakes(sorted(mistakes, key=lambda mistake: -mistake.probability))
    return notices


def _sample(rows: pd.DataFrame, size: int) -> pd.DataFrame:
    """Classes take turns, so that a rare disease does not count as unusual, and so do the groups within a class."""
    rows = rows.sample(frac=1, random_state=0)
    rows = rows.iloc[np.argsort(rows.groupby("group").cumcount().to_numpy(), kind="stable")]
    return rows.iloc[np.argsort(rows.groupby("label").cumcount().to_numpy(), kind="stable")[:size]].sort_index()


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
