"""Finds the entries that best answer a question, at a cost that does not grow with their number.

FTS5's own ranking reads every match, so here it only lists them. Each term's newest matches, and its
weightiest ones, give a rough score; the best few hundred by that, and the entries that hold the whole question,
are then scored in full, by BM25 with a bonus for the phrase and for nearness.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

import orjson

from arbiter_protocol.methods.memory import SearchMemory
from arbiterd.store import rows
from arbiterd.store.connection import Db
from arbiterd.store.memory import index
from arbiterd.store.memory.index import IDS, WEIGHTS, padded
from arbiterd.store.memory.stems import Term, stems, terms

_MOST_TERMS = 64  # Of a question's; the rarest `_RANKED_TERMS` of them are ranked by.
_RANKED_TERMS = 12
_POSTINGS = 8000  # Shared among the terms.
_CANDIDATES = 400
_SPECIAL = 100  # For each further list: the phrase, all terms, this conversation.
_NEAR_CHARS = 80  # About eight words.
_K1 = 1.2
_TYPE_BOOST, _TAG_BOOST, _LOCAL_BOOST = 1.3, 1.2, 1.5
_PLAIN_WEIGHT = WEIGHTS[1]
_STEPS = 200_000  # How many postings a search for a phrase of common words may step through.


def time_filters(query: SearchMemory) -> dict[str, object]:
    return {
        "coalesce(valid_from, created_at) <= ? AND (valid_to IS NULL OR valid_to > ?)": query.as_of,
        "created_at >= ?": query.since,
        "updated_at < ?": query.before_updated_at,
    }


class _Matches:
    """Lists the rowids that match an expression and pass the query's filters, newest first."""

    def __init__(self, db: Db, tenant_id: int, query: SearchMemory) -> None:
        self._db = db
        self._bases = [
            index.base(tenant_id, valid) for valid in (True, False)[: 1 + (query.as_of is not None)]
        ]
        self._scope = ""
        if query.conversation_id is not None and not query.graduated:
            self._scope = f' AND ("@0" OR "@{max(0, query.conversation_id)}")'
        self._where, self._values = rows.where(time_filters(query))
        self._first, self._last = 0, IDS - 1
        self.timed = bool(self._where)
        if self.timed:  # Ids rise with time, so this spares most of the rows that the filter would refuse.
            [(self._first, self._last)] = db.execute(
                f"""SELECT coalesce(min(id), 1), coalesce(max(id), 0) FROM memory_entries
                    INDEXED BY memory_entries_listed WHERE tenant_id = ? AND {self._where}""",
                (tenant_id, *self._values),
            )

    def newest(self, expression: str, limit: int) -> list[int]:
        join = (
            f"CROSS JOIN memory_entries e ON e.id = f.rowid % {IDS} AND {self._where}" if self.timed else ""
        )
        query = f"""SELECT json_group_array(rowid) FROM (
            SELECT f.rowid FROM memory_index f {join}
            WHERE memory_index MATCH ? AND f.rowid BETWEEN ? AND ? ORDER BY f.rowid DESC LIMIT ?)"""
        found: list[int] = []
        for base in self._bases:
            values = (f"({expression}){self._scope}", base + self._first, base + self._last, limit)
            found += orjson.loads(self._db.execute(query, (*self._values, *values)).fetchone()[0])
        return found


def best(db: Db, tenant_id: int, query: SearchMemory) -> list[int]:
    """Entry ids, best first: `limit` of them, and one more if there are more."""
    wanted = terms(query.q)[:_MOST_TERMS]
    entries, mean_length = index.totals(db, tenant_id)
    if not wanted or not mean_length:
        return []
    matches = _Matches(db, tenant_id, query)
    depth = _POSTINGS // len(wanted) // (4 if matches.timed else 1)
    lists = {term: found for term in wanted if (found := matches.newest(_quoted(term), max(depth, 1)))}
    if not lists:
        return []
    [(first_id,)] = db.execute("SELECT min(id) FROM memory_entries")
    counts = {term: _estimate(found, depth, first_id) for term, found in lists.items()}
    rarity = {term: _rarity(count, entries) for term, count in counts.items()}
    rarity = dict(sorted(rarity.items(), key=lambda each: -each[1])[:_RANKED_TERMS])

    rough: dict[int, float] = defaultdict(float)
    for term, idf in rarity.items():
        for rowid, gain in _gains(matches, term, lists[term], depth).items():
            rough[rowid] += idf * gain
    most = max(_CANDIDATES, query.limit + 1)
    candidates = set(sorted(sorted(rough, reverse=True), key=rough.__getitem__, reverse=True)[:most])

    phrase = _phrase(query.q, wanted)
    # A long phrase of common words is too slow to look for, but still counts in the candidates that hold it.
    affordable = phrase and min(counts.values()) * len(phrase) ** 2 / 2 <= _STEPS / (1 + matches.timed)
    in_phrase = matches.newest(_quoted(phrase), _SPECIAL) if affordable else []
    if len(rough) > most or any(len(found) >= depth for found in lists.values()):
        candidates.update(in_phrase)
        for expression in _further(list(rarity), query):
            candidates.update(matches.newest(expression, _SPECIAL))
    phrase_rarity = _rarity(_estimate(in_phrase, _SPECIAL, first_id) or 1, entries)
    scorer = _Scorer(rarity, mean_length, query, (phrase, phrase_rarity) if phrase else None)
    return _choose(scorer.score(db, candidates), query)


