"""External validation: a trained model, with its calibration and thresholds frozen, on other data."""

import pandas as pd

from medlt.evaluation.applied_model import AppliedModel
from medlt.run.folder import Run
from medlt.run.notices import Notice
from medlt.run.sharing import of_fold


def evaluate_model(applied: AppliedModel) -> Run:
    """The source's validation rows stand above the new test rows, so that the report sets the same thresholds."""
    scorer, tested = applied.scorer, applied.rows
    predictions = scorer.prediction_rows(tested, scorer.score_logits(applied.score()))
    split, scored = (of_fold(table, applied.fold) for table in (applied.split, applied.predictions))
    keys = list(split.filter(["fold", "id", "split"]))
    internal = scored[scored["split"] == "test"].drop(columns="label").merge(split[[*keys, "label", "group"]], on=keys)
    pooled = "fold" in split and applied.fold is None
    message = (
        f"The probabilities are the mean of {len(scorer.members)} folds' models. The thresholds come from the "
        "validation cases of all folds, each scored by its own fold's model."
    )
    notices = [Notice(kind="ensemble", level="note", message=message)] if pooled else []
    with applied.new_run("evaluation", "scored by", predictions, notices) as run:
        run.write_split(_below_validation(split, tested, pooled))
        run.write_predictions(_below_validation(scored, predictions, pooled))
        if len(internal) and not scorer.info.provenance.held_out:  # a held-out site is not the model's own source
            run.write_internal(internal.drop(columns="fold", errors="ignore"))
    return run


def _below_validation(source: pd.DataFrame, tested: pd.DataFrame, pooled: bool) -> pd.DataFrame:
    """Where ids would repeat, every validation id gets a prefix that keeps their order."""
    validation = source[source["split"] == "val"]
    if pooled:
        validation = validation.assign(id=validation["fold"].map("fold{:03}:".format) + validation["id"])
    while validation["id"].isin(tested["id"]).any():
        validation = validation.assign(id="val:" + validation["id"])
    return pd.concat([validation.reindex(columns=tested.columns, fill_value=""), tested], ignore_index=True)
