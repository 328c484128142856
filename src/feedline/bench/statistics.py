"""Intervals and ties, from the few rounds that a benchmark can afford."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence

ASSUMED_NOISE = 0.1
"""The relative spread between rounds that is assumed for a cell with only one."""
_LEAST_DIFFERENCE = 0.02
"""Rounds that follow each other closely cannot show a difference smaller than this."""


def t_tail(t: float, degrees: float) -> float:
    """The chance that Student's t lies further from 0 than `t`."""
    # With t = sqrt(degrees) * tan(angle), the density is a power of the angle's cosine.
    end, steps = math.atan(abs(t) / math.sqrt(degrees)), 400
    area = sum(math.cos((step + 0.5) * end / steps) ** (degrees - 1) for step in range(steps))
    scale = math.exp(math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2)) / math.sqrt(math.pi)
    return max(0.0, 1 - 2 * scale * area * end / steps)


def t_critical(degrees: float) -> float:
    """The t that 95% of values stay within."""
    low, high = 1.0, 16.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if t_tail(middle, degrees) > 0.05 else (low, middle)
    return high


def _variance_of_mean(seconds: Sequence[float]) -> tuple[float, float]:
    """The variance of the mean log time, as noise is relative, and its degrees of freedom."""
    if len(seconds) < 2:
        return ASSUMED_NOISE**2, 1000
    return statistics.variance(map(math.log, seconds)) / len(seconds) + 1e-12, len(seconds) - 1


def _welch(first: Sequence[float], second: Sequence[float]) -> tuple[float, float]:
    (a, a_degrees), (b, b_degrees) = _variance_of_mean(first), _variance_of_mean(second)
    return math.sqrt(a + b), (a + b) ** 2 / (a**2 / a_degrees + b**2 / b_degrees)


def _interval(value: float, error: float, degrees: float) -> list[float]:
    factor = math.exp(t_critical(degrees) * error)
    return [value / factor, value * factor]


def rate_interval(samples: int, seconds: Sequence[float]) -> list[float] | None:
    """The 95% interval of samples per second, or None after one round."""
    if len(seconds) < 2:
        return None
    variance, degrees = _variance_of_mean(seconds)
    return _interval(samples / statistics.fmean(seconds), math.sqrt(variance), degrees)


def speedup(before: Sequence[float], after: Sequence[float]) -> tuple[float, list[float] | None]:
    """How many times faster `after` is, and the 95% interval if both have several rounds."""
    ratio = statistics.fmean(before) / statistics.fmean(after)
    if min(len(before), len(after)) < 2:
        return ratio, None
    return ratio, _interval(ratio, *_welch(before, after))


def p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Welch's test on the logarithms of two lists of times."""
    error, degrees = _welch(first, second)
    return t_tail(math.log(statistics.fmean(first) / statistics.fmean(second)) / error, degrees)


def tied(first: Sequence[float], second: Sequence[float]) -> bool:
    difference = abs(math.log(statistics.fmean(first) / statistics.fmean(second)))
    return difference < _LEAST_DIFFERENCE or p_value(first, second) > 0.05
