"""CSV.

`dialect`, `encoding`, `cutting`, `splitting`, `fields`, `values` and `parsing` do as they are
told. `layout`, `inference` and `survey` find out what to tell them.
"""

from feedline.formats.base import Format
from feedline.formats.csv.read import open_files, open_pipes

CSV = Format("csv", open_files, open_pipes=open_pipes)
