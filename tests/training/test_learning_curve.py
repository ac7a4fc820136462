import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import medlt
from medlt.run.folder import Run
from medlt.training.learning_curve import draws, learning_curve
from tests.support import train_tiny


def test_every_draw_has_every_class_and_about_its_share():
    random = np.random.default_rng(0)
    for _ in range(50):
        present = random.random((random.integers(1, 200), 5)) < [0.6, 0.3, 0.05, 0.01, 0]
        for parts in (1, 2, 4, 8):
            for drawn in draws(present, parts):
                assert (present[drawn].any(0) == present.any(0)).all()
                assert -1 < drawn.sum() - len(present) / parts < 1 + present.any(0).sum()


def test_it_fits_on_whole_groups_and_averages_scikit_learns_auroc():
    random, fits = np.random.default_rng(0), []
    groups = np.repeat(random.permutation(96) * 3, 2)
    truths, held_out = np.eye(3)[np.repeat([0, 1, 2], [128, 48, 16])], np.eye(3)[np.repeat([0, 1], 20)]

    def score(fitted):
        assert not set(groups[fitted]) & set(groups[~fitted])
        fits.append((fitted.sum(), held_out * fitted.mean() + random.random(held_out.shape)))
        return fits[-1][1]

    curve = learning_curve(score, ["a", "b", "c"], truths, groups, held_out, np.arange(40))
    assert list(curve.classes) == ["a", "b"] and curve.classes["b"].groups == [3, 6, 12, 24]
    expected = [
        np.mean([roc_auc_score(held_out[:, 1], scores[:, 1]) for images, scores in fits if images == size])
        for size in (24, 48, 96, 192)
    ]
    assert [point[0] for point in curve.classes["b"].auroc] == pytest.approx(expected)
    assert curve.classes["b"].gain[0] == pytest.approx(expected[3] - expected[2])


def test_a_run_stores_the_probes_curve_unless_it_starts_from_a_trained_network(class_folder, tmp_path):
    run = Run(train_tiny(class_folder, tmp_path / "probe", {"epochs": 0, "split.val": 0.2}, method="probe"))
    curve, trained = run.read_info().learning_curve, run.read_split().query("split == 'train'")
    assert curve.training_images == len(trained)
    assert {code: own.groups[-1] for code, own in curve.classes.items()} == trained["label"].value_counts().to_dict()
    assert all(own.auroc[-1][0] > 0.9 for own in curve.classes.values())  # the classes differ in colour
    medlt.report(run.path, formats=["json", "html"])
    report = json.loads((run.path / "report/report.json").read_text("utf-8"))
    assert [row["value"] for row in report["learning_curves"][:4]] == [own[0] for own in curve.classes["common"].auroc]
    assert len(report["test_cases_needed"]) == 3

    later = train_tiny(
        class_folder, tmp_path / "later", {"epochs": 0, "pretrained": True}, method="probe", init=run.path
    )
    assert Run(later).read_info().learning_curve is None
