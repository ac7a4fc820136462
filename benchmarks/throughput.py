"""Training speed against the hardware's limit and against stock pipelines, on synthetic 600x450 JPEG files.

python benchmarks/throughput.py [--batches N] [--rounds N] [--set KEY=VALUE]...
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch
from stock import monai_dataset, stock_epoch, torchvision_dataset
from workload import in_turns, seconds, session_for, write_jpegs

from medlt.backbones.factory import build_backbone
from medlt.cli.options import parse_overrides
from medlt.devices import autocast_dtype, choose_device, training_on
from medlt.methods.base import Batch, Method
from medlt.methods.registry import build_method
from medlt.planning.resolve import default_recipe
from medlt.recipe.values import read_recipe_values
from medlt.training.folds import next_fold
from medlt.training.optimisation import build_optimizers
from medlt.training.session import Session


def fresh_method(session: Session) -> Method:
    recipe = session.recipe
    counts = torch.tensor(session.split.query("split == 'train'")["label"].value_counts().sort_index().to_numpy())
    return build_method(recipe, build_backbone(recipe.backbone, recipe.input_shape), counts).to(session.feed.device)


def bare_steps(session: Session, steps: int) -> Callable[[], None]:
    """Forward, backward and update on a batch that is already on the device, at the best precision and layout."""
    recipe, device, method = session.recipe, session.feed.device, fresh_method(session)
    method.backbone.lay_out()
    method.backbone.set_precision(autocast_dtype(device, "auto"))
    optimizer = build_optimizers(method, recipe)[0]
    images = torch.rand(len(method.views) * recipe.batch_size, *recipe.input_shape, device=device)
    labels = torch.arange(recipe.batch_size, device=device) % method.classes
    targets = torch.eye(method.classes, device=device)[labels]
    batch = Batch(images.contiguous(memory_format=torch.channels_last), labels, targets)

    def run() -> None:
        for _ in range(steps):
            optimizer.zero_grad()
            method(batch).backward()
            optimizer.step()

    return run


def measure(folder: Path, settings: dict[str, object], rounds: int) -> None:
    session = session_for(folder, settings | {"epochs": rounds + 1})
    recipe, loop = session.recipe, next_fold(session, None).loop
    steps = -(-loop.fold.pool.epoch_size // recipe.batch_size)
    images = steps * recipe.batch_size
    paths = sorted(folder.glob("*/*.jpg"))[-images:]
    labels = [int(path.name[0]) for path in paths]
    contenders = {"limit": bare_steps(session, steps), "medlt": loop.epochs().__next__}
    for warm_up in contenders.values():
        warm_up()

    cores = os.cpu_count() or 1
    for name, build in {"torchvision": torchvision_dataset, "MONAI": monai_dataset}.items():
        dataset, timed = build(paths, labels, recipe, len(loop.method.views)), {}
        method = fresh_method(session)
        stock_epoch(torch.utils.data.Subset(dataset, range(recipe.batch_size)), method, recipe.batch_size, 0)()
        for workers in sorted({0, cores // 2, cores}):
            epoch = stock_epoch(dataset, method, recipe.batch_size, workers)
            timed[seconds(epoch)] = workers, epoch
        workers, contenders[f"stock {name}"] = timed[min(timed)]
        print(f"stock {name} is fastest with {workers} workers")

    times = in_turns(contenders, rounds)
    print(
        f"{recipe.method}, {recipe.backbone}, {recipe.image.size} px, batch {recipe.batch_size}, {session.info.device}"
    )
    for name, own in times.items():
        ratios = own / times["medlt"]  # within each round
        spread = f"{median(ratios):.2f} times as fast ({ratios.min():.2f} to {ratios.max():.2f} over {rounds} rounds)"
        against = "" if name == "medlt" else f"   medlt is {spread}"
        print(f"  {name:18} {images / median(own):8.1f} images/s{against}", flush=True)


def main() -> None:
    device = choose_device()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=6 if device.type == "cpu" else 100, help="per epoch")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--set", action="append", help="a recipe setting")
    arguments = parser.parse_args()
    settings = parse_overrides(arguments.set)
    batch_size = (read_recipe_values(default_recipe(device)) | settings)["batch_size"]
    with tempfile.TemporaryDirectory() as scratch, training_on(device):
        os.environ["MEDLT_CACHE"] = f"{scratch}/cache"
        folder = write_jpegs(Path(scratch, "images"), int((arguments.batches - 0.1) * batch_size / 0.7))
        for method in ("ce", "bpaco"):
            measure(folder, settings | {"method": method}, arguments.rounds)


if __name__ == "__main__":
    main()
