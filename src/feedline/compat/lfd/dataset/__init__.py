"""LFD's samples, parsers and packed data sets."""

from feedline.compat.lfd.dataset.base_parser import Parser
from feedline.compat.lfd.dataset.coco_parser import COCOParser
from feedline.compat.lfd.dataset.dataset import Dataset
from feedline.compat.lfd.dataset.sample import Sample, reserved_keys
from feedline.compat.lfd.dataset.tt100k_parser import TT100KParser
from feedline.compat.lfd.dataset.widerface_parser import WIDERFACEParser

__all__ = [
    "COCOParser",
    "Dataset",
    "Parser",
    "Sample",
    "TT100KParser",
    "WIDERFACEParser",
    "reserved_keys",
]
