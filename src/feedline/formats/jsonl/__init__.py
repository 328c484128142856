"""`jsonl`: JSON Lines, in which each line is an object and a sample.

`survey` and `inference` find the `fields`, and `parsing` reads lines as these.
"""

import re

from feedline.formats.signature import COMPRESSED, Signature

NAME = re.compile(rf"\.((jsonl|ndjson|jsonlines){COMPRESSED}?|json{COMPRESSED})$", re.I)
"""A plain `.json` beside such files is a note about them."""
SIGNATURE = Signature(
    "jsonl",
    last_resort=re.compile(rf"{NAME.pattern}|\.json$", re.I),
    pipe_start=re.compile(rb'(\xef\xbb\xbf)?(\s*\[)?\s*\{\s*"'),
)
