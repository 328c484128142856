import io

import pytest

import feedline as fl
from feedline.core.text_decoding import as_utf8, text_of

TEXT = "Größe: 5 €\r\n"


def streamed(content, encoding=None):
    read = as_utf8(io.BytesIO(content).read, encoding, "a.txt")
    return b"".join(iter(lambda: read(3), b""))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_text_is_the_same_however_it_was_saved(encoding):
    assert text_of(TEXT.encode(encoding)) == TEXT
    assert streamed((TEXT * 20_000).encode(encoding), encoding) == TEXT.encode() * 20_000


def test_one_stray_byte_does_not_turn_utf8_into_another_encoding():
    assert text_of(TEXT.encode() + b"\xff") == TEXT + "\ufffd"


@pytest.mark.parametrize(
    ("encoding", "damage"),
    [
        ("cp1252", b"\x81"),
        ("shift_jis", b"\x81"),
        ("utf-16-be", b"\xd8\0"),
        ("utf-16-le", b"\0\xdc"),
    ],
)
def test_undecodable_bytes_spoil_only_their_own_line(encoding, damage):
    content = "a\n".encode(encoding) + damage + "\nb".encode(encoding)
    first, damaged, last = streamed(content, encoding).split(b"\n")
    assert (first, last) == (b"a", b"b")
    with pytest.raises(UnicodeDecodeError):
        damaged.decode()


def test_a_character_that_is_cut_off_does_not_vanish():
    assert streamed("a\n12".encode("utf-16")[:-1]) == b"a\n1\xff"


def test_damage_that_cannot_be_confined_names_the_file():
    with pytest.raises(fl.DataError, match=r"a\.txt is not utf-32"):
        streamed("a\n".encode("utf-32") + b"\xff" * 4)
