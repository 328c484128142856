"""A reader of footers and column chunks. Importing this loads Numba and the compiled code.

It takes only what it fully understands. Every function answers anything else, damage included,
with a refusal (False or -1), and then pyarrow gives the values or the error.
"""

from feedline.formats.parquet.kernel import footer, pages
from feedline.jit import compiling

list_chunks = compiling.entry_point(footer.list_chunks, footer.SIGNATURE)
decode_chunks = compiling.entry_point(pages.decode_chunks, pages.SIGNATURE)
