"""Run the examples of a page of the manual."""

import re
import shlex
import sys
from functools import partial
from pathlib import Path
from types import ModuleType

from typer.testing import CliRunner

import medlt
from medlt.cli import app
from tests.support import TINY

_EXAMPLES = re.compile(r"(?ms)^```python\n(.*?)^```$|^    medlt ([^\n]*)$")
_NETWORK = {name: TINY[name] for name in ("backbone", "pretrained", "image.size")}
_TINY_SETTINGS = {"train": TINY, "bench": TINY, "embed": _NETWORK}


def run_examples(page, folder, monkeypatch):
    """Run the Python blocks and indented `medlt` commands of `docs/<page>` in order, in `folder`, as one notebook.

    Every network is a tiny one with random weights. The result is the notebook's variables.
    """
    monkeypatch.chdir(folder)
    for job, settings in _TINY_SETTINGS.items():
        if job in medlt.__all__:
            monkeypatch.setitem(vars(medlt), job, partial(_with_settings, getattr(medlt, job), settings))
    monkeypatch.setitem(sys.modules, "notebook", notebook := ModuleType("notebook"))
    for code, command in _EXAMPLES.findall((Path(__file__).parents[1] / "docs" / page).read_text("utf-8")):
        if code:
            exec(compile(code, page, "exec"), vars(notebook))
        else:
            result = CliRunner().invoke(app, shlex.split(command, comments=True), catch_exceptions=False)
            assert result.exit_code == 0, f"medlt {command}\n{result.output}"
    return vars(notebook)


def _with_settings(job, tiny, *arguments, settings=None, **options):
    options |= {"device": "cpu"} | ({"backbone": None} if "backbone" in options else {})
    return job(*arguments, settings=settings if "run" in options else (settings or {}) | tiny, **options)
