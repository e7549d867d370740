"""Blocks that were compressed side by side make one stream."""

import bz2
import io
import random

import pytest

from depbuild.package import bzip2


def compressed(content, threads):
    bzip2.compress(io.BytesIO(content), target := io.BytesIO(), threads)
    return target.getvalue()


def first_stream(packed):
    reader = bz2.BZ2Decompressor()
    content = reader.decompress(packed)
    assert reader.eof and not reader.unused_data
    return content


@pytest.mark.parametrize("seed", range(30))
def test_any_content_gives_one_stream_whatever_the_threads(seed, monkeypatch):
    monkeypatch.setattr(bzip2, "_PIECE", 100)
    chance = random.Random(seed)
    content = b"".join(chance.randbytes(3) * chance.randrange(9) for _ in range(seed * 20))
    assert first_stream(compressed(content, 1)) == content
    assert compressed(content, 3) == compressed(content, 1)


def test_a_piece_fits_one_block_even_when_the_first_pass_makes_it_longest():
    runs_of_four = bytes(n for n in range(251) for _ in range(4)) * 800
    assert first_stream(compressed(runs_of_four, 2)) == runs_of_four
