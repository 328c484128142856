"""The benchmark: every format with every consumer, verified, measured and ranked."""

from feedline.bench.consumers.base import CannotRun, Consumer, Work
from feedline.bench.dsi_adapters.as_benchmark_data import dsi_data
from feedline.bench.rival_as_loader import rival
from feedline.bench.run_benchmark import run
from feedline.bench.suites.built_in_data import SuiteData

__all__ = ["CannotRun", "Consumer", "SuiteData", "Work", "dsi_data", "rival", "run"]
