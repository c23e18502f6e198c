"""This module ranks messages and memory entries with FTS5's BM25. Rows that hold every term come first."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import orjson

from arbiterd.store.engine.connection import Db
from arbiterd.store.search.index import IDS, table_exists
from arbiterd.store.search.query import Query, Term, any_of, phrase

MOST_RANKED = 6000  # A search scores this many complete matches, at about a microsecond each.
_MOST_RARE = 3000  # Terms count as rare, from the rarest up, until this many rows hold them.
_MOST_EXTRA = 1000  # Each further FTS5 query scores this many.
_MOST_TERMS = 12
_MOST_COMMON_TERMS = 6  # BM25 counts every row that holds a term, so a common one costs milliseconds.
_CANDIDATES = 300
_NEAR_WORDS, _NEAR_BOOST = 8, 2
_MOST_LOOSE, _LOOSE_SHARE = 4, 0.6  # `configuration` gets this share of a score for `config`.

Scores = dict[int, float]


@dataclass
class Match:
    """A row that was found. `kind` is a message's role or a memory entry's type."""

    id: int
    conversation_id: int
    kind: str
    score: float = 0
    partial: bool = True


def best_first(matches: list[Match]) -> list[Match]:
    return sorted(matches, key=lambda each: (each.partial, -each.score, -each.id))


def _add_up(by_term: Iterable[Scores]) -> Scores:
    totals: Scores = {}
    for scores in by_term:
        totals |= scores | {id_: totals[id_] + scores[id_] for id_ in totals.keys() & scores.keys()}
    return totals


@dataclass
class Ranker:
    """One search of one FTS5 table. `truncated` says afterwards that there were too many matches to rank them all.

    `rows` is a query, with `values`, for the `id, conversation_id, kind` of the rows that may be found.
    `filtered` says that those may be few. `weights` are for a word in the content, title, tags and source.
    `by_term` has the scores of each term afterwards, if partial matches were looked for.
    """

    db: Db
    table: str
    rows: str = ""
    values: Sequence[object] = ()
    filtered: bool = False
    weights: str = "1"
    thorough: bool = False  # This allows one more query, which is too slow for a million messages.
    truncated: bool = False
    by_term: list[Scores] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._exists = table_exists(self.db, self.table)
        self._only: str | None = None  # This lists the ids of `rows`, if there are few enough to rank.
        if self.filtered:
            few = f"SELECT count(*), json_group_array(id) FROM (SELECT id FROM ({self.rows}) LIMIT {MOST_RANKED})"
            [(count, ids)] = self.db.execute(few, self.values)
            self._only = ids if count < MOST_RANKED else None

    def find(self, query: Query, limit: int) -> list[Match]:
        """Return the best few hundred complete matches, and as many partial ones if those are under `limit`."""
        complete = self.scores(" AND ".join(map(str, query.terms)), MOST_RANKED) if query.terms else {}
        matches = self._best_allowed(self._with_nearness(dict(complete), query), limit, partial=False)
        if len(matches) < limit and (len(query.terms + query.parts) > 1 or query.is_question or not matches):
            self.by_term = self._scores_by_term(query, complete)
            totals = {id_: score for id_, score in _add_up(self.by_term).items() if id_ not in complete}
            matches += self._best_allowed(totals, limit, partial=True)
        return matches

    def as_prefix(self, term: Term) -> Term:
        """Return a term for an unfinished word. The index holds stems, so `connecti` is cut back to `connect`."""
        ends = range(len(term.text), max(2, len(term.text) - 4), -1)
        prefixes = (Term(term.text[:end], term.also, prefix=True) for end in ends)
        return next((each for each in prefixes if self._frequency(each)[0]), term)

    def _frequency(self, term: Term) -> tuple[int, int]:
        """Return a key that sorts rare terms first. Past the limit of the count, a higher rowid means a rarer term."""
        first = f"SELECT rowid FROM {self.table}(?) LIMIT {_MOST_RARE + 1}"
        query = f"SELECT count(*), coalesce(-max(rowid), 0) FROM ({first})"
        return self.db.execute(query, (str(term),)).fetchone() if self._exists else (0, 0)

    def scores(self, expression: str, most: int = _MOST_EXTRA) -> Scores:
        """Score the first `most` matches. They come as one row, since each row would wait for the interpreter."""
        if not self._exists:
            return {}
        allowed = f"WHERE rowid % {IDS} IN (SELECT value FROM json_each(:only))" if self._only else ""
        [(ids, scores)] = self.db.execute(
            f"""SELECT json_group_array(id), json_group_array(score) FROM (
                    SELECT rowid % {IDS} AS id, CAST(-1e12 * bm25({self.table}, {self.weights}) AS INTEGER) AS score
                    FROM {self.table}(:expression) {allowed} LIMIT :most + 1)""",
            {"expression": expression, "only": self._only, "most": most},
        )
        found = dict(zip(orjson.loads(ids), orjson.loads(scores), strict=True))
        self.truncated |= len(found) > most
        return found

    def _with_nearness(self, scores: Scores, query: Query) -> Scores:
        if len(scores) > 1 and query.whole:
            phrases = " ".join(phrase(each.text) for each in query.terms)
            near = self.scores(f"NEAR({phrases}, {_NEAR_WORDS})") if len(query.terms) > 1 else {}
            in_phrase = self.scores(str(query.whole)) if near or len(query.terms) == 1 else {}
            scores |= {id_: _NEAR_BOOST * scores.get(id_, score) for id_, score in near.items()}
            scores |= {id_: scores.get(id_, 0) + score for id_, score in in_phrase.items()}
        return scores

    def _scores_by_term(self, query: Query, complete: Scores) -> list[Scores]:
        """Score the rows of each rare term. The terms with too many rows for that are scored as one."""
        frequencies = {term: self._frequency(term) for term in query.terms + query.parts}
        rarest_first = sorted(frequencies, key=frequencies.__getitem__)
        present = [term for term in rarest_first if frequencies[term][0]]
        totals = accumulate(frequencies[term][0] for term in present[:_MOST_TERMS])
        rare = present[: sum(total <= _MOST_RARE or bool(self._only) for total in totals)]
        by_term = {term: self.scores(str(term), MOST_RANKED) for term in rare}
        common = present[len(rare) :]
        of_common = self._common_scores(common[:_MOST_COMMON_TERMS], by_term, complete) if common else {}
        words = [each for each in rarest_first if each in query.terms and each not in common]
        for term in [each for each in words if each.text.isalpha() and len(each.text) > 3][:_MOST_LOOSE]:
            found = self.scores(str(Term(term.text[:5], prefix=True)), _CANDIDATES)
            by_term[term] = {id_: _LOOSE_SHARE * found[id_] for id_ in found} | by_term.get(term, {})
        return [*by_term.values(), of_common]

    def _common_scores(self, common: list[Term], rare: dict[Term, Scores], complete: Scores) -> Scores:
        """Score the common terms in the rows most likely to win: those with several, or with a rare term."""
        self.truncated = True
        scores: Scores = {}
        for count in (3, 2, 1):  # A row must hold a term from each of this many groups.
            if len(scores) < _CANDIDATES and len(common) >= count:
                scores |= self.scores(" AND ".join(any_of(common[first::count]) for first in range(count)))
        if of_rare := _add_up(rare.values()):
            with_rare = self.scores(f"{any_of(rare)} AND {any_of(common)}")
            scores |= {id_: score - of_rare.get(id_, 0) for id_, score in with_rare.items()}
        elif self.thorough and len(common) > 3:  # Other groups catch rows whose terms shared a group above.
            scores |= self.scores(" AND ".join(map(any_of, (common[:1], common[1:3], common[3:]))))
        return scores | {id_: score - of_rare.get(id_, 0) for id_, score in complete.items()}

    def _best_allowed(self, scores: Scores, limit: int, partial: bool) -> list[Match]:
        ids = sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)
        query = f"""SELECT allowed.id, conversation_id, kind
                    FROM json_each(?) CROSS JOIN ({self.rows}) allowed ON allowed.id = value LIMIT ?"""
        values = (orjson.dumps(ids).decode(), *self.values, max(limit, _CANDIDATES))
        found = self.db.execute(query, values)
        return [Match(id_, conversation, kind, scores[id_], partial) for id_, conversation, kind in found]
