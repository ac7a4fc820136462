"""A run's model as one ONNX graph: resizing, normalisation, network, calibration, decision and alarms."""

import json
import logging
import warnings
from importlib.metadata import version
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from medlt.data.images.reading import describe_preprocessing
from medlt.errors import MedltError
from medlt.model.scorer import Scorer
from medlt.recipe.image_settings import ImageSettings
from medlt.reporting.wording import DISCLAIMER
from medlt.run.alarms import Alarms

TOLERANCE = 1e-3
_OUTPUTS = ("probabilities", "predicted", "risks", "alarms")
_FIXED_POINT = 2**22  # Pillow's, for 8-bit pictures


def takes_any_size(image: ImageSettings) -> bool:
    """Otherwise the input's size is fixed, so that an unprepared image is refused rather than scored wrongly."""
    return image.spatial_dims == 2 and image.crop == "none"


def resize_like_pillow(pixels: Tensor, size: int) -> Tensor:
    """Pillow's antialiased bilinear filter along the last axis, with its rounding, on whole numbers in float64.

    ONNX's own Resize rounds differently, and one grey level moves probabilities by more than the tolerance.
    """
    places = torch.arange(pixels.shape[-1]).double() + 0.5
    scale = (places[-1] + 0.5) / size
    centres = (torch.arange(size).double() + 0.5) * scale
    weights = (1 - (places[:, None] - centres).abs() / scale.clamp(min=1)).clamp(min=0)
    weights = _rounded(weights / weights.sum(0) * _FIXED_POINT)
    return _rounded(pixels @ weights / _FIXED_POINT).clamp(max=255)


def _rounded(values: Tensor) -> Tensor:
    return (values + 0.5).long().double()


class _Exported(nn.Module):
    """From uint8 images with the channels last, to `_OUTPUTS`. One that would have no column is left out."""

    cutoffs: Tensor
    alarm_thresholds: Tensor

    def __init__(self, model: Scorer, alarms: Alarms, with_alarms: bool) -> None:
        super().__init__()
        self.model, self.alarms, rule = model, alarms, model.recipe.decision_rule
        self.register_buffer("cutoffs", torch.tensor(model.cutoffs if rule == "balanced" else model.task.neutral_prior))
        thresholds = [alarms.thresholds[index] for index in alarms.with_threshold]
        self.register_buffer("alarm_thresholds", torch.tensor(thresholds, dtype=torch.float64))
        self.names = list(compress(_OUTPUTS, [True, True, alarms.risk_columns, thresholds]))
        self.names = self.names if with_alarms else self.names[:2]  # programs unpack these two by position

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        settings, pixels = self.model.recipe.image, image.permute(0, image.ndim - 1, *range(1, image.ndim - 1))
        if takes_any_size(settings):
            pixels = resize_like_pillow(pixels.double(), settings.size).transpose(2, 3)
            pixels = resize_like_pillow(pixels, settings.size).transpose(2, 3)
        probabilities = self.model(pixels.float() / 255)
        risks = [risk[:, None] for risk in self.alarms.risks(probabilities)]
        outputs = [probabilities.float(), self.model.task.answers(probabilities, self.cutoffs)]
        if risks:
            outputs.append(torch.cat(risks, 1).float())
        if chosen := self.alarms.with_threshold:
            outputs.append(torch.cat([*risks, probabilities], 1)[:, chosen] >= self.alarm_thresholds)
        return tuple(outputs[: len(self.names)])


