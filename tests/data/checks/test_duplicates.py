import numpy as np
import pytest
from PIL import Image
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import adjusted_rand_score

from medlt.data.checks import duplicates
from medlt.data.images.cache import CachedImages
from medlt.data.preparation import prepare
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.image_settings import ImageSettings
from tests.data.images.made_images import manifest_of, noise, write_picture


def smooth(seed):
    return Image.fromarray(noise(12, 12, seed=seed)).resize((64, 64))


def near_duplicates(root, paths, **columns):
    findings = prepare(manifest_of(root, paths, **columns), ImageSettings(size=32), DataSettings()).manifest.notices
    return [finding for finding in findings if finding.kind == "near_duplicates"]


@pytest.mark.parametrize("count", [3, 2000])
def test_the_search_agrees_with_comparing_all_pairs(count):
    random = np.random.default_rng(count)
    vectors = random.standard_normal((count, 256))
    copied = random.integers(0, count, count // 2)
    vectors = np.concatenate([vectors, vectors[copied] + 0.25 * random.standard_normal((len(copied), 256))])
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    expected = connected_components(vectors @ vectors.T >= duplicates.THRESHOLD)[1]
    assert adjusted_rand_score(expected, duplicates.similar_sets(vectors)) > 0.99


def test_a_resized_jpeg_copy_is_reported_unless_its_patient_is_known(tmp_path, monkeypatch):
    paths = [write_picture(tmp_path / f"{seed}.png", smooth(seed)) for seed in range(8)]
    paths.append(write_picture(tmp_path / "copy.jpg", smooth(3).resize((50, 40)).point(lambda value: value * 0.8)))
    (finding,) = near_duplicates(tmp_path, paths, given_split=["train"] * 8 + ["test"])
    assert finding.examples == ("image003 (B) ~ image008 (A)",) and "given split separates 1" in finding.message
    monkeypatch.setattr(duplicates, "describe", None)  # a warm start does not search again
    assert not near_duplicates(tmp_path, paths, group=list("abcdefghd"))


def test_a_shared_outline_does_not_make_copies():
    y, x = np.mgrid[-1:1:64j, -1:1:64j]
    outlines = [x**2 + (y * squeeze) ** 2 < 0.8 for squeeze in (1, 0.7, 1.4)]
    pixels = np.stack([(np.asarray(smooth(seed)) // 12 + 150) * outlines[seed % 3] for seed in range(300)])
    vectors = duplicates.describe(CachedImages(pixels[:, None], np.arange(300)))
    assert len(set(duplicates.similar_sets(vectors))) == 300


def test_a_noisy_copy_of_a_volume_is_found():
    volumes = noise(6, 1, 8, 8, 8, high=200).repeat(2, 2).repeat(2, 3).repeat(2, 4)
    volumes[5] = volumes[1] + noise(1, 16, 16, 16, high=20)
    assert duplicates.similar_sets(duplicates.describe(CachedImages(volumes, np.arange(6)))).tolist() == [
        0,
        1,
        2,
        3,
        4,
        1,
    ]
