"""This module rewrites text so that FTS5's tokenizer finds the words that people look for.

A row leaves the index by being rewritten again, so a change to `indexable` needs a migration that rebuilds the index.
"""

import re
import unicodedata

from arbiterd.system.long_text import join, pieces

# These scripts put no spaces between words: Thai, Lao, Japanese, Chinese and Korean.
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U000323af"
EMOJI = "\U0001f000-\U0001faff"

_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CAPITALISED_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9][a-z0-9]{0,30}+[A-Z][A-Za-z0-9]{0,60}")


def indexable(text: str) -> str:
    """Return the text for FTS5, followed by the parts of its identifiers, such as `LRU Cache` for `LRUCache`."""
    chunks = list(pieces(text))
    words = (word for chunk in chunks for word in _CAPITALISED_WORD.findall(chunk))
    parts = [split for word in words if (split := split_camel_case(word)) != word]
    return join([*map(spaced, chunks), *(f" {each}" for each in parts)])


def split_camel_case(text: str) -> str:
    return _HUMP.sub(" ", text)


def spaced(text: str) -> str:
    """Make a word of each emoji and each character of an unspaced script, so that a phrase finds any run of them."""
    if text.isascii():
        return text
    return re.sub(f"([{UNSPACED}]+)|[{EMOJI}]", _as_words, unicodedata.normalize("NFKC", text))


def _as_words(found: re.Match[str]) -> str:
    return f" {' '.join(found[1])} " if found[1] else f" emoji{ord(found[0])} "
