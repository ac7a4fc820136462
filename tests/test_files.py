import errno
import os

import pandas as pd
import pytest
from filelock import Timeout

from medlt import console
from medlt.errors import MedltError
from medlt.files import atomic, file_lock, read_own_csv, read_yaml, write_csv, write_text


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


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_file_keeps_its_mode_and_the_links_to_it(tmp_path, mode):
    (shared := tmp_path / "shared.csv").write_text("old")
    shared.chmod(mode)
    (link := tmp_path / "link.csv").symlink_to("shared.csv")
    with atomic(link) as partial:
        assert partial.stat().st_mode & 0o077 == 0
        partial.write_text("new")
    assert link.is_symlink() and shared.read_text() == "new" and shared.stat().st_mode & 0o777 == mode


def test_a_link_inside_a_run_is_replaced_and_its_target_is_untouched(tmp_path):
    (victim := tmp_path / "thesis.html").write_text("mine")
    (tmp_path / "run/report").mkdir(parents=True)
    (tmp_path / "run/run.json").write_text("{}")
    (link := tmp_path / "run/report/report.html").symlink_to(victim)
    write_text(link, "report")
    assert (victim.read_text(), link.read_text()) == ("mine", "report")


def test_a_link_to_something_that_is_not_a_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "out.csv").symlink_to("pipe")
    with pytest.raises(MedltError, match="a folder or a device"):
        write_text(tmp_path / "out.csv", "")
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS])
def test_a_lock_excludes_others_on_a_file_system_without_locks(tmp_path, monkeypatch, capsys, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", refuse)
    with file_lock(tmp_path / "lock"), pytest.raises(Timeout):
        assert not capsys.readouterr().err
        file_lock(tmp_path / "lock").acquire(timeout=0)
    assert "delete that file" in capsys.readouterr().err
    with file_lock(tmp_path / "lock", timeout=0) as again:
        assert again.is_locked


def test_yaml_cannot_build_objects(tmp_path):
    (tmp_path / "r.yaml").write_text("epochs: !!python/object/apply:builtins.len [[1]]")
    with pytest.raises(MedltError, match="Cannot read"):
        read_yaml(tmp_path / "r.yaml")


def test_the_terminal_shows_markup_and_escapes_as_text(capsys):
    console.say("[bold]:smile: \x1b[2J")
    assert capsys.readouterr().out == "[bold]:smile: \\x1b[2J\n"
