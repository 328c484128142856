"""`webdataset`: tar shards, in which neighbours with one stem make a sample."""

import re

from feedline.formats.signature import Signature, magic

TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz")
_NAME = re.compile(r"\.tar\.gz\Z", re.I)
SIGNATURE = Signature("webdataset", TAR_SUFFIXES, magic(rb".{257}ustar[\0 ]"), _NAME, gzip=True)
