import pytest
from pydantic import ValidationError

from medlt.recipe.split_settings import SplitSettings


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"val": 0.5, "test": 0.5}, "leave images for training"),
        ({"val": 0.5, "folds": 2}, "leave images for training"),
        ({"test": 0.9, "folds": 5, "keep_test": True}, "leave images for training"),
        ({"hold_out": "site=A", "folds": 5}, "chooses the test images itself"),
        ({"hold_out": "site=A", "protocol": "glt"}, "chooses the test images itself"),
        ({"keep_test": True}, "add --folds"),
        ({"keep_test": True, "folds": 5, "protocol": "glt"}, "no --protocol"),
        ({"attributes": ["sex"]}, "add --protocol"),
        ({"folds": 0}, "greater than or equal to 1"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(settings, said):
    with pytest.raises(ValidationError, match=said):
        SplitSettings(**settings)


def test_the_single_test_share_does_not_limit_folds():
    assert SplitSettings(test=0.95, folds=5).folds == 5


def test_a_held_out_site_can_be_set_aside_while_the_rest_is_folded():
    assert SplitSettings(hold_out="site=A", folds=5, keep_test=True).hold_out == "site=A"
