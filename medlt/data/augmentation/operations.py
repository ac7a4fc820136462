"""Changes to a float batch (B, C, *spatial) in [0, 1]. Amounts are tensors with one value per image."""

import torch
from torch import Tensor
from torch.nn import functional


def per_image(values: Tensor, images: Tensor) -> Tensor:
    return values.view(-1, *[1] * (images.ndim - 1))


def warp(images: Tensor, affine: Tensor) -> Tensor:
    """Resample by `affine` (B, 2, 3), from output to input coordinates in [−1, 1]. A volume's slices move together."""
    height, width = images.shape[-2:]
    x, y = ((2 * torch.arange(n, device=images.device) + 1) / n - 1 for n in (width, height))
    along_x, along_y, shift = affine[:, None, None].unbind(-1)
    grid = along_x * x[:, None] + (along_y * y[:, None, None] + shift)
    planes = images.flatten(1, -3)
    return functional.grid_sample(planes, grid, padding_mode="reflection", align_corners=False).view(images.shape)


def shrunk(images: Tensor, side: int | None) -> Tensor:
    if side in (None, images.shape[-1]):
        return images
    return functional.interpolate(images, side, mode="bilinear", antialias=True)


def recolour(images: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor, hue: Tensor) -> Tensor:
    """All four as one affine map of the channels. `hue` is an angle around the grey axis; the others are factors.

    Saturation and hue apply to three-channel images only.
    """
    channels = images.shape[1]
    identity = torch.eye(channels, device=images.device)
    matrix = identity
    if channels == 3:
        turn = (identity.roll(1, 0) - identity.roll(1, 1)) / 3**0.5
        chroma = hue.cos()[:, None, None] * (identity - 1 / 3) + hue.sin()[:, None, None] * turn
        matrix = 1 / 3 + saturation[:, None, None] * chroma
    pixels = images.flatten(2)
    offset = brightness * (1 - contrast) * pixels.mean((1, 2))
    changed = torch.baddbmm(offset[:, None, None], (brightness * contrast)[:, None, None] * matrix, pixels)
    return changed.clamp_(0, 1).view(images.shape)


def blur(images: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """A Gaussian blur within each plane."""
    taps = torch.arange(-radius, radius + 1, device=images.device)
    kernels = (-0.5 * (taps / sigma[:, None]) ** 2).softmax(1)
    planes = images.flatten(0, -3)
    kernels = kernels[:, None].expand(-1, len(planes) // len(images), -1).flatten(0, 1)
    padded = functional.pad(planes[None], [radius] * 4, mode="replicate")
    across = functional.conv2d(padded, kernels[:, None, None, :], groups=len(planes))
    return functional.conv2d(across, kernels[:, None, :, None], groups=len(planes)).reshape(images.shape)
