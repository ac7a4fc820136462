"""The random views that methods train on."""

import math
from collections.abc import Sequence

import torch
from monai.transforms import RandomizableTrait, Transform
from torch import Tensor

from medlt.data.augmentation.operations import blur, per_image, recolour, warp
from medlt.data.augmentation.randaugment import randaugment
from medlt.recipe.schema import AugmentSettings


class RandViews(Transform, RandomizableTrait):
    """A uint8 batch (B, C, *spatial) to float views in [0, 1], one after another: (views × B, C, *spatial).

    Draws come from torch's generator for the batch's device, which the training loop seeds.
    """

    def __init__(self, settings: AugmentSettings, views: Sequence[str], stacked: bool | None = False) -> None:
        self.settings, self.views, self.stacked = settings, views, stacked

    def __call__(self, data: Tensor) -> Tensor:
        images = data / 255
        return torch.cat([self._view(images, view) for view in self.views])

    def _view(self, images: Tensor, view: str) -> Tensor:
        settings = self.settings
        images = warp(images, self._crop_flip_and_turn(images))
        brightness, contrast, saturation, hue, grey, blurred, sigma = _draws(7, images)
        brightness, contrast, saturation = (
            1 + settings.colour * _signed(u) for u in (brightness, contrast, saturation)
        )
        if view == "second":
            saturation = saturation * (grey >= settings.second_view_grey)
        if self.stacked:  # separate measurements, which must not be mixed as colours are
            saturation, hue = torch.ones_like(saturation), torch.full_like(hue, 0.5)
        images = recolour(images, brightness, contrast, saturation, 2 * math.pi * settings.hue * _signed(hue))
        if settings.randaugment or view == "randaugment":
            images = randaugment(images, stacked=self.stacked)
        if view == "second" and settings.second_view_blur:
            scale = images.shape[-1] / 224  # the usual σ of 0.1 to 2 is for 224 px
            smooth = blur(images, (0.1 + 1.9 * sigma) * scale, radius=math.ceil(5 * scale))
            images = torch.where(per_image(blurred < settings.second_view_blur, images), smooth, images)
        return images

    def _crop_flip_and_turn(self, images: Tensor) -> Tensor:
        settings = self.settings
        area, aspect, x, y, turn, flip_x, flip_y = _draws(7, images)
        side = (1 - (1 - settings.crop_scale) * area).sqrt()
        # Aspect ratios from 3/4 to 4/3, as far as the crop stays inside the image.
        stretch = (_signed(aspect) * (-side.log()).clamp(max=math.log(4 / 3) / 2)).exp()
        width, height = side * stretch, side / stretch
        shift_x, shift_y = _signed(x) * (1 - width), _signed(y) * (1 - height)
        if settings.flip != "none":
            width = torch.where(flip_x < 0.5, -width, width)
        if settings.flip == "all":
            height = torch.where(flip_y < 0.5, -height, height)
        angle = math.radians(settings.rotate) * _signed(turn)
        cos, sin = angle.cos(), angle.sin()
        entries = [width * cos, -height * sin, shift_x, width * sin, height * cos, shift_y]
        return torch.stack(entries, dim=1).view(-1, 2, 3)


def _draws(count: int, images: Tensor) -> Tensor:
    return torch.rand(count, len(images), device=images.device)


def _signed(uniform: Tensor) -> Tensor:
    return 2 * uniform - 1
