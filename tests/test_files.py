import errno

import pandas as pd
import pytest

from medlt import console
from medlt.errors import MedltError
from medlt.files import atomic, read_own_csv, read_yaml, write_csv


def test_text_survives_a_csv_and_no_formula_reaches_a_spreadsheet(tmp_path):
    texts = ["=1+1", "'=1+1", "@x", "+A1", "-2+3", "-3", "+", "NA", "None", "007", "1e5", "", "'tis", 'é,"\n']
    write_csv(tmp_path / "t.csv", pd.DataFrame({"=head": texts, "n": -1.5}))
    assert read_own_csv(tmp_path / "t.csv")["=head"].tolist() == texts
    raw = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    assert raw["'=head"].tolist()[:7] == ["'=1+1", "''=1+1", "'@x", "'+A1", "'-2+3", "-3", "+"]


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path):
    (tmp_path / "f").write_text("good")
    with pytest.raises(MedltError, match="No space left"), atomic(tmp_path / "f") as partial:
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f", "good")]


def test_yaml_cannot_build_objects(tmp_path):
    (tmp_path / "r.yaml").write_text("epochs: !!python/object/apply:builtins.len [[1]]")
    with pytest.raises(MedltError, match="Cannot read"):
        read_yaml(tmp_path / "r.yaml")


def test_the_terminal_shows_markup_and_escapes_as_text(capsys):
    console.say("[bold]:smile: \x1b[2J")
    assert capsys.readouterr().out == "[bold]:smile: \\x1b[2J\n"
