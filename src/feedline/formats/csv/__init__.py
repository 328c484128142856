"""CSV.

`excerpt`, `layout`, `header`, `inference` and `survey` detect the dialect and the column types.
`cutting`, `splitting`, `fields`, `column_types` and `parsing` detect nothing, and turn bytes into
columns. `file` and `read` make a source of them.
"""

from feedline.formats.base import Format
from feedline.formats.csv.read import open_files, open_pipes

CSV = Format("csv", open_files, open_pipes=open_pipes)
