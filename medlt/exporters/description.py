"""What an export says of itself. It holds no path and no patient's id."""

from typing import Any

from medlt.data.images.reading import describe_preprocessing
from medlt.exporters.onnx_model import takes_any_size
from medlt.model.scorer import Scorer
from medlt.recipe.image_settings import ImageSettings
from medlt.reporting.wording import DISCLAIMER
from medlt.run.alarms import Alarms


def describe_model(model: Scorer, alarms: Alarms, inputs: dict[str, ImageSettings]) -> dict[str, Any]:
    fitted, card = model.model, model.info.card
    thresholds = model.task.thresholds(fitted.cutoffs, fitted.decision_rule)
    return {
        "classes": card.codes,
        "class_names": [disease.name for disease in card.classes],
        "probability_columns": model.task.probability_columns,
        "input": " ".join(
            [*(f"{name}: {_describe_input(own)}" for name, own in inputs.items()), _cases(model), model.projections]
        )
        .replace("  ", " ")
        .strip(),
        "views": [view for view in model.pooling.views if len(model.pooling.views) > 1] if model.pooling else [],
        "preprocessing": " ".join(map(describe_preprocessing, model.inputs)),
        "image_settings": {name: own.model_dump(mode="json") for name, own in inputs.items()},
        "members": [
            {
                "backbone": own.model_dump()["backbone"]["name"],
                **own.model_dump(include={"share", "temperature", "offsets"}),
            }
            for own in fitted.members
        ],
        "calibration": fitted.model_dump(include={"temperature", "offsets", "risks"}),
        "prevalence": fitted.prevalence,
        "decision_rule": fitted.decision_rule,
        "task": card.task,
        "activation": model.task.activation,
        "thresholds": None if thresholds is None else thresholds.tolist(),
        "grades": card.grades,
        "grade_thresholds": fitted.thresholds if card.ordinal else None,
        "sensitivity": alarms.sensitivity,
        "alarms": alarms.description(),
        "risk_columns": alarms.risk_columns,
        "alarm_columns": [alarms.columns[index] for index in alarms.with_threshold],
        "outputs": "probabilities: already calibrated, at 'prevalence'. "
        + ("predicted: an index into classes. " if thresholds is None else "predicted: true for each finding called. ")
        + "risks and alarms: a column for each of 'risk_columns' and 'alarm_columns', "
        "where there are any. An alarm sounds when the risk of its 'classes' reaches its 'threshold'.",
        "synthetic": card.synthetic,
        "note": "; ".join(model.caveats),
        "licence": card.licence,
        "disclaimer": DISCLAIMER,
    }


def _cases(model: Scorer) -> str:
    if not (model.pooling and model.pooling.joins_files):
        return ""
    views = " view: int64 (batch), each image's index into 'views'." if len(model.pooling.views) > 1 else ""
    return f"The batch is one case's images, in any order and of one size, and each output has one row.{views}"


def _describe_input(image: ImageSettings) -> str:
    channels, shape = image.input_shape[0], image.spatial_shape
    meaning = "stacked in the order of training" if image.stacked else "grey" if channels == 1 else "RGB"
    if takes_any_size(image):
        return (
            f"uint8 (batch, height, width, {channels}), channels {meaning}, at the original size, decoded as a viewer "
            "shows it: EXIF rotation and any DICOM window applied. The graph resizes and normalises."
        )
    return (
        f"uint8 (batch, {', '.join(map(str, shape))}, {channels}), channels {meaning}, already prepared as "
        "'preprocessing' says. The graph only normalises."
    )
