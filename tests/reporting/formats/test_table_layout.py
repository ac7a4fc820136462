import pytest

from medlt.reporting.blocks import Table, stacked
from medlt.reporting.formats.table_layout import SMALL_TYPE, laid_out


@pytest.mark.parametrize(("columns", "lines", "is_small"), [(3, 1, False), (8, 2, False), (10, 2, True), (30, 2, True)])
def test_every_column_is_printed_once_and_no_figure_is_broken(columns, lines, is_small):
    header = ["Disease", *map(str, range(columns))]
    parts = list(laid_out(Table(header, [["Melanoma", *[stacked("0.50", "0.25–0.7")] * columns]]), 110))
    assert [cell[0] for part in parts for cell in part.rows[0][1:]] == header[1:]
    assert (len(parts) > 1) == (columns == 30)
    for part in parts:
        name, *cells = part.rows[1]
        assert name == ["Melanoma"] and {len(cell) for cell in cells} == {lines} and part.is_small == is_small
        assert min(part.shares[1:]) * 110 / (SMALL_TYPE if is_small else 1) >= max(map(len, cells[0])) + 2
