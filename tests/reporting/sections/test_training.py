import pytest

from medlt.recipe.schema import Recipe
from medlt.reporting.results import read_results
from medlt.reporting.sections._training import training_sentences
from tests.reporting.synthetic_runs import make_run


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return read_results(make_run(tmp_path_factory.mktemp("run"), {"NV": 20, "MEL": 20}))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"pretrained": False}, "random weights"),
        ({"epochs": 3}, "for 3 epochs, and 1 more in the method's second stage"),
        ({"trainable_blocks": 4}, "frozen below its last 4 blocks"),
        ({"trainable_blocks": 4, "cached_views": 3}, "up to 3 augmented views"),
        ({"method": "randaug"}, "RandAugment"),
        ({"patch_dropout": 0.75}, "a random 75%"),
        ({"backbone_rate": 0.2}, "0.001 for the heads and 0.0002 for the backbone"),
        ({"probe": "start"}, "The head started from a linear probe"),
        ({"probe": "floor"}, "by over one standard error"),
        ({"min_steps": 200}, "to reach 200 steps"),
        ({"init": "/secret/run"}, "from the weights of an earlier run with"),
        ({"ifl": True, "ifl_options": {"relative": True}}, "divided by the variance"),
        ({"method": "probe", "epochs": 0}, "was frozen at pretrained weights, and a linear probe"),
        ({"backbone": "/secret/my-vit"}, "A my-vit network"),
        ({"layer_decay": 0.8}, "times 0.8 for each block"),
        ({"augment": {"rotate": 180}}, "180 degrees"),
    ],
)
def test_a_setting_is_described_only_when_it_is_on(results, settings, words):
    assert words in " ".join(training_sentences(results, Recipe(**settings)))
    assert words not in " ".join(training_sentences(results, Recipe()))
