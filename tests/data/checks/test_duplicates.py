import base64
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.fft import dctn

from medlt.data.checks.duplicates import (
    THRESHOLD,
    distinctive_detail,
    join_near_duplicates,
    near_duplicates_of,
    similar_pairs,
)
from medlt.data.images.perceptual import hash_vectors, perceptual_hash, thumbnail
from medlt.data.manifest import Corrections
from medlt.data.preparation import prepare
from medlt.recipe.data_settings import DataSettings
from medlt.recipe.image_settings import ImageSettings
from tests.data.images.made_images import manifest_of, noise, write_nifti, write_picture


def smooth(seed):
    return Image.fromarray(noise(12, 12, seed=seed)).resize((64, 64))


def with_a_copy(folder):
    """The last of nine pictures is the fourth again: smaller, darker and a JPEG."""
    paths = [write_picture(folder / f"{seed}.png", smooth(seed)) for seed in range(8)]
    return [*paths, write_picture(folder / "copy.jpg", smooth(3).resize((50, 40)).point(lambda value: value * 0.8))]


def prepared(root, paths, size=32, **columns):
    return prepare(manifest_of(root, paths, **columns), ImageSettings(size=size, volume_size=8), DataSettings())


def as_hashes(vectors):
    scaled = np.rint(127 * vectors / np.abs(vectors).max(axis=1, keepdims=True)).astype(np.int8)
    return np.array([base64.b64encode(row.tobytes()).decode() for row in scaled], object)


def test_the_hash_is_the_weighted_cosine_transform():
    pixels = noise(64, 64).astype(float)
    expected = dctn(pixels)[:16, :16] * np.hypot(*np.indices((16, 16))) ** 1.5
    assert np.allclose(
        hash_vectors([perceptual_hash([pixels])])[0], 127 * expected.ravel() / abs(expected).max(), atol=0.51
    )


@pytest.mark.parametrize("count", [3, 2000])
def test_the_search_agrees_with_comparing_all_pairs(count):
    random = np.random.default_rng(count)
    vectors = random.standard_normal((count, 256))
    copied = random.integers(0, count, count // 2)
    hashes = as_hashes(np.concatenate([vectors, vectors[copied] + 0.2 * random.standard_normal((len(copied), 256))]))
    detail = distinctive_detail(hashes)
    expected = np.argwhere(np.triu(detail @ detail.T, 1) >= THRESHOLD)
    assert len(expected) >= count // 2 and similar_pairs(hashes)[0].tolist() == expected.tolist()


@pytest.mark.parametrize("size", [16, 100])
def test_a_resized_jpeg_copy_joins_its_originals_patient_at_any_size(tmp_path, size):
    result = prepared(tmp_path, with_a_copy(tmp_path), size, group=list("abcdefgzz"))
    (notice,) = result.manifest.notices
    assert notice.examples == ("image003 (B) ~ image008 (A)",)
    assert "".join(result.manifest.rows["group"]) == "abcdefgdd" and "".join(result.own_groups) == "abcdefgzz"


def test_copies_of_one_patient_are_not_reported(tmp_path):
    assert not prepared(tmp_path, with_a_copy(tmp_path), group=list("abcdefghd")).manifest.notices


def test_joining_leaves_the_fingerprint_by_which_a_run_resumes(tmp_path, monkeypatch):
    joined = prepared(tmp_path, paths := with_a_copy(tmp_path))
    monkeypatch.setattr("medlt.data.preparation.join_near_duplicates", lambda manifest, hashes: manifest)
    assert joined.manifest.rows["group"].nunique() == 8 and prepared(tmp_path, paths).fingerprint == joined.fingerprint


def test_an_added_copy_becomes_a_twin_and_moves_no_group(tmp_path):
    manifest = replace(
        manifest_of(tmp_path, with_a_copy(tmp_path)), corrections=Corrections({}, set(), [], {"image008"})
    )
    after = prepare(manifest, ImageSettings(size=16), DataSettings()).manifest
    assert after.rows["group"].is_unique and after.corrections.twins == [("image003", "image008")]


def test_a_copy_is_known_by_stored_hashes_that_were_made_at_another_size(tmp_path):
    *paths, copy = with_a_copy(tmp_path)
    seen = prepared(tmp_path, paths[:6], 100).perceptual_hashes
    hashes = prepared(tmp_path, [copy, *paths[5:]], 16).perceptual_hashes
    assert near_duplicates_of(hashes, seen).tolist() == [True, True, False, False]
    assert near_duplicates_of(hashes, []).tolist() == [False] * 4


def test_a_chain_of_look_alikes_is_not_one_group_but_a_copy_within_it_is_joined(tmp_path):
    random = np.random.default_rng(0)
    chain = [random.standard_normal(256)]
    for _ in range(59):
        chain.append(chain[-1] + 0.04 * random.standard_normal(256))
    vectors = np.array([*chain, *random.standard_normal((139, 256)), chain[30] + 0.002 * random.standard_normal(256)])
    after = join_near_duplicates(manifest_of(tmp_path, ["unread.png"] * 200), as_hashes(vectors))
    groups = after.rows["group"]
    assert groups[199] == groups[30] and groups.value_counts().max() <= 40
    assert "look_alikes" in {notice.kind for notice in after.notices}


def test_blank_images_resemble_nothing(tmp_path):
    paths = [write_picture(tmp_path / f"{n}.png", np.full((9, 9, 3), 20 * n, np.uint8)) for n in range(3)]
    assert prepared(tmp_path, [*paths, *with_a_copy(tmp_path / "more")[:2]]).manifest.rows["group"].is_unique


def test_a_shared_outline_does_not_make_copies():
    y, x = np.mgrid[-1:1:64j, -1:1:64j]
    outlines = [x**2 + (y * squeeze) ** 2 < 0.8 for squeeze in (1, 0.7, 1.4)]
    pixels = np.stack([(np.asarray(smooth(seed)) // 12 + 150) * outlines[seed % 3] for seed in range(300)])
    hashes = np.array([perceptual_hash([thumbnail(picture[..., None])]) for picture in pixels], object)
    assert not len(similar_pairs(hashes)[0])


def test_a_noisy_copy_of_a_volume_is_found(tmp_path):
    volumes = noise(6, 8, 8, 8, high=200).repeat(2, 1).repeat(2, 2).repeat(2, 3)
    volumes[5] = volumes[1] + noise(16, 16, 16, high=20)
    paths = [write_nifti(tmp_path / f"{n}.nii", volume) for n, volume in enumerate(volumes)]
    assert prepared(tmp_path, paths).manifest.rows["group"].str[-1].tolist() == list("012341")
