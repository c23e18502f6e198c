"""Work that is done in pieces gives what one call would. The sizes are made tiny, so that cuts fall everywhere."""

import json
import random
import sys

import pytest

from arbiter_protocol import framing
from arbiterd.system import long_json, long_text

CHARACTERS = 'ab u"\\\n\0\x7f\x80é\xff\u0100日\uffff\U00010000🎉'
DAMAGE = [b"", b'"', b"\\", b"\\ud83c", b"\\udf89", b"\xff", b"\xe6", b"\n", b",", b"]", b"{", b"1e999"]


@pytest.fixture(autouse=True)
def tiny_sizes(monkeypatch):
    monkeypatch.setattr(long_text, "LONG", 4)
    monkeypatch.setattr(long_text, "_PIECE_CHARS", 3)
    monkeypatch.setattr(long_json, "LONG", 4)
    monkeypatch.setattr(long_json, "_PIECE_BYTES", 5)
    monkeypatch.setattr(long_json, "_MOST_LEVELS", 3)
    monkeypatch.setattr(long_json, "_MOST_MEMBERS", 3)


def some_text(rng):
    return "".join(rng.choices(rng.sample(CHARACTERS, rng.randint(1, 4)), k=rng.randrange(20)))


def some_value(rng, depth=0):
    match rng.randrange(5 if depth < 4 else 3):
        case 0:
            return rng.choice([None, True, -7, 2**63, 1.5e300])
        case 3:
            return [some_value(rng, depth + 1) for _ in range(rng.randrange(5))]
        case 4:
            return {some_text(rng): some_value(rng, depth + 1) for _ in range(rng.randrange(5))}
    return some_text(rng)


def some_json(rng):
    text = json.dumps(some_value(rng), ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
    return f" {text}\r\n".encode()


def test_joining_encoding_and_decoding_match_the_built_in_ones():
    rng = random.Random(1)
    for _ in range(3000):
        parts = [some_text(rng) for _ in range(rng.randrange(4))]
        joined, expected = long_text.join(parts), "".join(parts)
        assert (joined, hash(joined), joined.isascii()) == (expected, hash(expected), expected.isascii())
        data = long_text.encode(joined)
        assert data == expected.encode()
        assert long_text.decode(data) == expected
        damaged = bytes(each for each in data if rng.random() < 0.9)
        assert long_text.decode(damaged, "replace") == damaged.decode(errors="replace")


def test_joining_keeps_half_a_surrogate_pair_and_leaks_no_reference():
    joined, expected = long_text.join(["abc\ud83c", "\udf89def"]), "".join(["abc\ud83c", "\udf89def"])
    assert joined == expected
    assert sys.getrefcount(joined) == sys.getrefcount(expected)


def test_skipping_blanks_agrees_with_strip():
    for text in ("", "a ", " \t\x1c\u3000\xa0a b", " \n"):
        assert text[long_text.skip_blanks(text) :] == text.lstrip()


async def test_valid_json_never_needs_the_parser_that_takes_it_whole(monkeypatch):
    monkeypatch.delattr(framing, "loads")
    rng = random.Random(2)
    for _ in range(1000):
        data = some_json(rng)
        if len(data) > long_json.LONG:
            assert await long_json.loads(data) == json.loads(data)


async def test_damaged_json_is_repaired_or_refused_as_it_is_whole():
    rng = random.Random(3)
    for _ in range(2000):
        data = some_json(rng)
        at = rng.randrange(len(data))
        data = data[:at] + rng.choice(DAMAGE) + data[at + rng.randrange(2) :]
        try:
            expected = framing.loads(data)
        except ValueError:
            with pytest.raises(ValueError):
                await long_json.loads(data)
        else:
            assert await long_json.loads(data) == expected
