"""Store a tiny run of every kind, on synthetic images, with what the installed medlt makes of it.

Run it once with each release whose format is new, and never again for that format. Keep the data, and the kinds that
are new or are stored differently:

    python tests/stored_runs/store.py tests/stored_runs/versionN/kinds
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import nibabel
import numpy as np
import pandas as pd
import torch
import transformers
from monai.networks.nets import resnet10
from PIL import Image
from safetensors.torch import save_file

import medlt
from medlt.training.checkpoint import Checkpoint

COUNTS = {"common": 24, "middling": 16, "rare": 12}
SHARED = {"pretrained": False, "image.size": 32, "epochs": 4, "batch_size": 12, "mistakes_per_class": 1}
SHARED |= {"optimizer": "sgd", "learning_rate": 0.01, "precision": "float32"}
ENCODERS = {
    "vit": {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 32}
    | {"image_size": 32, "patch_size": 8},
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 8, 16], "depths": [1, 1, 1], "layer_type": "basic"},
}
RESNET, VIT = {"backbone": "./resnet"}, {"backbone": "./vit"}
FROZEN = {"trainable_blocks": 2, "cached_views": 2, "patch_dropout": 0.25, "max_images_per_class": 12}
QUEUE = {"method_options.queue_size": 24, "method_options.embedding_size": 8}
ADAPTERS = {"adapter_rank": 2, "patch_dropout": 0.25}
MEMBERS = {"members": [VIT | ADAPTERS | {"image.size": 48}, VIT | {"method": "probe", "epochs": 0}], "refit": True}
# Each kind's settings, and how many epochs its interrupted copy has done.
KINDS = {
    "plain": ({"method": "ce", "backbone": "test_resnet"}, None),
    "cosine": (RESNET | {"method": "ldam", "learning_rate": 0.001}, 3),
    "de-confounded": (RESNET | {"method": "tde", "decision_rule": "accuracy"}, 2),
    "experts": (RESNET | {"method": "ride", "learning_rate": 0.001}, 2),
    "two-branches": (RESNET | {"method": "bbn"}, 2),
    "second-stage": (RESNET | {"method": "lws", "method_options.extra_epochs": 0.5}, 5),
    "contrastive": (RESNET | QUEUE | {"method": "paco", "optimizer": "adamw", "learning_rate": 0.003}, 2),
    "ifl": (VIT | {"method": "tade", "ifl": True, "learning_rate": 0.001}, 3),
    "frozen-blocks": (VIT | FROZEN | QUEUE | {"method": "bpaco"}, 2),
    "frozen-timm-blocks": (FROZEN | QUEUE | {"method": "bpaco", "backbone": "test_vit"}, None),
    "folds": (RESNET | {"method": "balanced-softmax", "split.folds": 3}, 6),
    "adapters": (VIT | ADAPTERS | QUEUE | {"method": "bpaco", "probe": "start"}, 2),
    "timm-adapters": (ADAPTERS | {"method": "balanced-softmax", "backbone": "test_vit"}, None),
    "probe": (VIT | {"method": "probe", "epochs": 0}, None),
    "probe-kept": (VIT | {"method": "ride", "probe": "floor", "learning_rate": 1e-7}, None),
    "adjusted": (RESNET | {"method": "logit-adjust", "follow_ifl_code": True}, None),
    "multi-label": (RESNET | {"method": "logit-adjust", "split.val": 0.25}, 2),
    "multi-label-folds": (RESNET | {"method": "asl", "split.val": 0.25, "split.folds": 2}, None),
    "own-method": (RESNET | {"method": "own_method:TwoLayers"}, 2),
    "members": (RESNET | MEMBERS | {"method": "balanced-softmax", "optimizer": "adamw", "learning_rate": 0.001}, 6),
    "grades": (RESNET | {"method": "ce", "data.grades": list(COUNTS), "grade_smoothing": 0.1}, None),
    "slices": (RESNET | {"method": "ce", "image.slices": 3}, None),
    "volumes": ({"method": "ce", "backbone": "resnet10", "weights": "thin.safetensors", "image.volume_size": 16}, None),
}
# Each run that trains nothing: its job, the kind that it starts from, and its table.
APPLIED = {
    "evaluated": (medlt.evaluate, "contrastive", "labels.csv"),
    "evaluated-folds": (medlt.evaluate, "folds", "labels.csv"),
    "calibrated": (medlt.calibrate, "cosine", "labels.csv"),
    "calibrated-folds": (medlt.calibrate, "folds", "labels.csv"),
    "calibrated-multi-label": (medlt.calibrate, "multi-label", "findings.csv"),
}
SHARED_FILES = ("model.json", "model.safetensors", "novelty.safetensors")


def make_data(folder, seed, suffix):
    """Noise that is brighter in one third for each class, with two images for each patient."""
    random, rows = np.random.default_rng(seed), []
    folder.mkdir()
    for place, (label, count) in enumerate(COUNTS.items()):
        for number in range(count):
            name, patient = f"{folder.name}-{len(rows)}{suffix}", f"{folder.name}-{label}-{number // 2}"
            if suffix == ".png":
                pixels = random.integers(0, 200, (32, 32, 3), dtype=np.uint8)
                pixels[..., place] += np.uint8(random.integers(5, 50))
                Image.fromarray(pixels).save(folder / name)
            else:
                voxels = random.integers(0, 200, (12, 12, 12), dtype=np.int16)
                voxels[4 * place : 4 * place + 4] += 100
                nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(folder / name)
            rows.append({"image": name, "label": label, "patient_id": patient, "sex": "FM"[number // 2 % 2]})
    table = pd.DataFrame(rows)
    table.to_csv(folder / "labels.csv", index=False)
    findings = table["label"].map({"common": "No Finding", "middling": "Mass", "rare": "Effusion|Mass"})
    table.assign(label=findings.mask(table.index < 6, "Effusion")).to_csv(folder / "findings.csv", index=False)


def make_backbones():
    """The 3D network has four live channels in each layer, so that its 57 MB compress to almost nothing."""
    torch.manual_seed(0)
    for kind, config in ENCODERS.items():
        transformers.AutoConfig.for_model(kind, **config).save_pretrained(kind)
        Path(kind, "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.4] * 3, "image_std": [0.3] * 3}))
    weights = resnet10(spatial_dims=3, n_input_channels=1, conv1_t_stride=2, feed_forward=False).state_dict()
    for name, tensor in weights.items():
        if name.endswith(("weight", "bias")):
            tensor[4:] = 0
        if tensor.ndim > 1:
            tensor[:, 4:] = 0
    save_file(weights, "thin.safetensors")


def interrupt(epochs, **arguments):
    save, saved = Checkpoint.save, []

    def save_then_stop(checkpoint, path):
        saved.append(save(checkpoint, path))
        if len(saved) == epochs:
            raise KeyboardInterrupt

    with (
        patch.object(Checkpoint, "save", save_then_stop),
        patch("medlt.training.folds._TRAINING_PER_CHECKPOINT_TIME", 0),
        suppress(KeyboardInterrupt),
    ):
        medlt.train(**arguments)


def record(kind, images):
    run = Path(kind, "finished")
    medlt.predict(run, images, out=Path(kind, "predicted.csv"), sensitivity=0.5, device="cpu")
    medlt.report(run, formats=["html", "json"])
    shutil.move(run / "report/metrics.csv", kind)
    shutil.move(run / "report/report.json", kind)
    shutil.rmtree(run / "report")
    (run / ".report-digests.json").unlink()


def main(out):
    for name, seed, suffix in (("pictures", 0, ".png"), ("others", 1, ".png"), ("scans", 2, ".nii.gz")):
        make_data(Path(name), seed, suffix)
    make_backbones()
    Path("empty.yaml").write_text("format_version: 1\n")
    for kind, (settings, stop) in KINDS.items():
        data = "scans" if kind in ("slices", "volumes") else "pictures"
        table = "findings.csv" if kind.startswith("multi-label") else "labels.csv"
        arguments = {"dataset": f"{data}/{table}", "recipe": "empty.yaml", "settings": SHARED | settings}
        medlt.train(**arguments, device="cpu", out=f"{kind}/finished")
        if stop:
            interrupt(stop, **arguments, device="cpu", out=f"{kind}/interrupted")
        record(kind, "others" if data == "pictures" else data)
    for kind, (job, source, table) in APPLIED.items():
        job(f"{source}/finished", f"others/{table}", device="cpu", out=f"{kind}/finished")
        record(kind, "others")
    medlt.predict("folds/finished", "others", out="folds/predicted-fold-2.csv", fold=2, sensitivity=0.5, device="cpu")
    Path("shared/finished").mkdir(parents=True)
    for name in SHARED_FILES:
        shutil.copy(Path("folds/finished", name), "shared/finished")
    medlt.predict("shared/finished", "others", out="shared/predicted.csv", sensitivity=0.5, device="cpu")

    out.mkdir(parents=True)
    archives = {kind: [kind] for kind in [*KINDS, *APPLIED, "shared"]} | {"data": ["pictures", "others", "scans"]}
    for name, folders in archives.items():
        with tarfile.open(out / f"{name}.tar.xz", "w:xz") as archive:
            for folder in folders:
                archive.add(folder)


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory(prefix="stored-") as scratch:
        os.environ["MEDLT_CACHE"] = str(Path(scratch, "cache"))
        os.chdir(scratch)
        main(target)
