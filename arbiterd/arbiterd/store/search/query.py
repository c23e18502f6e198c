"""This module turns keywords or a whole question into terms. Any text is a valid query."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from arbiterd.store.search.words import EMOJI, UNSPACED, spaced, split_camel_case

_MOST_WORDS = 64
_PIECE = f'"([^"]+)"|([{UNSPACED}]+|[{EMOJI}])|([^\\s"{UNSPACED}{EMOJI}]+)'
_STOP_WORDS = """a about again all also am an and any anything are as at be because been before being but by can could
    did didn't do does doesn't doing don't ever for from had has have he her him his how i i'd i'll i'm i've if in
    into is isn't it its just many me much my of on or our she should so some than that the their them then there
    these they this those to us was wasn't we we're we've were what when where which who whom whose why will with won't
    would you you're your"""
_ASKING_VERBS = "decide decided discuss discussed mention mentioned said say talk talked"
_PARTICLES = ("back", "in", "off", "on", "out", "over", "up")  # `time out` is also written `timeout`.
_IRREGULAR = """begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught child/children
    choose/chose/chosen come/came draw/drew/drawn drive/drove/driven eat/ate/eaten fall/fell/fallen find/found
    fly/flew/flown forget/forgot/forgotten freeze/froze/frozen get/got give/gave/given go/went/gone grow/grew/grown
    hang/hung hide/hid/hidden hold/held index/indices keep/kept know/knew/known lose/lost make/made mean/meant meet/met
    pay/paid run/ran say/said sell/sold send/sent sleep/slept speak/spoke/spoken speed/sped spend/spent take/took/taken
    teach/taught tell/told think/thought throw/threw/thrown write/wrote/written"""
FORMS = {form: forms.split("/") for forms in _IRREGULAR.split() for form in forms.split("/")}


@dataclass(frozen=True)
class Term:
    """A word or a phrase. `also` is another spelling of it. With `prefix`, any word that starts with it counts."""

    text: str
    also: str = ""
    prefix: bool = False

    def __str__(self) -> str:
        star = "*" if self.prefix else ""
        spellings = [phrase(each) + star for each in dict.fromkeys((self.text, self.also)) if each]
        forms = [phrase(each) for each in FORMS.get(self.text, ()) if each != self.text]
        return f"({' OR '.join(spellings + forms)})"


@dataclass(frozen=True)
class Query:
    """A complete match holds every one of `terms`. `parts` are pieces of them, which only find partial matches.

    `whole` is a query of several words as one phrase. `is_question` says that it reads like a sentence.
    """

    terms: list[Term]
    parts: list[Term]
    whole: Term | None
    is_question: bool

    def words(self) -> list[str]:
        """List the words to mark in what was found."""
        texts = " ".join(f"{each.text} {each.also}" for each in self.terms + self.parts)
        return [form for word in re.findall(f"[^\\W_]+|[{EMOJI}]", texts) for form in FORMS.get(word, [word])]


def parse(text: str) -> Query:
    words: list[tuple[Term, bool]] = []
    parts: list[Term] = []
    for quoted, unspaced, piece in re.findall(_PIECE, re.sub("[“”„]", '"', text).replace("’", "'")):
        word = re.sub(r"(?i)(?<=\w)'s$", "", piece.strip("'`*()[]{}<>,.;:!?"))
        if len(words) < _MOST_WORDS and any(map(str.isalnum, spaced(quoted + unspaced + word))):
            is_stop = _is_stop_word(word, before := words[-1][0].text if words else "")
            words.append((_word_term(word) if word else Term(quoted or unspaced), is_stop))
            parts += [] if is_stop else _parts(word, unspaced)
            if before.isalpha() and word in _PARTICLES and not words[-2][1]:
                parts.append(Term(before + word))
    places = [at for at, (_, is_stop_word) in enumerate(words) if not is_stop_word] or range(len(words))
    terms = list(dict.fromkeys(words[at][0] for at in places))
    # The phrase runs from the first term to the last. A lone term keeps its stop words, as in `for loop`.
    in_phrase = words[places[0] : places[-1] + 1] if len(places) > 1 else words
    whole = Term(" ".join(term.text for term, _ in in_phrase)) if len(words) > 1 else None
    parts = [each for each in dict.fromkeys(parts) if each not in terms][:_MOST_WORDS]
    return Query(terms, parts, whole, len(places) < len(words) or text.rstrip().endswith(("?", "\uff1f")))


def any_of(terms: Iterable[Term]) -> str:
    return f"({' OR '.join(map(str, terms))})"


def phrase(text: str) -> str:
    """Return the text as one FTS5 phrase, in which nothing is an operator."""
    return '"' + re.sub('["\0]', " ", spaced(text)) + '"'


def _is_stop_word(word: str, before: str = "") -> bool:
    """Tell whether to ignore a common word, or the verb in "did we talk". A word in capitals, such as `US`, counts."""
    is_common = word.lower() in _STOP_WORDS.split() and not (len(word) > 1 and word.isupper())
    return is_common or (before in ("we", "i", "you") and word.lower() in _ASKING_VERBS.split())


def _word_term(word: str) -> Term:
    """Let `LRUCache` also be `lru cache`, and `wi-fi` or `max_size` also be one word."""
    joined = re.sub(r"(?<=[^\W\d])[-_](?=[^\W\d])", "", word)
    return Term(word.lower(), also=(split_camel_case(word) if joined == word else joined).lower())


def _parts(word: str, run: str) -> list[Term]:
    """Split a compound such as `moment.js`. A run without spaces gives each pair of characters and each ideograph."""
    ideographs = [each for each in run if each >= "\u3400" and not "\uac00" <= each <= "\ud7af"]
    pieces = [_word_term(each) for each in re.findall(r"[^\W\d]\w{2,}", word) if not _is_stop_word(each)]
    return pieces + [Term(each) for each in (*map("".join, pairwise(run)), *ideographs) if len(run) > 2]
