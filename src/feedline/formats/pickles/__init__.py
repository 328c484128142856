"""`pickle`: one pickled dict, tuple or array for each sample."""

from feedline.formats.signature import Signature, magic

PICKLE_SUFFIXES = (".pkl", ".pickle")
SIGNATURE = Signature("pickle", PICKLE_SUFFIXES, magic(rb"\x80[\2-\5]"))
