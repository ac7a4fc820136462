import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from medlt.cli import app, main


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "medlt", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"torch", "monai", "pandas", "numpy", "pydantic"}


def test_a_missing_data_folder_exits_2_with_a_way_forward(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["medlt", "train", "isic2018"])
    with pytest.raises(SystemExit) as stopped:
        main()
    errors = capsys.readouterr().err
    assert stopped.value.code == 2 and "Traceback" not in errors
    assert str(tmp_path / "data" / "isic2018") in errors and "demo" in errors
    assert not list(tmp_path.iterdir())


def test_methods_lists_each_with_its_paper_and_ifl(capsys):
    from medlt.cli.methods import methods

    methods()
    lines = {line.split()[0]: line.split() for line in capsys.readouterr().out.splitlines() if "×" in line}
    assert len(lines) == 18
    assert lines["bpaco"][-4:] == ["2024", "2.0×", "yes", "either"]
    assert lines["bbn"][-2:] == ["no", "one"] and lines["asl"][-1] == "several"


def test_the_version_is_that_of_the_package_and_of_its_citation():
    root = Path(__file__).parents[2]
    version = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    assert CliRunner().invoke(app, ["--version"]).output == f"medlt {version}\n"
    assert yaml.safe_load((root / "CITATION.cff").read_bytes())["version"] == version


def test_the_shell_completes_commands_and_flags():
    for words, expected in (("medlt tr", "train"), ("medlt train --resu", "--resume")):
        asked = {"_MEDLT_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        assert CliRunner().invoke(app, env=asked, prog_name="medlt").output.split() == [expected]
