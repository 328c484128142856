"""`recordio`: SageMaker's protobuf records, and MXNet's image records."""

from feedline.formats.signature import Signature, magic

MAGIC = b"\x0a\x23\xd7\xce"
RECORDIO_SUFFIXES = (".rec", ".recordio", ".pbr", ".protobuf")
SIGNATURE = Signature("recordio", RECORDIO_SUFFIXES, magic(MAGIC), gzip=True)
