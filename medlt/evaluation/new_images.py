"""External validation: a trained model, with its calibration and thresholds frozen, on other data."""

import pandas as pd

from medlt.evaluation.applied_model import AppliedModel
from medlt.run.contents import of_fold, with_split
from medlt.run.folder import Run
from medlt.run.notices import Notice


def evaluate_model(applied: AppliedModel) -> Run:
    """The source's validation rows stand above the new test rows, so that the report sets the same thresholds."""
    scorer, source, tested, validation = applied.scorer, applied.source, applied.rows, applied.validation
    predictions = scorer.prediction_rows(tested, applied.score())
    internal = of_fold(with_split(source.read_predictions(), source.read_split()), applied.fold)
    internal, notices = internal[internal["split"] == "test"], []
    models = [scorer.model.model_copy(update={"fold": None})] if applied.fold else scorer.info.models
    if "fold" in validation and validation["fold"].nunique() > 1:  # folds can validate on the same image
        validation = validation.assign(id=validation["fold"].map("fold{:03}:".format) + validation["id"])
    if scorer.folds > 1 and scorer.info.kind == "training":
        message = (
            f"The probabilities are the mean of {scorer.folds} folds' models. The thresholds come from the "
            "validation cases of all folds, each scored by its own fold's model."
        )
        notices.append(Notice(kind="ensemble", level="note", message=message))
    while validation["id"].isin(tested["id"]).any():  # a prefix keeps the ids' order
        validation = validation.assign(id="val:" + validation["id"])
    stated = validation.assign(label=scorer.task.label_columns(validation["label"])["label"].to_numpy())

    with applied.new_run("scored by", predictions, notices, kind="evaluation", models=models) as run:
        run.write_split(pd.concat([validation.reindex(columns=tested.columns, fill_value=""), tested]))
        run.write_predictions(pd.concat([stated.reindex(columns=predictions.columns, fill_value=""), predictions]))
        run.write_seen(applied.seen)
        if len(internal) and not scorer.info.provenance.held_out:  # a held-out site is not the model's own source
            run.write_internal(internal.drop(columns="fold", errors="ignore"))
    return run
