"""Seeded text that compresses and indexes like the real thing: a Zipf vocabulary, Markdown, code, CJK."""

import functools
import itertools
import random
import re

_COMMON = """the to of and a in is that it for you with this on be as are not can if or we from by have an will
file use error when but so function test should value which then data one all more into each there return first
need call change only string new also make type list after time code before because server request build run
line same just like see other user query table index thread cache memory socket config branch commit deploy
timeout retry buffer schema migration parser release latency backup window invoice recipe journey budget"""
_SYLLABLES = [start + vowel for start in [*"bcdfghklmnprstvz", "st", "tr", "pl"] for vowel in "aeiou"]
_FOREIGN = ["naïve", "café", "Größe", "数据库连接", "設定ファイル", "검색", "→", "🙂"]
_RARE_WORDS = 50_000

COMMON_WORD = "error"


@functools.cache
def vocabulary():
    """Most frequent first."""
    rng = random.Random(0)
    rare = ("".join(rng.choices(_SYLLABLES, k=rng.randint(2, 4))) for _ in range(_RARE_WORDS))
    return list(dict.fromkeys([*_COMMON.split(), *itertools.islice(rare, 600), *_FOREIGN, *rare]))


@functools.cache
def _weights():
    return list(itertools.accumulate(1 / rank for rank in range(2, len(vocabulary()) + 2)))


def words(rng, count):
    return rng.choices(vocabulary(), cum_weights=_weights(), k=count)


def sentence(rng):
    return " ".join(words(rng, rng.randint(4, 18))).capitalize() + rng.choice("....?")


def code_line(rng):
    shape = rng.choice(
        ["def {}_{}({}):", "    {} = {}({}, 42)", '    return {}["{}"]  # {}', "    if {} < {}.{}:"]
    )
    return shape.format(*words(rng, 3))


def block(rng):
    kind = rng.random()
    if kind < 0.12:
        return "\n".join(["```python", *(code_line(rng) for _ in range(rng.randint(2, 12))), "```"])
    if kind < 0.28:
        items = (words(rng, 2) for _ in range(rng.randint(2, 4)))
        return "\n".join(f"- **{name}**: {sentence(rng)} `{code}`" for name, code in items)
    return " ".join(sentence(rng) for _ in range(rng.randint(1, 4)))


def chunks(rng, kind, count):
    """A reply in `count` pieces of about a token each. `kind` is `short`, `varied` or `code`."""
    if kind == "short":
        return [f"{word} " for word in rng.choices(vocabulary()[:100], k=count)]
    pieces = ["```python\n"] if kind == "code" else []
    while len(pieces) < count:
        pieces += re.findall(r"\S+\s*|\s+", f"{code_line(rng)}\n" if kind == "code" else f"{block(rng)}\n\n")
    del pieces[count:]
    if "".join(pieces).count("```") % 2:
        pieces[-1] += "\n```\n"
    return pieces