def describe_model(model: Scorer, alarms: Alarms) -> dict[str, Any]:
    """The file's metadata. It holds no path and no patient's id."""
    recipe, names = model.recipe, {disease.code: disease.name for disease in model.info.card.classes}
    channels, *shape = recipe.input_shape
    meaning = "stacked in the order of training" if recipe.image.stacked else "grey" if channels == 1 else "RGB"
    if takes_any_size(recipe.image):
        needs = (
            f"uint8 (batch, height, width, {channels}), channels {meaning}, at the original size, decoded as a viewer "
            "shows it: EXIF rotation and any DICOM window applied. The graph resizes and normalises."
        )
    else:
        needs = (
            f"uint8 (batch, {', '.join(map(str, shape))}, {channels}), channels {meaning}, already prepared as "
            "'preprocessing' says. The graph only normalises."
        )
    thresholds = model.task.thresholds(model.cutoffs, recipe.decision_rule)
    return {
        "classes": model.info.classes,
        "class_names": [names[code] for code in model.info.classes],
        "probability_columns": model.task.probability_columns,
        "input": f"{needs} {model.projections}".strip(),
        "preprocessing": describe_preprocessing(recipe.image),
        "image_settings": recipe.image.model_dump(mode="json"),
        "calibration": [
            member.fitted.model_dump(include={"fold", "temperature", "offsets"}) for member in model.members
        ],
        "prevalence": model.prevalence.tolist(),
        "decision_rule": recipe.decision_rule,
        "task": model.info.card.task,
        "activation": model.task.activation,
        "thresholds": None if thresholds is None else thresholds.tolist(),
        "sensitivity": alarms.sensitivity,
        "alarms": alarms.description(),
        "risk_columns": alarms.risk_columns,
        "alarm_columns": [alarms.columns[index] for index in alarms.with_threshold],
        "outputs": "probabilities: already calibrated, at 'prevalence'. "
        + ("predicted: an index into classes. " if thresholds is None else "predicted: true for each finding called. ")
        + "risks and alarms, in a bundle or with --alarms: a column for each of 'risk_columns' and 'alarm_columns', "
        "where there are any. An alarm sounds when the risk of its 'classes' reaches its 'threshold'.",
        "synthetic": model.info.card.synthetic,
        "note": "; ".join(model.caveats),
        "licence": model.info.card.licence,
        "disclaimer": DISCLAIMER,
    }


def to_onnx(model: Scorer, alarms: Alarms, description: dict[str, Any], with_alarms: bool) -> bytes:
    """The file's content, once ONNX Runtime has been seen to agree with torch. Each metadata value is JSON."""
    exported, free = _Exported(model, alarms, with_alarms).eval().requires_grad_(False), torch.export.Dim.DYNAMIC
    axes = {0: "batch", 1: "height", 2: "width"} if takes_any_size(model.recipe.image) else {0: "batch"}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists optional packages that are absent
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                exported,
                (_probe(model, images=2, margin=5),),
                input_names=["image"],
                output_names=exported.names,
                dynamic_shapes=(dict.fromkeys(axes, free),),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise MedltError(f"The backbone '{model.recipe.backbone}' cannot be written as ONNX: {cause}") from error
    assert program is not None
    proto = program.model_proto
    proto.producer_name, proto.producer_version = "medlt", version("medlt")
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with paths of this computer
    for axis, name in axes.items():
        proto.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    for output in proto.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = "batch"
    for key, value in description.items():
        proto.metadata_props.add(key=key, value=json.dumps(value))
    content = proto.SerializeToString()
    _require_agreement(exported, content)
    return content


def _probe(model: Scorer, images: int, margin: int) -> Tensor:
    channels, *shape = model.recipe.input_shape
    if takes_any_size(model.recipe.image):
        shape = [shape[0] + margin, shape[1] + 2 * margin]
    return torch.from_numpy(np.random.default_rng(0).integers(0, 256, (images, *shape, channels), dtype=np.uint8))


@torch.no_grad()
def _require_agreement(exported: _Exported, content: bytes) -> None:
    from onnxruntime import InferenceSession

    session = InferenceSession(content, providers=["CPUExecutionProvider"])
    for images, margin in ((1, 0), (3, 11)):
        probe = _probe(exported.model, images, margin)
        gap = np.abs(session.run(["probabilities"], {"image": probe.numpy()})[0] - exported(probe)[0].numpy()).max()
        if not gap <= TOLERANCE:
            raise MedltError(
                f"Nothing was exported: ONNX Runtime's probabilities differ from medlt's by {gap:.2g}, "
                f"and at most {TOLERANCE:g} is allowed."
            )
