import json
import shutil
from pathlib import Path

import pytest

from medlt.errors import MedltError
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
    shutil.copy(RELEASED.with_name("recipe.yaml"), tmp_path)
    info = Run(tmp_path).read_info()
    assert (info.format_version, info.projections) == (4, names)
    assert json.loads((tmp_path / "run.json").read_bytes()) == values


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 5}')
    with pytest.raises(MedltError, match=r"run format version 5.*Upgrade"):
        Run(tmp_path).read_info()
