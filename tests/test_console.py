import io
import json
import sys

import pytest
from rich.table import Table
from typer.main import get_command
from typer.testing import CliRunner

import medlt
from medlt import console
from medlt.cli import app
from tests.support import make_class_folder, tiny_flags


@pytest.mark.parametrize(
    ("encoding", "shown"), [("utf-8", "≥×é"), ("cp1252", r"\u2265×é"), ("ascii", r"\u2265\xd7\xe9")]
)
def test_what_the_output_cannot_encode_is_spelled_out(monkeypatch, encoding, shown):
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_PLAIN_LINES", 0)
    table = Table("≥×é")
    table.add_row("≥×é")
    console.show(table)
    console.say("≥×é")
    console.warn("≥×é")
    with console.progress("≥×é", 1) as advance:
        advance(1)
    assert stream.buffer.getvalue().decode(encoding).count(shown) == 5
    assert stream.errors == "strict"  # the caller's stream is left as it was


def in_cp1252(*arguments):
    return CliRunner(charset="cp1252").invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_commands_survive_a_windows_code_page_and_files_keep_the_name(tmp_path):
    data = make_class_folder(tmp_path / "data", [("Ki67≥20", 20), ("Ki67≤19", 20)])
    run = tmp_path / "run≥"
    for command in (
        ["inspect", data],
        ["train", data, *tiny_flags(epochs=1), "--method=ce", "--out", run],
        ["report", run],
        ["compare", run, run],
    ):
        result = in_cp1252(*command)
        assert result.exit_code == 0 and r"Ki67\u226520" in result.stdout, command
    assert r"run\u2265" in in_cp1252("runs", tmp_path).stdout
    assert r"\u2265.csv" in in_cp1252("predict", run, data, "--out", tmp_path / "≥.csv").stdout
    assert set(json.loads(in_cp1252("inspect", data, "--json").stdout)["classes"]) == {"Ki67≥20", "Ki67≤19"}
    assert "Ki67≥20" in (run / "report" / "report.html").read_text(encoding="utf-8")
    assert "p_Ki67≥20" in medlt.predict(run, data, device="cpu")


@pytest.mark.parametrize("command", get_command(app).commands)
def test_help_survives_a_windows_code_page(command):
    assert "Usage" in in_cp1252(command, "--help").stdout
