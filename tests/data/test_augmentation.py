import pytest
import torch
from scipy.ndimage import gaussian_filter
from torchvision.transforms.v2 import functional as reference

from medlt.data.augmentation import randaugment
from medlt.data.augmentation.operations import blur, recolour, warp
from medlt.data.augmentation.views import RandViews
from medlt.recipe.schema import AugmentSettings

EVERYTHING = AugmentSettings(
    flip="all", rotate=90, hue=0.1, randaugment=True, second_view_grey=0.2, second_view_blur=0.5
)
STILL = {"crop_scale": 1, "flip": "none", "colour": 0}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("shape", [(3, 16, 16), (1, 16, 16), (6, 16, 16), (1, 5, 16, 12), (3, 5, 16, 12)])
def test_every_image_and_view_gets_its_own_draw_without_waiting_for_the_device(shape):
    images = torch.randint(256, shape).byte().expand(40, *shape)
    transform = RandViews(EVERYTHING, ["plain", "second"])
    views = transform(images)
    assert views.shape == (80, *shape) and views.min() >= 0 and views.max() <= 1 + 1e-6
    assert len(views.flatten(1).unique(dim=0)) == 80
    assert transform(images.to("meta")).shape == views.shape


def test_views_keep_the_order_of_their_images():
    images = (torch.arange(30) * 5).byte()[:, None, None, None].expand(30, 3, 8, 8)
    views = RandViews(AugmentSettings(colour=0, rotate=180), ["plain", "second"])(images)
    torch.testing.assert_close(views, images.repeat(2, 1, 1, 1) / 255)
    torch.testing.assert_close(randaugment.randaugment(images / 255, 3, magnitude=0), images / 255)


@pytest.mark.parametrize(("flip", "axes"), [("horizontal", [[], [3]]), ("all", [[], [3], [2], [2, 3]])])
def test_flips_are_exact_and_equally_likely(flip, axes):
    image = torch.randint(256, (1, 3, 6, 6)).byte()
    views = RandViews(AugmentSettings(**STILL | {"flip": flip}), ["plain"])(image.expand(800, -1, -1, -1))
    counts = [int(((views - image.flip(axis) / 255).abs().amax((1, 2, 3)) < 1e-4).sum()) for axis in axes]
    assert sum(counts) == 800 and min(counts) > 0.8 * 800 / len(axes)


def test_only_the_second_view_turns_grey():
    transform = RandViews(AugmentSettings(**STILL, second_view_grey=0.2), ["plain", "second"])
    grey = transform(torch.randint(256, (1000, 3, 4, 4)).byte()).std(1).amax((1, 2)) < 1e-5
    assert grey[:1000].sum() == 0 and 160 < grey[1000:].sum() < 240


def test_warp_matches_torch():
    images, affine = torch.rand(4, 2, 9, 7), torch.randn(4, 2, 3) / 2
    grid = torch.nn.functional.affine_grid(affine, images.shape, align_corners=False)
    expected = torch.nn.functional.grid_sample(images, grid, padding_mode="reflection", align_corners=False)
    torch.testing.assert_close(warp(images, affine), expected)


def test_blur_matches_scipy():
    images, sigmas = torch.rand(2, 3, 9, 9), [0.5, 1.5]
    for image, sigma, found in zip(images, sigmas, blur(images, torch.tensor(sigmas), 3), strict=True):
        expected = gaussian_filter(image.numpy(), sigma, mode="nearest", radius=3, axes=(1, 2))
        torch.testing.assert_close(found, torch.tensor(expected))


def test_colour_changes_match_torchvision():
    images, one, zero = torch.rand(2, 3, 5, 5), torch.ones(2), torch.zeros(2)
    grey = images[:, :1]
    torch.testing.assert_close(recolour(images, 1.3 * one, one, one, zero), reference.adjust_brightness(images, 1.3))
    torch.testing.assert_close(recolour(grey, one, 0.6 * one, one, zero), reference.adjust_contrast(grey, 0.6))
    torch.testing.assert_close(
        recolour(images, one, one, one, one * 2 * torch.pi / 3), reference.adjust_hue(images, 1 / 3)
    )


@pytest.mark.parametrize("stacked", [False, True])
def test_only_colours_are_mixed(stacked):
    images = torch.zeros(50, 3, 8, 8, dtype=torch.uint8)
    images[:, 0, :4] = 200
    views = RandViews(AugmentSettings(**STILL | {"hue": 0.3}, second_view_grey=1), ["plain", "second"], stacked)(images)
    assert (views[:, 1:].max() < 1e-6) == stacked
