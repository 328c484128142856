"""The logger `mlio`."""

from __future__ import annotations

import logging

from feedline.compat.mlio.enums import Numbered

logger = logging.getLogger("mlio")


class LogLevel(Numbered):
    OFF = 0
    WARNING = 1
    INFO = 2
    DEBUG = 3


def set_log_level(lvl: LogLevel) -> None:
    levels = (logging.CRITICAL + 1, logging.WARNING, logging.INFO, logging.DEBUG)
    logger.setLevel(levels[LogLevel(lvl).value])


if logger.level == logging.NOTSET:
    set_log_level(LogLevel.WARNING)
