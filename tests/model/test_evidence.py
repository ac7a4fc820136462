import io

import numpy as np
import pandas as pd
import pytest
import torch
from monai.visualize import SmoothGrad
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.decomposition import PCA

import medlt
from medlt.backbones.feed import Feed
from medlt.model import mistakes
from medlt.model.novelty import Novelty, expected_share
from medlt.model.saliency import Saliency, draw
from medlt.run.folder import Run
from medlt.tasks.single_label import SingleLabel
from medlt.training import evidence
from medlt.training.session import Session
from tests.model.support import load_scorer, untrained_run, write_dicom
from tests.support import train_tiny

CPU = torch.device("cpu")


def load_model(path):
    return load_scorer(path).members[0]


@pytest.mark.parametrize("name", ["demo_run", "folds_run"])
def test_a_run_keeps_the_most_confident_mistake_of_each_disease(name, request):
    run = Run(request.getfixturevalue(name))
    wrong = run.read_predictions().query("split == 'test' and label != predicted")
    confidence = wrong.apply(lambda row: row[f"p_{row['predicted']}"], axis=1)
    kept = run.read_mistakes()
    assert {mistake.id for mistake in kept} == set(wrong["id"][confidence.groupby(wrong["label"]).idxmax()])
    assert Image.open(io.BytesIO(kept[0].image)).size == (32, 32)
    assert any(mistake.saliency for mistake in kept)


def test_mistakes_take_one_image_per_group_and_share_the_cap(monkeypatch):
    monkeypatch.setattr(mistakes, "MOST_MISTAKES", 3)
    rows = pd.DataFrame({"id": list("uvwxyz"), "label": list("aaaaab"), "predicted": list("bbbbba"), "split": "val"})
    rows = rows.assign(p_b=[0.99, 0.98, 0.97, 0.96, 0.95, 0.4], p_a=lambda table: 1 - table["p_b"])
    split = rows.assign(group=list("112345")).set_axis(range(10, 16))
    chosen = mistakes.choose_mistakes(SingleLabel(["a", "b"]), rows, split, per_class=5)
    assert chosen[["id", "position"]].to_numpy().tolist() == [["u", 10], ["w", 12], ["z", 15]]


def session_of(run, feed, split):
    return Session(run.read_recipe(), run.read_info(), split, None, feed, [False] * len(split), None, lambda _: feed)


def test_without_a_test_split_no_test_image_is_read_and_a_protocol_gets_its_map(tmp_path):
    run = Run(untrained_run(tmp_path, split={"protocol": "clt"}))
    images = torch.randint(0, 256, (33, 3, 32, 32), dtype=torch.uint8)
    split = pd.DataFrame({"id": [*"abc", *map(str, range(40))], "split": ["val"] * 3 + ["train"] * 30 + ["test"] * 10})
    split = split.assign(group=split["id"], label=np.resize(list("abc"), 43))
    run.write_predictions(run.read_predictions().assign(predicted="a"))
    validation = {None: load_scorer(tmp_path).score([images[:3]]).descriptions}
    arguments = run, session_of(run, Feed(images, CPU), split), validation
    evidence.record_evidence(*arguments)  # test rows lie past the feed's end
    first = run.read_feature_map()
    assert [mistake.id for mistake in run.read_mistakes()] == ["b", "c"]

    method = load_model(tmp_path)
    with torch.no_grad():
        features = method.backbone(images[3::3] / 255)
        own = first[first["label"] == "a"]
        np.testing.assert_allclose(own["logit"], method.head(features)[:, 0], atol=1e-4)
        np.testing.assert_allclose(own["cosine"], torch.cosine_similarity(features, features.mean(0)), atol=1e-4)
    evidence.record_evidence(*arguments)
    pd.testing.assert_frame_equal(run.read_feature_map(), first)


def test_the_end_of_a_run_reads_a_bounded_sample_with_every_rare_image_and_no_validation_image(tmp_path):
    run, read = Run(untrained_run(tmp_path)), []
    split = pd.DataFrame({"id": [*"abc", *map(str, range(900))], "split": ["val"] * 3 + ["train"] * 900})
    split = split.assign(group=split["id"], label=[*"abc", *"c" * 10, *"ab" * 445])

    class CountingFeed(Feed):
        def __call__(self, positions):
            read.extend(positions.tolist())
            return torch.randint(0, 256, (len(positions), 3, 32, 32), dtype=torch.uint8)

    validation = load_scorer(tmp_path).score([torch.randint(0, 256, (3, 3, 32, 32)).byte()]).descriptions
    evidence.record_evidence(run, session_of(run, CountingFeed(None, CPU), split), {None: validation})
    assert len(read) <= 300 and sorted(read)[:10] == list(range(3, 13))


def test_few_validation_images_flag_the_share_that_is_announced():
    random = np.random.default_rng(0)
    training, new = random.normal(size=(2, 200, 4))
    shares = [(Novelty.fit(training, random.normal(size=(9, 4))).relative_distance(new) > 1).mean() for _ in range(300)]
    assert np.mean(shares) == pytest.approx(expected_share(9), abs=0.025)


