"""Whether one picture can be laid over another so that their fine detail agrees.

A coarse search tries every mirror image, turn, zoom and shift. The best few are refined to affine maps by
Gauss-Newton steps (Lucas and Kanade, 1981), and the score is the correlation of the fine detail where the two overlap.
"""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor
from torch.nn import functional

SIDE = 64  # of a thumbnail
_COARSE = 32
_TURNS, _ZOOMS = (0, 15, 30, 45, 60, 75), (0.7, 0.84, 1, 1.19, 1.43)
_STARTS, _STEPS = 2, 5
_LEAST_OVERLAP = 0.3  # of the picture; a smaller one scores in proportion
_BLACK = 20


def thumbnails(pixels: Tensor) -> np.ndarray:
    """From uint8 images (B, C, *spatial) to grey (B, SIDE, SIDE). A volume is seen through its depth."""
    grey = pixels.float().flatten(1, -3).mean(1, keepdim=True)
    return functional.interpolate(grey, SIDE, mode="bilinear", antialias=True)[:, 0].round().byte().numpy()


def agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each pair of thumbnails, from about 0 for unrelated pictures to 1 for copies."""
    moving, fixed = _details(first), _details(second)
    maps = _coarse_maps(*(functional.avg_pool2d(own[:, :1], SIDE // _COARSE)[:, 0] for own in (moving, fixed)))
    moving, fixed = (own.repeat_interleave(_STARTS, 0) for own in (moving, fixed))
    maps = _refined(maps, *(functional.avg_pool2d(own[:, [0, 2]], SIDE // _COARSE) for own in (moving, fixed)))
    maps = _refined(maps, moving[:, 1:], fixed[:, 1:])
    warped = _warped(moving[:, 1:], maps)
    shared = warped[:, 1] * fixed[:, 2]
    one, other = warped[:, 0] * shared, fixed[:, 1] * shared
    correlation = functional.cosine_similarity(one.flatten(1), other.flatten(1), eps=1)  # blank pictures score 0
    zoom = maps[:, :, :2].det().abs()
    overlap = shared.mean((1, 2)) * zoom.clamp(max=1)  # in whichever picture it is the smaller part
    scores = (correlation * (overlap / _LEAST_OVERLAP).clamp(max=1)).nan_to_num()
    return scores.view(-1, _STARTS).amax(1).clamp(0, 1).numpy()


def _details(thumbnails: np.ndarray) -> Tensor:
    """(B, 3, SIDE, SIDE): coarse detail, fine detail and where there is picture. A black surround is masked out.

    Contrast is evened out, so that texture counts for as much as the outline that look-alikes share.
    """
    grey = torch.tensor(thumbnails).float()
    lit = 1 - functional.max_pool2d((grey <= _BLACK).float(), 3, stride=1, padding=1)

    def band(finest: float, widest: float) -> Tensor:
        sharp, soft = (_blurred(grey * lit, width) / (_blurred(lit, width) + 1e-6) for width in (finest, widest))
        detail = (sharp - soft) * lit
        return detail / (_blurred(detail**2, 2 * widest) + 0.25).sqrt()

    return torch.stack([band(1.2, 3), band(0.6, 1.3), lit], dim=1)


def _blurred(pictures: Tensor, width: float) -> Tensor:
    weights = torch.from_numpy(gaussian_filter1d(np.eye(SIDE, dtype=np.float32), width))
    return weights @ pictures @ weights


def _linear_maps(mirrors: Sequence[int], turns: Sequence[float], zooms: Sequence[float]) -> Tensor:
    """(N, 2, 2). Turns are in degrees."""
    waves = [(math.cos(math.radians(turn)), math.sin(math.radians(turn))) for turn in turns]
    return torch.tensor([[[m * z * c, -z * s], [m * z * s, z * c]] for m, (c, s), z in product(mirrors, waves, zooms)])


def _spectra(pictures: Tensor, linear: Tensor) -> Tensor:
    """Of each picture under each map, with its edge faded."""
    grids = functional.affine_grid(functional.pad(linear, (0, 1)), [len(linear), 1, _COARSE, _COARSE], False)
    views = functional.grid_sample(pictures[None], grids.view(1, -1, _COARSE, 2), align_corners=False)
    window = ((1.15 - _places(_COARSE)[:2].norm(dim=0)) / 0.4).clamp(0, 1)
    views = functional.normalize(views.view(len(pictures), len(linear), -1) * window.flatten(), dim=2)
    return torch.fft.rfft2(views.unflatten(2, (_COARSE, _COARSE)))


def _coarse_maps(moving: Tensor, fixed: Tensor) -> Tensor:
    """(B × starts, 2, 3), from places in `fixed` to places in `moving`. One Fourier transform tries every shift.

    One picture takes the mirror images and quarter turns, and the other the rest, so that few views are made.
    """
    slight, square = _linear_maps([1], _TURNS, _ZOOMS), _linear_maps([1, -1], [0, 90, 180, 270], [1])
    maps = []
    for one, other in zip(_spectra(moving, slight), _spectra(fixed, square).conj_physical(), strict=True):
        matches = torch.fft.irfft2(one[:, None] * other).view(-1, _COARSE**2)
        best = matches.amax(1).topk(_STARTS).indices
        peaks = matches[best].argmax(1)
        shifts = (torch.stack([peaks % _COARSE, peaks // _COARSE], 1) + _COARSE // 2) % _COARSE - _COARSE // 2
        placed = torch.cat([square[best % len(square)].mT, 2 * shifts[..., None] / _COARSE], dim=2)
        maps.append(slight[best // len(square)] @ placed)
    return torch.cat(maps)


def _places(side: int) -> Tensor:
    """(3, side, side): each pixel's x and y from -1 to 1, and a 1."""
    line = (2 * torch.arange(side) + 1) / side - 1
    return torch.stack([line.expand(side, side), line[:, None].expand(side, side), torch.ones(side, side)])


def _refined(maps: Tensor, moving: Tensor, fixed: Tensor) -> Tensor:
    """The pictures have two channels: their detail, and where there is picture."""
    side = fixed.shape[-1]
    slopes = torch.stack(torch.gradient(fixed[:, 0], spacing=2 / side, dim=(2, 1)), dim=1)
    jacobian = (slopes[:, :, None] * _places(side)).flatten(1, 2).flatten(2)
    curvature = jacobian @ jacobian.mT + torch.eye(6)
    for _ in range(_STEPS):
        warped = _warped(moving, maps)
        errors = ((fixed[:, 0] - warped[:, 0]) * warped[:, 1] * fixed[:, 1]).flatten(1)
        step = torch.linalg.solve(curvature, jacobian @ errors[..., None]).view(-1, 2, 3)
        maps = maps + maps[:, :, :2] @ (1.5 * step)
    return maps


def _warped(pictures: Tensor, maps: Tensor) -> Tensor:
    side = pictures.shape[-1]
    grid = (maps @ _places(side).flatten(1)).mT.reshape(-1, side, side, 2)
    return functional.grid_sample(pictures, grid, align_corners=False)
