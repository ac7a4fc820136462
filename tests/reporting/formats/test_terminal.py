import re

from medlt.console import printable
from medlt.reporting.formats.terminal import show_summary
from tests.reporting.synthetic_runs import HOSTILE, make_run

FIGURE = r"[\d.>]+%? \([\d.]+-[\d.]+\)"


def test_every_figure_is_whole_at_80_columns(tmp_path, capsys, monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)
    classes = [{"code": "A", "name": "Actinic keratosis / intraepithelial carcinoma"}, "B"]
    show_summary(make_run(tmp_path, {"A": 200, "B": 50}, skill=9, card={"classes": classes}))
    shown = re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out)
    assert max(map(len, shown.splitlines())) <= 80 and "…" not in shown
    assert len(re.findall(FIGURE, shown)) == 2 * 6 + 4
    assert "intraepithelial" in shown and "too few to judge" in shown and "not a medical device" in shown


def test_piped_output_has_one_plain_line_per_disease(tmp_path, capsys):
    show_summary(make_run(tmp_path, dict.fromkeys(HOSTILE, 20), skill=4, has_groups=False))
    shown = capsys.readouterr().out
    assert "\x1b" not in shown and "may leak" in shown
    for name in HOSTILE:
        (line,) = (line for line in shown.splitlines() if line.startswith(printable(name)))
        assert len(re.findall(FIGURE, line)) == 6
