import io
import random

import pytest

from feedline.formats import lines
from feedline.formats.lines import Piece, cut_lines, stream_window
from feedline.jit import byte_count


def pieces(content, max_line_bytes=1000, **options):
    return list(cut_lines(stream_window(io.BytesIO(content).read), max_line_bytes, **options))


def test_pieces_hold_whole_lines_and_know_their_place_wherever_they_are_cut():
    rng = random.Random(0)
    for _ in range(300):
        content = bytes(rng.choices(b'\r\n"aaa', k=60))
        found = pieces(content, size=rng.randint(1, 20), most_lines=rng.randint(1, 9))
        split = [line for piece in found for line in piece.data.tobytes().splitlines(True)]
        assert split == content.splitlines(True)
        for piece in found:
            assert piece.line == 1 + len(content[: piece.offset].splitlines())


@pytest.mark.parametrize("ends", [[b"\n"], [b"\n", b"\r\n", b"\r", b"\t", b"\n\n"]])
def test_long_lines_read_in_place_are_those_of_splitlines(ends):
    rng = random.Random(0)
    for _ in range(100):
        content = b"".join(b"a" * rng.randint(0, 3000) + rng.choice(ends) for _ in range(20))
        stream = io.BytesIO(content := content + b"a" * rng.randint(0, 9))
        window = stream_window(stream.read, stream.readinto)
        found = [
            piece.data[start:stop].tobytes()
            for piece in cut_lines(window, 1 << 20, size=rng.randint(1000, 20_000))
            for start, stop in zip(*lines.line_spans(piece.data), strict=True)
        ]
        assert found == content.splitlines()


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_a_line_over_the_limit_is_one_fault_and_the_next_line_is_read(end):
    found = pieces(end.join([b"a", b"x" * 500, b"b"]), max_line_bytes=20, size=8)
    assert [(piece.line, piece.fault or piece.data.tobytes()) for piece in found] == [
        (1, b"a" + end),
        (2, "long"),
        (3, b"b"),
    ]


def test_line_ends_are_counted_alike_with_and_without_the_kernel(monkeypatch):
    monkeypatch.setattr(lines.COUNTING_KERNEL, "_loaded", [None])
    rng = random.Random(6)
    for size in range(400):
        content = bytes(rng.choices(b'\r\n"a', k=size))
        piece = Piece.of(content)
        expected = len((content + b"a").splitlines()) - 1
        assert piece.breaks == byte_count.count(piece.data, 10) == expected
        assert byte_count.count(piece.data, 34) == content.count(b'"')