def _gains(matches: _Matches, term: Term, newest: list[int], depth: int) -> dict[int, float]:
    """Roughly what a term gives each entry that is among its newest or its weightiest."""
    gains, room = dict.fromkeys(newest, _PLAIN_WEIGHT / (_PLAIN_WEIGHT + _K1)), depth // 2
    for level in reversed(index.LEVELS):
        if room <= 0:
            break
        found = matches.newest(f'"+{level}+{term[0]}"' + f" AND {_quoted(term)}" * (len(term) > 1), room)
        gains.update(dict.fromkeys(found, level / (level + _K1)))
        room -= len(found)
    return gains


def _quoted(term: Term) -> str:
    return f'"{" ".join(term)}"'


def _phrase(question: str, wanted: list[Term]) -> Term:
    """The question from its first telling word to its last, if that is more than one."""
    words, telling = stems(question)[: 2 * _MOST_TERMS], {stem for term in wanted for stem in term}
    places = [at for at, word in enumerate(words) if word in telling]
    return tuple(words[places[0] : places[-1] + 1]) if len(places) > 1 else ()


def _further(rarest_first: list[Term], query: SearchMemory) -> Iterable[str]:
    """Where good entries may be that are too old for the terms' own lists."""
    quoted = [_quoted(term) for term in rarest_first]
    if len(quoted) > 2:
        yield " AND ".join(quoted)
    for at, rarer in enumerate(quoted[:-1][:3]):
        yield f"{rarer} AND ({' OR '.join(quoted[at + 1 : at + 5])})"
    if query.graduated and query.conversation_id:
        yield f'"@{max(0, query.conversation_id)}" AND ({" OR ".join(quoted[:4])})'


def _estimate(found: list[int], limit: int, first_id: int) -> float:
    """How many entries match, from how densely the newest matches lie."""
    if len(found) < limit:
        return len(found)
    newest, oldest = found[0] % IDS, found[-1] % IDS
    return len(found) * max(1, (newest - first_id + 1) / (abs(newest - oldest) + 1))


def _rarity(matching: float, entries: int) -> float:
    """BM25's inverse document frequency. A word that most entries hold still counts for a little."""
    matching = min(matching, entries)
    return max(math.log((entries - matching + 0.5) / (matching + 0.5)), 0.02 - 0.01 * matching / entries)


class _Scorer:
    def __init__(
        self,
        rarity: dict[Term, float],
        mean_length: float,
        query: SearchMemory,
        phrase: tuple[Term, float] | None,
    ) -> None:
        self._terms = [(padded(term), idf) for term, idf in rarity.items()]
        self._phrase = [(padded(phrase[0]), phrase[1])] if phrase else []
        self._mean_length = mean_length
        self._types = query.type
        self._tag = padded(stems(query.tag)) if query.tag else None

    def score(self, db: Db, rowids: set[int]) -> list[tuple[float, int, int]]:
        """The score, id and conversation of each, best first."""
        found = db.execute(
            """SELECT title, content, tags, source, length, type, conversation_id, rowid FROM memory_index
               WHERE rowid IN (SELECT value FROM json_each(?))""",
            (orjson.dumps(list(rowids)).decode(),),
        )
        scored = []
        for *fields, length, kind, conversation_id, rowid in found:
            damping = _K1 * index.stretch(length, self._mean_length)
            score, held = _bm25(self._terms, fields, damping)
            if held == len(self._terms) > 1 and any(map(self._near, fields)):
                score *= 2
            score += _bm25(self._phrase, fields, damping)[0]
            score *= _TYPE_BOOST if kind in self._types else 1
            score *= _TAG_BOOST if self._tag and self._tag in fields[2] else 1
            scored.append((score, rowid % IDS, conversation_id))
        return sorted(scored, reverse=True)

    def _near(self, field: str) -> bool:
        rarest, at = self._terms[0][0], -1
        for _ in range(8):
            if (at := field.find(rarest, at + 1)) < 0:
                break
            around = field[max(0, at - _NEAR_CHARS) : at + len(rarest) + _NEAR_CHARS]
            if all(term in around for term, _ in self._terms):
                return True
        return False


def _bm25(wanted: list[tuple[str, float]], fields: list[str], damping: float) -> tuple[float, int]:
    """The score, and how many of the terms are there."""
    (title, content, tags, source), (a, b, c, d) = fields, WEIGHTS
    score, held = 0.0, 0
    for term, idf in wanted:
        if (
            weight := a * title.count(term)
            + b * content.count(term)
            + c * tags.count(term)
            + d * source.count(term)
        ):
            score += idf * weight * (_K1 + 1) / (weight + damping)
            held += 1
    return score, held


def _choose(scored: list[tuple[float, int, int]], query: SearchMemory) -> list[int]:
    """A preferred conversation has first call on half the places, and a bonus in the order of those chosen."""
    preferred = (query.graduated and query.conversation_id) or None
    local = [each for each in scored if each[2] == preferred][: query.limit // 2]
    ordered = list(dict.fromkeys(local + scored))
    chosen = sorted(
        ordered[: query.limit], key=lambda each: -each[0] * (_LOCAL_BOOST if each[2] == preferred else 1)
    )
    return [each[1] for each in chosen + ordered[query.limit : query.limit + 1]]
