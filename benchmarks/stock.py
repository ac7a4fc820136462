"""What users write today: per-image decoding and augmentation in a DataLoader, and a float32 loop."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from monai import transforms as mt
from monai.data import CacheDataset
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.datasets.folder import pil_loader
from torchvision.transforms import v2

from medlt.methods.base import Batch, Method
from medlt.recipe.schema import Recipe


class Views(Dataset):
    def __init__(self, load: Callable[[int], object], augment: Callable, views: int, labels: list[int]) -> None:
        self.load, self.augment, self.views, self.labels = load, augment, views, labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[list[Tensor], int]:
        image = self.load(index)
        return [self.augment(image) for _ in range(self.views)], self.labels[index]


def _jitter(recipe: Recipe) -> v2.ColorJitter:
    return v2.ColorJitter(*[recipe.augment.colour] * 3, recipe.augment.hue)


def torchvision_dataset(paths: list[Path], labels: list[int], recipe: Recipe, views: int) -> Dataset:
    crop = v2.RandomResizedCrop(recipe.image.size, scale=(recipe.augment.crop_scale, 1))
    steps = [crop, v2.RandomHorizontalFlip(), _jitter(recipe), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    return Views(lambda index: pil_loader(paths[index]), v2.Compose(steps), views, labels)


def monai_dataset(paths: list[Path], labels: list[int], recipe: Recipe, views: int) -> Dataset:
    """The cache is filled before timing starts. MONAI has no colour jitter, so it borrows torchvision's."""
    size = (recipe.image.size,) * 2
    load = mt.Compose([mt.LoadImage(ensure_channel_first=True), mt.Resize(size), mt.ScaleIntensityRange(0, 255, 0, 1)])
    cache = CacheDataset(paths, load, num_workers=None, progress=False)
    crop = mt.RandScaleCrop(math.sqrt(recipe.augment.crop_scale), 1.0, random_size=True)
    steps = [
        crop,
        mt.Resize(size, mode="bilinear"),
        mt.RandFlip(0.5, 0),
        mt.ToTensor(track_meta=False),
        _jitter(recipe),
    ]
    return Views(cache.__getitem__, mt.Compose(steps), views, labels)


def stock_epoch(dataset: Dataset, method: Method, batch_size: int, workers: int) -> Callable[[], None]:
    """`method` brings the same network and loss as medlt's side."""
    device = method.class_counts.device
    optimizer = torch.optim.AdamW(method.parameters())
    pooled = {"persistent_workers": True, "multiprocessing_context": "fork"} if workers else {}
    loader = DataLoader(dataset, batch_size, True, num_workers=workers, pin_memory=device.type == "cuda", **pooled)

    def epoch() -> None:
        for views, labels in loader:
            images, labels = torch.cat([view.to(device, non_blocking=True) for view in views]), labels.to(device)
            optimizer.zero_grad()
            method(Batch(images, labels, torch.nn.functional.one_hot(labels, method.classes).float())).backward()
            optimizer.step()

    return epoch
