"""Compiled code for images. Importing this loads Numba and the compiled code.

The JPEG decoder takes only what it fully understands. It refuses anything else, damage included,
and then libjpeg gives the pixels or the error.
"""

from feedline.jit import compiling
from feedline.vision.kernel import jpeg, levels, png, resize

decode_region = compiling.entry_point(jpeg.decode_region, jpeg.SIGNATURE)
normalize = compiling.entry_point(levels.normalize, levels.SIGNATURE)
scale_region = compiling.entry_point(resize.resize, resize.SIGNATURE)
unfilter = compiling.entry_point(png.unfilter, png.SIGNATURE)
