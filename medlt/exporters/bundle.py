"""A MONAI bundle: the ONNX model, a config for MONAI's runner, and a copy of the code that reads images.

The copy is what makes DICOM windows, the fundus crop and volumes come out exactly as in training.
"""

import ast
import hashlib
import io
import json
import re
import tempfile
import uuid
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import torch

from medlt.files import write_bytes
from medlt.model.scorer import Scorer
from medlt.recipe.image_settings import ImageSettings

_SOURCES = Path(__file__).parents[2]
_RUNNER = "medlt.exporters.bundle_runner"
_REQUIRED = (
    *("filelock", "fire", "onnxruntime", "pandas", "pydantic", "pyyaml", "rich", "scipy"),
    *("imagecodecs", "nibabel", "pillow", "pydicom", "tifffile"),
)
_SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"
_NOT_FOR_MONAI_TO_EVALUATE = str.maketrans("$@%", "＄＠％")  # users' text must not become an expression or a macro

_README = """\
# Image classifier

{note}{disclaimer}

    pip install monai {packages}
    python -m monai.bundle run --config_file configs/inference.json --dataset_dir IMAGES --output_dir RESULTS

This writes `RESULTS/predictions.csv`, with the columns `path,predicted,p_<code>...,error,note`, and then each clinical
question's `risk_` and each question's and class's `alarm_`. An alarm aims for a sensitivity of {sensitivity:g}, and
is empty where the validation cases were too few to set it. `IMAGES` is a file or a folder, searched to any depth. For
channels in separate folders, pass `--datalist '[["FIRST", "SECOND"]]'`.

{preprocessing}

The probabilities are calibrated. `configs/metadata.json` lists the classes, the calibration and its prevalence, the
decision rule and the thresholds. The bundle runs `models/model.onnx`, and nothing is unpickled. `models/model.pt`
holds the same weights as a state dictionary of tensors, for `torch.load(file, weights_only=True)`.
"""


def write_bundle(out: Path, onnx: bytes, description: dict[str, Any], model: Scorer) -> None:
    """The folder appears whole or not at all."""
    note = f"**Note: {description['note']}.**\n\n" if description["note"] else ""
    package = f"bundle_{uuid.uuid4().hex[:12]}"  # Python imports a name once, so no two bundles may share one
    texts = {
        "configs/inference.json": json.dumps(_config(model, package, hashlib.sha256(onnx).hexdigest()), indent=2),
        "configs/metadata.json": json.dumps(_metadata(description, model), indent=2, ensure_ascii=False),
        "LICENSE": _licence(description["licence"]),
        "docs/README.md": _README.format(**description | {"note": note}, packages=" ".join(_REQUIRED)),
    }
    texts["configs/metadata.json"] = texts["configs/metadata.json"].translate(_NOT_FOR_MONAI_TO_EVALUATE)
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out.parent) as scratch:
        folder = Path(scratch, "bundle")
        write_bytes(folder / "models" / "model.onnx", onnx)
        write_bytes(folder / "models" / "model.pt", _state_dictionary(model))
        for name, text in (texts | _code(package)).items():
            write_bytes(folder / name, text.encode())
        if out.exists():
            out.rmdir()
        folder.rename(out)


def _state_dictionary(model: Scorer) -> bytes:
    """MONAI's specification requires it."""
    file = io.BytesIO()
    torch.save({name: tensor.contiguous() for name, tensor in model.state_dict().items()}, file)
    return file.getvalue()


def _config(model: Scorer, package: str, digest: str) -> dict[str, Any]:
    return {
        # After a change of working folder, Python still takes a relative bundle folder for the earlier one.
        "imports": ["$import importlib"],
        "initialize": ["$importlib.invalidate_caches()"],
        "dataset_dir": "images",
        "datalist": ["@dataset_dir"],
        "output_dir": "results",
        "batch_size": model.batch_size,
        "network": {"_target_": f"{package}.{_RUNNER}.Classifier", "digest": digest},
        "evaluator": {
            "_target_": f"{package}.{_RUNNER}.Evaluator",
            "network": "@network",
            "paths": "@datalist",
            "output_dir": "@output_dir",
            "batch_size": "@batch_size",
        },
        "run": ["$@evaluator.run()"],
    }


def _metadata(description: dict[str, Any], model: Scorer) -> dict[str, Any]:
    card, backbones = model.info.card, dict.fromkeys(member["backbone"] for member in description["members"])
    output = {"type": "probabilities", "format": "classes", "num_channels": len(card.codes), "spatial_shape": []}
    output |= {"dtype": "float32", "value_range": [0, 1], "is_patch_data": False}
    return {
        "schema": _SCHEMA,
        "version": "1.0.0",
        "monai_version": version("monai"),
        "pytorch_version": version("torch"),
        "numpy_version": version("numpy"),
        "required_packages_version": {name: version(name) for name in _REQUIRED if name != "fire"},
        "task": f"Classification: {card.modality or 'images'}",  # a title can be a table's file name
        "description": f"A classifier on {', '.join(backbones)}, trained with medlt. {description['note']}".strip(),
        "authors": "",
        "copyright": "",
        "intended_use": description["disclaimer"],
        "network_data_format": {
            "inputs": {
                name: _input_format(ImageSettings(**own), model) for name, own in description["image_settings"].items()
            },
            "outputs": {"probabilities": output | {"channel_def": {str(n): code for n, code in enumerate(card.codes)}}},
        },
        "model": description,
    }


def _input_format(image: ImageSettings, model: Scorer) -> dict[str, Any]:
    """MONAI's format has no word for the order of the axes, and assumes channels first."""
    channels, shape = image.input_shape[0], image.spatial_shape
    names = (
        model.info.projections if len(model.info.projections) == channels else [f"channel {n}" for n in range(channels)]
    )
    names = names if image.stacked else ["red", "green", "blue"] if channels == 3 else ["grey"]
    return {
        "type": "image",
        "format": "magnitude",
        "modality": model.info.card.modality or "n/a",
        "num_channels": channels,
        "spatial_shape": shape,
        "dtype": "uint8",
        "value_range": [0, 255],
        "is_patch_data": False,
        "channel_def": {str(number): name for number, name in enumerate(names)},
        "axes": "channels first for the config's `network`; channels last for models/model.onnx",
    }


def _code(package: str) -> dict[str, str]:
    """The runner and every module of medlt that it reaches. Their imports are pointed at the bundle's own package."""
    files, waiting = {f"{package}/__init__.py": ""}, [_RUNNER]
    while waiting:
        relative = Path(*waiting.pop().split(".")).with_suffix(".py")
        name = f"{package}/{relative.as_posix()}"
        if name in files or not (_SOURCES / relative).is_file():
            continue
        source = (_SOURCES / relative).read_text(encoding="utf-8")
        files[name] = re.sub(r"(?m)^( *from )medlt\b", rf"\g<1>{package}.medlt", source)
        files |= {f"{package}/{folder.as_posix()}/__init__.py": "" for folder in relative.parents[:-1]}
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "medlt":
                waiting += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    return files


def _licence(data_licence: str) -> str:
    code = next(file for file in distribution("medlt").files or () if file.name == "LICENSE").read_text()
    terms = f"whose terms are: {data_licence}" if data_licence else "whose terms its data card does not state"
    return (
        f"The weights in models/ were learned from data {terms}. Those terms, and the licence of the pretrained "
        f"backbone, may limit their use.\n\nThe bundle's code is part of medlt, under this licence:\n\n{code}"
    )
