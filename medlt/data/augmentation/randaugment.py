"""RandAugment (Cubuk et al., NeurIPS 2020) over a batch: each image draws its own operations."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import equalize

from medlt.data.augmentation.operations import blur, per_image, recolour, warp

# An operation takes images, the magnitude in [0, 1] and a random sign for each image.
Operation = Callable[[Tensor, float, Tensor], Tensor]


def _identity_affine(sign: Tensor) -> Tensor:
    return torch.eye(2, 3, device=sign.device).repeat(len(sign), 1, 1)


def _shear_or_shift(row: int, column: int, largest: float) -> Operation:
    def operation(images: Tensor, magnitude: float, sign: Tensor) -> Tensor:
        affine = _identity_affine(sign)
        affine[:, row, column] = sign * magnitude * largest
        return warp(images, affine)

    return operation


def _rotate(images: Tensor, magnitude: float, sign: Tensor) -> Tensor:
    angle = math.radians(30) * magnitude
    affine = _identity_affine(sign) * math.cos(angle)
    affine[:, 0, 1], affine[:, 1, 0] = -sign * math.sin(angle), sign * math.sin(angle)
    return warp(images, affine)


def _colour(name: str) -> Operation:
    def operation(images: Tensor, magnitude: float, sign: Tensor) -> Tensor:
        factors = dict.fromkeys(["brightness", "contrast", "saturation"], torch.ones_like(sign))
        return recolour(images, **factors | {name: 1 + 0.9 * magnitude * sign}, hue=torch.zeros_like(sign))

    return operation


def _sharpness(images: Tensor, magnitude: float, sign: Tensor) -> Tensor:
    smooth = blur(images, torch.full_like(sign, 0.7), radius=1)
    return smooth.lerp(images, per_image(1 + 0.9 * magnitude * sign, images)).clamp(0, 1)


def _posterize(images: Tensor, magnitude: float, sign: Tensor) -> Tensor:
    step = 2 ** round(4 * magnitude)
    return ((images * 255).round() / step).floor() * step / 255


def _solarize(images: Tensor, magnitude: float, sign: Tensor) -> Tensor:
    return torch.where(images > 1 - magnitude, 1 - images, images)


def _autocontrast(images: Tensor, magnitude: float, sign: Tensor) -> Tensor:
    spatial = tuple(range(2, images.ndim))
    low, high = images.amin(spatial, keepdim=True), images.amax(spatial, keepdim=True)
    return torch.where(high > low, (images - low) / (high - low), images)


def _equalize(images: Tensor, magnitude: float, sign: Tensor) -> Tensor:
    return equalize(images.flatten(2, -2)).view(images.shape)


_saturation = _colour("saturation")
OPERATIONS: list[Operation] = [
    lambda images, magnitude, sign: images,
    _shear_or_shift(0, 1, 0.3),
    _shear_or_shift(1, 0, 0.3),
    _shear_or_shift(0, 2, 0.9),  # 45% of the side, which is 2 long
    _shear_or_shift(1, 2, 0.9),
    _rotate,
    _colour("brightness"),
    _colour("contrast"),
    _saturation,
    _sharpness,
    _posterize,
    _solarize,
    _autocontrast,
    _equalize,
]


def randaugment(images: Tensor, operations: int = 2, magnitude: int = 10, stacked: bool | None = False) -> Tensor:
    """The host draws how many images get each operation and the device draws which, so neither waits."""
    usable = [operation for operation in OPERATIONS if not (stacked and operation is _saturation)]
    for _ in range(operations):
        sizes = torch.randint(len(usable), (len(images),)).bincount(minlength=len(usable)).tolist()
        order = torch.rand(len(images), device=images.device).argsort()
        signs = torch.randint(2, order.shape, device=images.device) * 2.0 - 1
        groups = zip(usable, images[order].split(sizes), signs.split(sizes), strict=True)
        changed = [operation(part, magnitude / 30, sign) for operation, part, sign in groups if len(part)]
        images = torch.cat(changed)[order.argsort()]
    return images
