"""Figures as text, the same in every format. Rounding never turns "nearly all" into "all"."""

from collections.abc import Callable
from math import isinf

import numpy as np

from medlt.metrics.intervals import Estimate

NOT_COMPUTABLE = "n/a"
DISCLAIMER = "This is research software, not a medical device. It must not be used to diagnose or treat anyone."

PARTS = {"train": "Training", "val": "Validation", "test": "Test"}
LABELS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "auroc": "AUROC",
    "average_precision": "Average precision",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "macro_f1": "Macro-F1",
    "macro_auroc": "Macro-AUROC",
    "mean_average_precision": "Mean average precision",
    "mean_sensitivity": "Mean sensitivity",
    "mean_specificity": "Mean specificity",
    "mcc": "Matthews correlation",
    "quadratic_kappa": "Quadratic kappa",
    "mean_absolute_error": "Mean absolute error",
    "within_one_grade": "Within one grade",
    "brier": "Brier score",
    "calibration_error": "Calibration error",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
    "balanced_log_loss": "Balanced log loss",
}
MAIN_FIGURES = ("sensitivity", "specificity", "ppv", "npv", "f1", "auroc")
PERCENTAGES = {"sensitivity", "specificity", "ppv", "npv", "balanced_accuracy", "accuracy", "calibration_error"}
PERCENTAGES |= {"mean_sensitivity", "mean_specificity", "within_one_grade"}


def plural(noun: str) -> str:
    if noun.endswith("y") and noun[-2:-1] not in "aeiou":
        return noun[:-1] + "ies"
    return noun if noun.endswith("series") else noun + ("es" if noun.endswith(("s", "x")) else "s")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun if number == 1 else plural(noun)}"


def of_100(share: float) -> str:
    whole = round(share * 100)
    return ">99" if whole == 100 and share < 1 else "<1" if whole == 0 and share > 0 else str(whole)


def limits_of_100(estimate: Estimate) -> tuple[int, int]:
    """Limits that hold the value as `of_100` shows it, and never meet at 0 or 100."""
    low, high = min(round(estimate.low * 100), 99), max(round(estimate.high * 100), 1)
    return (0 if estimate.value < 0.005 else low), (100 if estimate.value > 0.995 else high)


def level(share: float) -> str:
    """A target or a prevalence, as exactly as it was given."""
    return f"{share * 100:.6g}%"


def percent(estimate: Estimate) -> tuple[str, str]:
    """The value and the interval."""
    if not estimate.known:
        return NOT_COMPUTABLE, ""
    low, high = limits_of_100(estimate)
    return f"{of_100(estimate.value)}%", f"{low}–{high}"


def fine_percent(estimate: Estimate) -> tuple[str, str]:
    """With a decimal, for predictive values at a low prevalence."""
    if not estimate.known:
        return NOT_COMPUTABLE, ""
    value = ">99.9" if 0.9995 <= estimate.value < 1 else "<0.1" if 0 < estimate.value < 0.0005 else None
    low, high = min(estimate.low * 100, 99.9), max(estimate.high * 100, 0.1)
    return f"{value or format(estimate.value * 100, '.1f')}%", f"{low:.1f}–{high:.1f}"


def decimal(estimate: Estimate) -> tuple[str, str]:
    if not estimate.known:
        return NOT_COMPUTABLE, ""
    value = ">0.99" if 0.995 <= estimate.value < 1 and not estimate.high > 1 else f"{estimate.value:z.2f}"
    low = min(estimate.low, 0.99) if estimate.high <= 1 else estimate.low
    return value, f"{low:z.2f}{' to ' if low < 0 else '–'}{estimate.high:z.2f}"


def factor(estimate: Estimate) -> tuple[str, str]:
    """A likelihood ratio."""

    def number(value: float) -> str:
        return "∞" if isinf(value) else f"{value:.0f}" if value >= 10 else f"{value:.{1 if value >= 2 else 2}f}"

    if not estimate.known:
        return NOT_COMPUTABLE, ""
    return number(estimate.value), f"{number(estimate.low)}–{number(estimate.high)}"


def figure(name: str, estimate: Estimate) -> tuple[str, str]:
    return percent(estimate) if name in PERCENTAGES else decimal(estimate)


def inline(parts: tuple[str, str]) -> str:
    """Such as "71% (61–80)"."""
    value, interval = parts
    return f"{value} ({interval})" if interval else value


def signed(metric: str, change: Estimate) -> tuple[str, str]:
    """A difference, in points where the figure is a percentage."""
    if not change.known:
        return "", ""
    scale, style = (100, "+z.1f") if metric in PERCENTAGES else (1, "+z.3f")
    value, low, high = (format(scale * number, style) for number in (change.value, change.low, change.high))
    return value, f"{low} to {high}"


def in_words(share: float) -> str:
    return of_100(share).replace(">", "over ").replace("<", "under ")


def plausibly(estimate: Estimate) -> str:
    return "plausibly {} to {}".format(*limits_of_100(estimate))


def out_of(estimate: Estimate, emphasis: Callable[[str], str] = str) -> str:
    """The counts behind a proportion."""
    return f"{emphasis(format(round(estimate.value * estimate.n), ','))} of {estimate.n:,}"


def natural(estimate: Estimate, is_count: bool = True, emphasis: Callable[[str], str] = str) -> tuple[str, str]:
    """A frequency and its range. Fewer than 100 cases are counted, so that none seem to be made up."""
    if estimate.n >= 100:
        return f"{emphasis(in_words(estimate.value))} of 100", plausibly(estimate)
    share, interval = f"{in_words(estimate.value)}%", f"{plausibly(estimate)}%"
    return (out_of(estimate, emphasis), f"{share}, {interval}") if is_count else (emphasis(share), interval)


def span(shares: np.ndarray) -> str:
    """A threshold, or the range of the folds' thresholds."""
    return " to ".join(dict.fromkeys(f"{100 * share:.3g}%" for share in (shares.min(), shares.max())))


def verdict(difference: Estimate) -> str:
    if not difference.known:
        return "cannot be compared"
    return "higher" if difference.low > 0 else "lower" if difference.high < 0 else "no clear difference"
