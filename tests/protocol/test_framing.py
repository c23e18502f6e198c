import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from arbiter_protocol.framing import Lines, loads


@given(st.lists(st.text("ab\r", max_size=12).map(str.encode)), st.lists(st.integers(1, 9), min_size=1))
def test_lines_come_out_the_same_however_the_bytes_are_split(lines, sizes):
    stream, splitter, found = b"".join(line + b"\n" for line in lines), Lines(8), []
    while stream:
        size = sizes[len(stream) % len(sizes)]
        found += splitter.feed(stream[:size])
        stream = stream[size:]
    assert found == [line if len(line) <= 8 else None for line in lines]


def test_a_line_is_refused_as_soon_as_it_is_too_long():
    splitter = Lines(4)
    assert [splitter.feed(piece) for piece in (b"abc", b"de", b"fgh", b"i\nok\n")] == [
        [],
        [None],
        [],
        [b"ok"],
    ]


@given(st.lists(st.sampled_from(["\ud83d", "\ude00", "\\", "ud83d", "é"])).map("".join))
def test_half_a_surrogate_pair_becomes_the_replacement_character(text):
    repaired = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert loads(json.dumps(text).encode()) == repaired


@pytest.mark.parametrize("text", [b"", b"{", b"\xff", b"[" * 5000], ids=range(4))
def test_what_is_not_json_is_a_value_error(text):
    with pytest.raises(ValueError):
        loads(text)
