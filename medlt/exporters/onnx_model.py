"""A run's model as one ONNX graph: resizing, normalisation, network, calibration, decision and alarms."""

import json
import logging
import warnings
from importlib.metadata import version
from itertools import compress, cycle
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from medlt.devices import readable_tf32_flag
from medlt.errors import MedltError
from medlt.model.scorer import Scorer
from medlt.recipe.image_settings import ImageSettings
from medlt.run.alarms import Alarms

TOLERANCE = 1e-3
_OUTPUTS = ("probabilities", "predicted", "risks", "alarms")
_FIXED_POINT = 2**22  # Pillow's, for 8-bit pictures


def takes_any_size(image: ImageSettings) -> bool:
    """Otherwise the input's size is fixed, so that an unprepared image is refused rather than scored wrongly."""
    return image.spatial_dims == 2 and image.crop == "none"


def input_settings(model: Scorer, in_bundle: bool) -> dict[str, ImageSettings]:
    """The graph's inputs by name. Members that differ only in size share one, unless a bundle resizes for each."""
    only_size_differs = len({image.model_copy(update={"size": 0}) for image in model.inputs}) == 1
    shared = only_size_differs and takes_any_size(model.inputs[0]) and not in_bundle
    return {f"image_{n}" if n > 1 else "image": own for n, own in enumerate(model.inputs[: 1 if shared else None], 1)}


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
    """From uint8 images with the channels last, to `_OUTPUTS`. One that would have no column is left out.

    Where a case is several files, the batch is one case, and the number of each image's view may follow the images.
    """

    cutoffs: Tensor
    alarm_thresholds: Tensor

    def __init__(self, model: Scorer, alarms: Alarms) -> None:
        super().__init__()
        self.model, self.alarms, fitted = model, alarms, model.model
        self.rule = fitted.decision_rule
        thresholds = [alarms.thresholds[index] for index in alarms.with_threshold]
        self.register_buffer("cutoffs", torch.tensor(fitted.cutoffs, dtype=torch.float64))
        self.register_buffer("alarm_thresholds", torch.tensor(thresholds, dtype=torch.float64))
        self.names = list(compress(_OUTPUTS, [True, True, alarms.risk_columns, thresholds]))

    def forward(self, images: list[Tensor]) -> tuple[Tensor, ...]:
        pooling, views = self.model.pooling, torch.zeros_like(images[0].flatten(1)[:, 0], dtype=torch.long)
        if _takes_views(self.model):
            *images, views = images
        views = views[None] if pooling and pooling.joins_files else views[:, None]
        probabilities = self.model([_prepared(*pair) for pair in zip(cycle(images), self.model.inputs)], views)
        risks = [risk[:, None] for risk in self.alarms.risks(probabilities)]
        outputs = [probabilities.float(), self.model.task.answers(probabilities, self.cutoffs, self.rule)]
        if risks:
            outputs.append(torch.cat(risks, 1).float())
        if chosen := self.alarms.with_threshold:
            outputs.append(torch.cat([*risks, probabilities], 1)[:, chosen] >= self.alarm_thresholds)
        return tuple(outputs)


def _takes_views(model: Scorer) -> bool:
    return bool(model.pooling and len(model.pooling.views) > 1)


def _prepared(image: Tensor, settings: ImageSettings) -> Tensor:
    pixels = image.permute(0, image.ndim - 1, *range(1, image.ndim - 1))
    if takes_any_size(settings):
        pixels = resize_like_pillow(pixels.double(), settings.size).transpose(2, 3)
        pixels = resize_like_pillow(pixels, settings.size).transpose(2, 3)
    return pixels.float() / 255


def to_onnx(model: Scorer, alarms: Alarms, inputs: dict[str, ImageSettings], description: dict[str, Any]) -> bytes:
    """The file's content, once ONNX Runtime has been seen to agree with torch. Each metadata value is JSON."""
    exported, log = _Exported(model, alarms).eval(), logging.getLogger("torch.onnx")
    axes = [["batch", "height", "width"] if takes_any_size(own) else ["batch"] for own in inputs.values()]
    axes += [["batch"]] * _takes_views(model)
    level = log.level
    log.setLevel(logging.ERROR)  # it lists optional packages that are absent
    try:
        with warnings.catch_warnings(action="ignore"), readable_tf32_flag():
            program = torch.onnx.export(
                exported,
                ([*(example := _noise(model, inputs, images=2, margin=5)).values()],),
                input_names=list(example),
                output_names=exported.names,
                dynamic_shapes=([dict.fromkeys(range(len(own)), torch.export.Dim.DYNAMIC) for own in axes],),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise MedltError(f"This model's backbone cannot be written as ONNX: {cause}") from error
    finally:
        log.setLevel(level)
    assert program is not None
    proto = program.model_proto
    proto.producer_name, proto.producer_version = "medlt", version("medlt")
    for node in proto.graph.node:
        del node.metadata_props[:]  # stack traces, with paths of this computer
    rows = [] if model.pooling and model.pooling.joins_files else ["batch"]  # a case has one row
    for value, names in [*zip(proto.graph.input, axes, strict=True), *((own, rows) for own in proto.graph.output)]:
        for axis, name in enumerate(names):  # ONNX takes axes of one name to be equally long
            suffix = value.name.removeprefix("image") if axis else ""
            value.type.tensor_type.shape.dim[axis].dim_param = name + suffix
    for key, fact in description.items():
        proto.metadata_props.add(key=key, value=json.dumps(fact))
    content = proto.SerializeToString()
    _require_agreement(exported, inputs, content)
    return content


def _noise(model: Scorer, inputs: dict[str, ImageSettings], images: int, margin: int) -> dict[str, Tensor]:
    batches, random = {}, np.random.default_rng(0)
    for name, settings in inputs.items():
        shape, channels = settings.spatial_shape, settings.input_shape[0]
        shape = (shape[0] + margin, shape[1] + 2 * margin) if takes_any_size(settings) else shape
        batches[name] = torch.from_numpy(random.integers(0, 256, (images, *shape, channels), dtype=np.uint8))
    return batches | ({"view": torch.arange(images) % 2} if _takes_views(model) else {})


@torch.no_grad()
def _require_agreement(exported: _Exported, inputs: dict[str, ImageSettings], content: bytes) -> None:
    from onnxruntime import InferenceSession

    session = InferenceSession(content, providers=["CPUExecutionProvider"])
    for images, margin in ((1, 0), (3, 11)):
        noise = _noise(exported.model, inputs, images, margin)
        (found,) = session.run(["probabilities"], {name: own.numpy() for name, own in noise.items()})
        if not (gap := np.abs(found - exported([*noise.values()])[0].numpy()).max()) <= TOLERANCE:
            raise MedltError(
                f"Nothing was exported: ONNX Runtime's probabilities differ from medlt's by {gap:.2g}, "
                f"and at most {TOLERANCE:g} is allowed."
            )
