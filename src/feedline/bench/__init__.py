"""The benchmark: every format with every consumer, verified, measured and ranked."""

from feedline.bench.consumers.base import CannotRun, Consumer, Work
from feedline.bench.main_job import run
from feedline.bench.rival_loader import rival
from feedline.bench.suites.datasets import SuiteData

__all__ = ["CannotRun", "Consumer", "SuiteData", "Work", "rival", "run"]
