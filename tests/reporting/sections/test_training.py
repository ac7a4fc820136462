import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import medlt
from medlt.backbones.from_recipe import backbone_for
from medlt.files import shipped
from medlt.methods.base import Start
from medlt.methods.registry import METHODS, build_method
from medlt.recipe.schema import Recipe
from medlt.reporting.analysis import Analysis
from medlt.reporting.results import read_results
from medlt.reporting.sections._model import training_sentences
from medlt.reporting.sections._paragraph import citations, methods_paragraph
from medlt.run.folder import Run
from tests.model.support import noisy_copies
from tests.reporting.synthetic_runs import make_run
from tests.support import TINY, resolved, train_tiny

STORED = Path(__file__).parents[2] / "stored_runs"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return read_results(make_run(tmp_path_factory.mktemp("run"), {"NV": 20, "MEL": 20}))


def told(results, recipe):
    return " ".join(training_sentences(results, recipe))


def paragraph(path):
    return methods_paragraph(Analysis(read_results(Run.open(path))))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"pretrained": False}, "random weights"),
        ({"method": "crt"}, "and then classifier retraining"),
        ({"trainable_blocks": 4}, "frozen below its last 4 blocks"),
        ({"trainable_blocks": 4, "cached_views": 3}, "up to 3 augmented views"),
        ({"method": "randaug"}, "RandAugment"),
        ({"patch_dropout": 0.75}, "a random 75%"),
        ({"backbone_rate": 0.2}, "0.001 for the heads and 0.0002 for the backbone"),
        ({"probe": "start"}, "The classifier started from a linear probe"),
        ({"probe": "start"}, "Its peak learning rate was 0.0002."),
        ({"probe": "floor"}, "by over one standard error"),
        ({"min_steps": 200}, "to reach 200 steps"),
        ({"init": "/secret/run"}, "from the weights of an earlier run for"),
        ({"ifl": True, "ifl_options": {"relative": True}}, "divided by the variance"),
        ({"method": "probe", "epochs": 0}, "was frozen at pretrained weights, and a linear probe"),
        ({"backbone": "/secret/my-vit"}, "The my-vit network,"),
        ({"layer_decay": 0.8}, "times 0.8 for each block"),
        ({"augment": {"rotate": 180}}, "180 degrees"),
        ({"image": {"crop": "fundus"}}, "cropped to the fundus"),
        ({"image": {"window": [-1000, 400]}}, "windowed from -1000 to 400"),
        ({"image": {"spatial_dims": 3, "slices": 20}}, "resampled to 20 slices"),
        ({"grade_smoothing": 0.1}, "10% given to each neighbouring grade"),
        ({"optimizer": "muon", "adapter_rank": 4}, "updated by Muon"),
        ({"start_size": 96}, "grew from 96 to 224 pixels"),
        ({"epochs": 3, "validate_every": 3}, "The last epoch was kept (epoch 3)"),
    ],
)
def test_a_setting_is_described_only_when_it_is_on(results, settings, words):
    assert words in told(results, Recipe(**settings)) and words not in told(results, Recipe())


@pytest.mark.parametrize("stacked", [False, True])
def test_projections_are_called_channels_only_where_they_are_stacked(results, stacked):
    results = replace(results, info=results.info.model_copy(update={"projections": ("OCT", "OCTA")}))
    text = told(results, Recipe(image={"stacked": stacked}))
    assert "the projection maps OCT, OCTA" in text and ("channels" in text) == stacked


# By recipe: what the paragraph must say, and what it must not.
SHIPPED = {
    "quick": (["Oquab", "BPaCo", "rank 16", "73% of patches", "AdamW", "400 images", "from a linear probe"], ["SGD"]),
    "standard": (["Oquab", "20 epochs", "25% of patches", "batch size 64"], ["at most"]),
    "frozen": (["112×112", "last 2 blocks", "2 augmented views", "0.0004 for the backbone"], ["LoRA"]),
    "probe": (["Oquab", "was frozen", "logistic regression"], ["optimiser", "epoch", "augment"]),
    "bpaco-released": (["He et al.", "random weights", "momentum 0.9", "queue_size 8192", "blur for 50%"], ["probe"]),
    "ifl-paper": (["Xie", "no momentum", "cosine", "0.001 and then 0.005"], ["probe", "warm-up", "variance", "jitter"]),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in shipped("recipes").glob("*.yaml")))
