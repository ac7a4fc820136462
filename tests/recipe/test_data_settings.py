import shlex

import pytest

from medlt.cli.options import parse_overrides
from medlt.errors import MedltError
from medlt.recipe.data_settings import DataSettings, as_flag


def pasted(flag):
    option, setting = shlex.split(flag)
    assert option == "--set"
    values = {name.removeprefix("data."): value for name, value in parse_overrides([setting]).items()}
    return DataSettings.parse(values, "--set")


@pytest.mark.parametrize("text", ["Final dx", "no", "007", "Stage #1", "it's", "[0-9]+", "a: b", "2020-01-01", "诊断"])
def test_a_suggested_option_gives_back_the_same_text(text):
    assert pasted(as_flag("label_column", text)).label_column == text


@pytest.mark.parametrize("names", [["a", "b c"], ["carcinoma, invasive"], ["?", "null"], ["0", "1"], ["yes"]])
def test_a_suggested_option_gives_back_the_same_list(names):
    assert pasted(as_flag("skip_labels", names)).skip_labels == tuple(names)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"encoding": "utf-9"}, "expected a text encoding"),
        ({"group_pattern": "(P"}, "expected a regular expression"),
        ({"projections": "OCTA(FULL)", "volumes": "OCT"}, "projections or volumes, found both"),
        ({"label_colum": "dx"}, "Did you mean 'data.label_column'"),
    ],
)
def test_an_impossible_setting_is_refused_with_its_cause(values, cause):
    with pytest.raises(MedltError, match=cause):
        DataSettings.parse(values, "recipe.yaml", "data.")
