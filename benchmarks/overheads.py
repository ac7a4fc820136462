"""What BPaCo's loss, IFL and prediction cost beyond the network, on synthetic images.

python benchmarks/overheads.py [loss] [ifl] [predict] [long-run]
"""

import os
import sys
import tempfile
from pathlib import Path

import torch
from workload import alternate, seconds, session_for, write_jpegs

import medlt
from medlt.backbones.factory import build_backbone
from medlt.devices import autocast_dtype, choose_device, training_on
from medlt.methods.base import Batch
from medlt.methods.registry import build_method
from medlt.model.scorer import Scorer
from medlt.recipe.schema import Recipe
from medlt.run.folder import Run
from medlt.training.folds import next_fold
from medlt.training.optimisation import build_optimizers

DEVICE = choose_device()
ON_CPU = DEVICE.type == "cpu"


def loss(scratch: Path) -> None:
    """The heads, both contrastive terms and a full queue of 8,192 keys, forward and backward, against a whole step."""
    recipe, size = Recipe(method_options={"queue_size": 8192}), 16 if ON_CPU else 128
    method = build_method(recipe, build_backbone("resnet50", (3, 224, 224)), torch.arange(1, 8)).to(DEVICE)
    method.backbone.lay_out()
    method.backbone.set_precision(autocast_dtype(DEVICE, "auto"))
    optimizer = build_optimizers(method, recipe)[0]
    with DEVICE:
        method.queue.push(torch.nn.functional.normalize(torch.randn(8192, 128)), torch.randint(7, (8192,)))
        labels, features = torch.randint(7, (size,)), torch.randn(2 * size, 2048, requires_grad=True)
        batch = Batch(torch.rand(2 * size, 3, 224, 224), labels, torch.eye(7)[labels])

    def step() -> None:
        method(batch).backward()
        optimizer.step()

    step()
    times = alternate({"loss": lambda: method.loss(features, batch).backward(), "step": step}, 3 if ON_CPU else 30)
    print(f"BPaCo's loss and queue: {times['loss'] / times['step']:.1%} of a ResNet-50 step at batch {size}")


def ifl(scratch: Path) -> None:
    """Twenty epochs of `ce`, the cheapest method, taking turns epoch by epoch."""
    folder = write_jpegs(scratch / "ifl", 180 if ON_CPU else 5000, (128, 128))
    settings = {"method": "ce", "epochs": 20} | ({"image.size": 64} if ON_CPU else {})
    loops = [next_fold(session_for(folder, settings | {"ifl": ifl}), None).loop for ifl in (False, True)]
    for _ in zip(*(loop.epochs() for loop in loops), strict=True):
        pass
    plain, wrapped = (sum(row["seconds"] for row in loop.history[1:]) for loop in loops)  # the first warms up
    print(f"IFL adds {wrapped / plain - 1:.1%} to a 20-epoch run")


def predict(scratch: Path) -> None:
    for backbone, size, count in (("facebook/dinov2-small", 224, 64), ("resnet18", 112, 640)):
        _predict(scratch / str(size), backbone, size, count if ON_CPU else 6400)


def _predict(scratch: Path, backbone: str, size: int, count: int) -> None:
    """From 600x450 JPEG files to the table, against the forward pass on a batch already on the device."""
    folder = scratch / "predict"
    settings = {"backbone": backbone, "image.size": size, "pretrained": False, "mistakes_per_class": 0}
    small = write_jpegs(scratch / "small", 40)
    run = Run.open(medlt.train(small, method="ce", epochs=1, settings=settings, out=scratch / "run"))
    predictor, model = medlt.load(run.path), Scorer(run, None, DEVICE)
    images = torch.rand(model.batch_size, *model.inputs[0].input_shape, device=DEVICE)
    write_jpegs(folder, count)

    @torch.no_grad()
    def forward() -> None:
        for _ in range(count // len(images)):
            model.members[0](images)

    times = alternate({"forward": forward, "predict": lambda: predictor.predict([folder])}, 3)
    share = times["forward"] / times["predict"]
    print(f"predict with {backbone}: {count / times['predict']:.0f} images/s, {share:.0%} of the forward pass")


def long_run(scratch: Path) -> None:
    """For a GPU: ResNet-50, BPaCo, 224 px, 100 epochs of 7,000 images, with caching and scoring."""
    folder, settings = write_jpegs(scratch / "long", 10_000), {"pretrained": False, "batch_size": 256}
    time = seconds(
        lambda: medlt.train(folder, recipe="standard", epochs=100, settings=settings, out=scratch / "long-run")
    )
    print(f"100 epochs of 7,000 images: {time / 60:.1f} minutes")


if __name__ == "__main__":
    parts = {"loss": loss, "ifl": ifl, "predict": predict, "long-run": long_run}
    with tempfile.TemporaryDirectory() as temporary, training_on(DEVICE):
        os.environ["MEDLT_CACHE"] = f"{temporary}/cache"
        for name in sys.argv[1:] or [name for name in parts if name != "long-run" or not ON_CPU]:
            parts[name](Path(temporary))