def test_each_shipped_recipe_is_described(results, name):
    text, (present, absent) = told(results, resolved(name)), SHIPPED[name]
    assert [words for words in present if words not in text] + [words for words in absent if words in text] == []


@pytest.mark.parametrize("follow_ifl_code", [False, True])
def test_the_start_and_schedule_that_are_told_are_the_methods_own(results, follow_ifl_code):
    for name in METHODS:
        recipe = Recipe(method=name, probe="start", schedule="method", follow_ifl_code=follow_ifl_code)
        tiny = resolved("quick", TINY | {"method": name, "follow_ifl_code": follow_ifl_code})
        method = build_method(tiny, backbone_for(tiny, load_weights=False), torch.tensor([9, 3]))
        weight, means = (torch.randn(2, method.backbone.width) for _ in range(2))
        heads = []
        for start in (
            Start(weight, torch.zeros(2), means),
            Start(-weight, torch.zeros(2), means),
            Start(-weight, torch.zeros(2), -means),
        ):
            method.start_from(start)
            heads.append(method.classifier.weight.clone())
        text = told(results, recipe)
        assert ("started from a linear probe" in text) == (not heads[0].equal(heads[1])), name
        assert ("class's mean" in text) == (not heads[1].equal(heads[2])), name
        assert ("cosine decay" in text) == (method.published_schedule == "cosine"), name


def test_the_probe_smooths_grades_unasked(results):
    info = results.info.model_copy(update={"card": results.info.card.model_copy(update={"ordinal": True})})
    probe, graded = Recipe(method="probe", epochs=0), replace(results, info=info)
    assert "neighbouring grade" in told(graded, probe)
    assert "neighbouring grade" not in told(results, probe) + told(graded, Recipe())


def test_a_backbone_is_cited_or_left_to_the_authors(results):
    recipe = Recipe(backbone="convnext_tiny.fb_in22k", members=[{"backbone": "/secret/unique-net"}])
    cited = " ".join(citations(replace(results, recipe=recipe)))
    assert "A ConvNet for the 2020s" in cited and "[Authors: cite the unique-net network]" in cited


@pytest.mark.parametrize(
    ("kind", "present", "absent"),
    [
        ("1/plain", "The optimiser was", "probe"),
        ("1/evaluated", "from labels, without any change", "scored by a model"),
        ("2/probe-kept", "was tried and discarded", "optimiser"),
        ("3/probe-kept", "was tried and discarded", "optimiser"),
        ("3/cosine", "The optimiser was", "started from a linear probe"),
        ("3/volumes", "Volumes were resampled", "slices"),
        ("3/calibrated-folds", "probabilities of 3 cross-validation models", "(epoch"),
    ],
)
def test_a_stored_run_is_described_as_it_ran(tmp_path, kind, present, absent):
    version, name = kind.split("/")
    with tarfile.open(STORED / f"version{version}/kinds/{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    text = paragraph(tmp_path / name / "finished")
    assert present in text and absent not in text


@pytest.mark.slow
def test_an_ensemble_is_told_from_its_stored_members_through_refitting_and_recalibration(demo_run, tmp_path):
    members = [{"method": "probe", "epochs": 0, "image": {"size": 48}}]
    run = train_tiny("demo", tmp_path / "run", {"members": members, "refit": True}, method="ce")
    shares = ", ".join(f"{member.share:.2f}" for member in Run(run).read_info().models[0].members)
    local = medlt.calibrate(run, noisy_copies(demo_run, tmp_path / "data", 40), out=tmp_path / "local", device="cpu")
    for text in map(paragraph, (run, local)):
        assert f"({shares})" in text and "48×48 input, was frozen" in text.split("Member 2")[1]
    assert "trained again on all" in paragraph(run) and "as refitted on all" in paragraph(local)
    assert "as refitted on all" in medlt.report(run, local, formats="md").files[1].read_text("utf-8")
