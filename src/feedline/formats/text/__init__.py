"""`text`: plain text, in which a sample is a line, a paragraph or a file."""

import re

from feedline.formats.signature import COMPRESSED, Signature

NAME = re.compile(rf"\.te?xt{COMPRESSED}?$", re.I)
SIGNATURE = Signature("text", last_resort=NAME)
