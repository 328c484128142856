"""One module for each data set, whose `pack` parses, saves and prints statistics."""

from feedline.compat.lfd.pack import pack_coco, pack_tt100k, pack_widerface
from feedline.compat.lfd.pack.pack_coco import check_by_show, pack_mini_for_debug

__all__ = ["check_by_show", "pack_coco", "pack_mini_for_debug", "pack_tt100k", "pack_widerface"]
