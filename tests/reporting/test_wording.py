import pytest

from medlt.metrics.intervals import Estimate
from medlt.reporting.wording import decimal, fine_percent, inline, percent


@pytest.mark.parametrize(
    ("style", "numbers", "expected"),
    [
        (percent, (0.712, 0.608, 0.803), "71% (61–80)"),
        (percent, (0.998, 0.996, 0.9999), ">99% (99–100)"),
        (percent, (1, 0.998, 1), "100% (99–100)"),
        (percent, (0.002, 0.0001, 0.004), "<1% (0–1)"),
        (percent, (), "n/a"),
        (fine_percent, (0.9999, 0.9997, 1), ">99.9% (99.9–100.0)"),
        (decimal, (0.999, 0.997, 1), ">0.99 (0.99–1.00)"),
        (decimal, (-0.001, -0.2, 0.2), "0.00 (-0.20 to 0.20)"),
    ],
)
def test_rounding_never_claims_certainty(style, numbers, expected):
    assert inline(style(Estimate(*numbers))) == expected
