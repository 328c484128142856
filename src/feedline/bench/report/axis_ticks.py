"""Numbers as short text, and the marks on an axis."""

from __future__ import annotations

import math


def figure(value: float) -> str:
    """Format with three significant digits, or as a whole number. Never with an exponent."""
    if value >= 99.95 or value == 0:
        return f"{value:,.0f}"
    return f"{value:.{2 - math.floor(math.log10(float(f'{value:.3g}')))}f}"


def short(value: float) -> str:
    """As `figure`, without trailing zeros, and with k or M where there is little room."""
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if float(f"{value:.3g}") >= size and value >= 9999.5:
            return short(value / size) + suffix
    text = figure(value)
    return text.rstrip("0").rstrip(".") if "." in text else text


def linear_ticks(high: float) -> list[float]:
    """Round steps from zero to `high` or just beyond."""
    high = high or 1.0
    unit = 10.0 ** math.floor(math.log10(high / 5))
    step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times * 5 >= high)
    return [step * number for number in range(math.ceil(high / step) + 1)]


def log_ticks(low: float, high: float) -> list[float]:
    """Round values between `low` and `high`, or these two if they are too close for that."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for leads in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 4, 5, 6, 8)):
        ticks = [tick for p in powers for lead in leads if low <= (tick := lead * 10.0**p) <= high]
        if len(ticks) >= 3:
            return ticks
    return [low, high]


def log_range(values: list[float]) -> tuple[float, float]:
    """The range of a log scale: at least a factor of two, so that noise does not fill it."""
    low, high = min(values), max(values)
    widen = math.sqrt(max(1.0, 2 * low / high))
    return low / widen, high * widen


def log_share(value: float, low: float, high: float) -> float:
    """Where `value` lies on a log scale, from 0 to 1. What lies outside goes to the ends."""
    return math.log(min(max(value, low), high) / low) / math.log(high / low)
