"""`tokens`: token ids in `.bin` files, flat or with Megatron's `.idx` beside them."""

import re

from feedline.formats.signature import Signature, magic

INDEX_MAGIC = b"MMIDIDX\0\0"
COLUMN = "input_ids"
SIGNATURE = Signature("tokens", content=magic(INDEX_MAGIC), last_resort=re.compile(r"\.bin$", re.I))
