import json
from pathlib import Path

import pytest

from medlt.errors import MedltError
from medlt.recipe.migrations import upgrade
from medlt.recipe.values import read_recipe_values
from medlt.run.folder import Run

RELEASED = Path(__file__).parents[1] / "stored_runs/version1/finished/run.json"


@pytest.mark.parametrize(
    ("sentence", "names"),
    [
        (
            "The input is the projection maps OCT(FULL), OCTA(ILM_OPL), stacked as channels.",
            ("OCT(FULL)", "OCTA(ILM_OPL)"),
        ),
        ("The input is the projection maps OCTA(FULL).", ("OCTA(FULL)",)),
        ("The input is the volumes OCTA, OCT, stacked as channels.", ("OCTA", "OCT")),
        (None, ()),
    ],
)
def test_version_1_gets_its_projections_in_order_and_stays_as_stored(sentence, names, tmp_path):
    values = json.loads(RELEASED.read_bytes())
    values["findings"] += [{"kind": "projections", "level": "note", "message": sentence}] if sentence else []
    (tmp_path / "run.json").write_text(json.dumps(values))
    info = Run(tmp_path).read_info()
    assert (info.format_version, info.projections) == (2, names)
    assert json.loads((tmp_path / "run.json").read_bytes()) == values


def test_steps_run_in_turn_from_the_stored_version():
    steps = {n: lambda values, n=n: values | {"done": [*values["done"], n]} for n in (1, 2, 3)}
    assert upgrade({"format_version": 2, "done": []}, steps, 4, "") == {"format_version": 4, "done": [2, 3]}


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 3}')
    (tmp_path / "recipe.yaml").write_text("format_version: 2")
    with pytest.raises(MedltError, match=r"run format version 3.*Upgrade"):
        Run(tmp_path).read_info()
    with pytest.raises(MedltError, match=r"recipe format version 2.*Upgrade"):
        read_recipe_values(tmp_path / "recipe.yaml")
