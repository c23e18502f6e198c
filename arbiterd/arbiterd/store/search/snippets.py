"""This module cuts a short piece out of a text that a search found, and says where the query's words are in it."""

import re
import unicodedata

from arbiterd.store.search.query import FORMS
from arbiterd.system.long_text import pieces

_BEFORE, _CHARS = 50, 180
_MOST_PLACES = 20  # This many places of each word are considered.
_INSIDE_A_WORD = re.compile("(?<=[A-Za-z])[a-z]")
_REST_OF_A_WORD = re.compile(r"[a-z]{1,12}|[A-Z]{1,12}\b")
_IRREGULAR = {form for forms in FORMS.values() for form in forms[1:]}  # `ran` does not mark `random`.
_ENDING = re.compile(r"(?<=\w{3})(?:ations?|ions?|ing|ies|ied|ed|es|ly|[sey])$")


def stems_of(words: list[str]) -> set[str]:
    return {word if word in _IRREGULAR else _ENDING.sub("", _plain(word)) for word in words if word}


def snippet(text: str, stems: set[str]) -> tuple[str, list[tuple[int, int]]]:
    """Return the part of the text with the most of the stems, on one line, and the start and end of each there."""
    places = _places(text, stems) if len(text) > _CHARS else []

    def words_after(place: tuple[int, int, str]) -> int:
        return len({stem for at, _, stem in places if 0 <= at - place[0] < _CHARS - _BEFORE})

    start = max(0, max(places, key=words_after)[0] - _BEFORE) if places else 0
    end = start + _CHARS
    shown = ("…" if start else "") + " ".join(text[start:end].split()) + ("…" if end < len(text) else "")
    marks: list[tuple[int, int]] = []
    for first, last, _ in _places(shown, stems):
        if marks and first <= marks[-1][1]:
            marks[-1] = (marks[-1][0], max(last, marks[-1][1]))
        else:
            marks.append((first, last))
    return shown, marks


def _places(text: str, stems: set[str]) -> list[tuple[int, int, str]]:
    """List the start, end and stem of the words that begin with a stem, in order."""
    plain, places = "".join(map(_plain, pieces(text))), []
    for stem in stems:
        at = -1
        for _ in range(_MOST_PLACES):
            if (at := plain.find(stem, at + 1)) < 0:
                break
            rest = _REST_OF_A_WORD.match(text, at + len(stem))
            if not _INSIDE_A_WORD.match(text, at) and not (rest and stem in _IRREGULAR):
                places.append((at, rest.end() if rest else at + len(stem), stem))
    return sorted(places)


def _plain(text: str) -> str:
    """Return the text in lower case without accents, and as long as it was."""
    if text.replace("…", "").isascii():  # Most snippets are ASCII but for their ends.
        return text.lower()
    letters = {ord(each): unicodedata.normalize("NFD", each.lower()) for each in set(text)}
    bare = {code: parts[0] for code, parts in letters.items() if all(map(unicodedata.combining, parts[1:]))}
    return text.translate(bare)