def test_novelty_is_the_distance_of_probabilistic_pca_and_flags_its_share():
    random = np.random.default_rng(0)
    training, validation, new = random.normal(size=(3, 2000, 12)) @ random.normal(size=(12, 12))
    novelty = Novelty.fit(training, validation)
    standard = (new - training.mean(0)) / training.std(0)
    precision = PCA(6).fit((training - training.mean(0)) / training.std(0)).get_precision()
    expected = np.sqrt(np.einsum("ij,jk,ik->i", standard, precision, standard))
    np.testing.assert_allclose(novelty.relative_distance(new) * novelty.threshold, expected, rtol=1e-3)
    assert 0.003 < (novelty.relative_distance(new) > 1).mean() < 0.02


@pytest.mark.parametrize(
    ("backbone", "method", "channels"),
    [("test_resnet", "ce", 3), ("test_resnet", "bbn", 1), ("test_resnet", "ride", 4), ("test_vit", "tade", 3)],
)
def test_saliency_finds_a_planted_sign(backbone, method, channels, tmp_path):
    """Class 1 has a bright square in one quarter of the image."""
    image = {"size": 64, "channels": channels}
    scorer = load_scorer(untrained_run(tmp_path, classes=("a", "b"), backbone=backbone, method=method, image=image))
    model = scorer.members[0].requires_grad_()

    def planted(corners):
        images = torch.randint(0, 100, (len(corners), channels, 64, 64), dtype=torch.uint8)
        for image, (row, column) in zip(images[1::2], corners[1::2] * 32 + 8, strict=True):
            image[:, row : row + 16, column : column + 16] = 255
        return images

    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(25):
        logits = model.train()(planted(torch.randint(0, 2, (8, 2))) / 255)
        loss = torch.nn.functional.cross_entropy(logits, torch.arange(len(logits)) % 2)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    saliency = Saliency(scorer.eval().requires_grad_(False))
    for row, column in [(0, 0), (0, 1), (1, 0), (1, 1)]:
        heat = saliency([planted(torch.tensor([[row, column]] * 2))[1]], 1)
        assert heat.reshape(2, 32, 2, 32).sum((1, 3)).argmax() == 2 * row + column


def test_a_backbone_with_no_stages_gets_monais_smoothgrad_without_the_shared_generator(tmp_path):
    scorer, pixels = load_scorer(untrained_run(tmp_path)), torch.randint(0, 256, (3, 32, 32), dtype=torch.uint8)
    scorer.members[0].backbone.stages = []
    saliency, before = Saliency(scorer), torch.get_rng_state()
    heat = saliency([pixels], 1)
    assert torch.get_rng_state().equal(before)
    torch.manual_seed(0)
    gradients = SmoothGrad(saliency.members[0], n_samples=4, verbose=False)(pixels[None] / 255, 1)
    expected = gaussian_filter(gradients[0].sum(0).numpy(), sigma=1)
    np.testing.assert_allclose(heat, expected / expected.max(), atol=1e-3)


def test_a_volume_shows_the_slice_with_the_evidence():
    pixels, heat = np.arange(5, dtype=np.uint8).reshape(1, 5, 1, 1).repeat(4, 2).repeat(4, 3), np.zeros((5, 4, 4))
    heat[3, 0, 0] = 1
    shown, overlay = draw(pixels, heat)
    assert (shown == 3).all() and (overlay[1:] == 3).all() and overlay[0, 0].max() > 100


def test_no_picture_with_burned_in_text_is_kept_and_a_finding_counts_them(tmp_path):
    """The pixels are noise, so every run makes mistakes. All images of class `a` are marked."""
    random = np.random.default_rng(0)
    for number in range(60):
        label, marked = [("a", "YES"), ("b", "NO"), ("c", "NO")][number % 3]
        pixels = random.integers(0, 999, (32, 32))
        write_dicom(
            tmp_path / "data" / label / f"{number}.dcm",
            pixels,
            BurnedInAnnotation=marked,
            SeriesInstanceUID=f"1.{number}",
        )
    trained = train_tiny(
        tmp_path / "data", tmp_path / "run", {"mistakes_per_class": 20, "split.test": 0.5}, method="ce"
    )
    for run in map(Run, [trained, medlt.evaluate(trained, tmp_path / "data", out=tmp_path / "other", device="cpu")]):
        wrong = run.read_predictions().query("split == 'test' and label != predicted")
        hidden = (wrong["label"] == "a").sum()
        assert 0 < hidden < len(wrong)
        assert {mistake.id for mistake in run.read_mistakes()} == set(wrong["id"][wrong["label"] != "a"])
        (finding,) = (finding for finding in run.read_info().notices if finding.kind == "burned_in")
        assert f"{hidden} of the {len(wrong)} " in finding.message
