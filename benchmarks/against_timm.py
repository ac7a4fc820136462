"""Images a second of the recipe `standard` against a stock timm loop, on DINOv2-small and synthetic 600x450 JPEGs.

python benchmarks/against_timm.py [--images N] [--batch-size N] [--size PIXELS]

It is meant for a GPU. The stock loop trains every weight on all patches, in mixed precision, from a DataLoader. medlt
trains adapters on three quarters of the patches, and its time includes validation. Neither's first epoch is counted.
"""

import argparse
import os
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from workload import seconds, write_jpegs

import medlt
from medlt.devices import autocast_dtype, choose_device, describe_device

EPOCHS = 3


def stock_speed(folder: Path, batch_size: int, size: int, device: torch.device) -> float:
    dataset = ImageFolder(folder, timm.data.create_transform(size, is_training=True, scale=(0.6, 1), color_jitter=0.15))
    workers, dtype = min(os.cpu_count() or 1, 16), autocast_dtype(device, "auto")
    loader = DataLoader(
        dataset, batch_size, True, num_workers=workers, pin_memory=device.type == "cuda", persistent_workers=True
    )
    network = timm.create_model("vit_small_patch14_dinov2", img_size=size, num_classes=len(dataset.classes)).to(device)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)
    scaler = torch.GradScaler(device.type, enabled=dtype == torch.float16)

    def epoch() -> None:
        for images, labels in loader:
            with torch.autocast(device.type, dtype, enabled=bool(dtype)):
                logits = network(images.to(device, non_blocking=True))
                loss = torch.nn.functional.cross_entropy(logits, labels.to(device, non_blocking=True))
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()

    return len(dataset) / min([seconds(epoch) for _ in range(EPOCHS)][1:])


def medlt_speed(folder: Path, out: Path, method: str, settings: dict[str, object]) -> float:
    with redirect_stdout(None):
        run = medlt.train(folder, recipe="standard", method=method, epochs=EPOCHS, settings=settings, out=out)
    return pd.read_csv(run / "history.csv")["images_per_second"][1:].max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--size", type=int, default=224)
    arguments, device = parser.parse_args(), choose_device()
    settings = {"batch_size": arguments.batch_size, "image.size": arguments.size, "probe": "none"}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MEDLT_CACHE"] = f"{scratch}/cache"
        folder = write_jpegs(Path(scratch, "images"), arguments.images)
        stock = stock_speed(folder, arguments.batch_size, arguments.size, device)
        print(f"{describe_device(device, 'auto')}\n  {'stock timm':26} {stock:8.1f} images/s")
        graphed = [("ce", True), ("bpaco", True)] if device.type == "cuda" else []
        for method, graph in [("ce", False), *graphed]:
            name = f"medlt {method}, compile={str(graph).lower()}"
            own = medlt_speed(folder, Path(scratch, f"{method}-{graph}"), method, settings | {"compile": graph})
            print(f"  {name:26} {own:8.1f} images/s, {own / stock:.2f} times stock", flush=True)


if __name__ == "__main__":
    main()
