"""Cached images to the device, and through a backbone."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from medlt import console, distributed
from medlt.data.images.cases import Cases

_SHARE_OF_FREE_GPU_MEMORY = 0.3  # the rest is for activations
_UPLOAD_CHUNK = 1024


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """From pinned memory a CUDA copy does not hold up the host, which goes on to fetch the next batch."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


class Feed:
    """Batches of uint8 images by position. On a GPU with room for it, the whole cache lives there.

    Where the manifest's rows are `cases`, positions are those of their pictures.
    """

    def __init__(self, images: Any, device: torch.device) -> None:
        self.images, self.device = images, device
        self.cases: Cases | None = getattr(images, "cases", None)
        self.mean_size = float(self.cases.sizes.mean()) if self.cases else 1.0  # pictures in a row
        self.resident: Tensor | None = None
        if device.type == "cuda" and images.nbytes < _SHARE_OF_FREE_GPU_MEMORY * torch.cuda.mem_get_info(device)[0]:
            self.resident = torch.empty(tuple(images.shape), dtype=torch.uint8, device=device)
            for start in range(0, len(images), _UPLOAD_CHUNK):
                chunk = images[np.arange(start, min(start + _UPLOAD_CHUNK, len(images)))]
                self.resident[start : start + len(chunk)] = chunk

    def pictures(self, rows: Tensor) -> Tensor:
        """The positions of these rows' pictures."""
        return torch.from_numpy(self.cases.pictures(rows.numpy())) if self.cases else rows

    def views(self, rows: Tensor) -> list[tuple[str, ...]]:
        return self.cases.views(rows.numpy()) if self.cases else []

    def __call__(self, positions: Tensor) -> Tensor:
        if self.resident is not None:
            return self.resident[to_device(positions, self.device)]
        return to_device(self.images[positions.numpy()], self.device)


@torch.no_grad()
def extract_features(
    backbone: nn.Module, feed: Callable[[Tensor], Tensor], positions: Tensor, batch_size: int, description: str
) -> Tensor:
    """Features of unaugmented images. Processes share the work, and each gets every image's row exactly once."""
    backbone.eval()
    share = -(-len(positions) // distributed.world_size())
    own = positions[(torch.arange(share) + distributed.rank() * share) % len(positions)]
    features = []
    with console.progress(description, share) as advance:
        for batch in own.split(batch_size):
            inputs = feed(batch)
            features.append(backbone(inputs / 255 if inputs.dtype == torch.uint8 else inputs))
            advance(len(batch))
    return distributed.gathered(torch.cat(features))[: len(positions)]
