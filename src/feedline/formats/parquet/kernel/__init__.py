"""A decoder of flat numeric column chunks. Importing this loads Numba and the compiled code.

It takes only what it fully understands. Every function answers anything else, damage included,
with a refusal (False or -1), and then pyarrow gives the values or the error.
"""

from feedline.core import compiling
from feedline.formats.parquet.kernel import chunks, pages

list_chunks = compiling.entry_point(chunks.list_chunks, chunks.SIGNATURE)
decode_chunks = compiling.entry_point(pages.decode_chunks, pages.SIGNATURE)
