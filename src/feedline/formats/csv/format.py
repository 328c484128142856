"""CSV, as the registry loads it."""

from feedline.formats.base import Format
from feedline.formats.csv.read import open_files, open_pipes

CSV = Format("csv", open_files, open_pipes=open_pipes)
